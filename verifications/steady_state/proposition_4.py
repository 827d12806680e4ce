r"""Proposition 4: independent Gaussian noise universality.

Replacing the additive noise $h(x_t)$ by independent draws from $N(0, \Sigma)$ moves the scaled
steady state by $W_2(A^{(\alpha)}, Z^{(\alpha)}) = O(\alpha^{1/4})$.

The two recursions share no data, so quantiles measure the distance: exactly in one dimension,
and from below in more.
"""

from satheory.claims import Checks, Lab, Model, check_rate, claim, hypotheses, marginal_distance


@claim(instances=["kinked-scalar"], evidence="estimate")
def proposition_4(model: Model, lab: Lab, *, order: float = 0.25) -> Checks:
    hypotheses.steady_state(model)
    hypotheses.finite_noise(model)
    hypotheses.noisy(model)
    stepsizes = lab.stepsizes(model, rungs=4, local=False)
    draws = max(600_000 // model.dimension**2, 4000)
    (a,) = lab.steady_state([model.with_additive_noise()], stepsizes, draws=draws)
    (z,) = lab.steady_state([model.with_gaussian_noise()], stepsizes, draws=draws)
    distance, error = marginal_distance(a, z)
    yield check_rate(
        stepsizes,
        distance,
        order,
        standard_errors=error,
        evidence="estimate" if model.dimension == 1 else "lower bound",
        name="W₂(A, Z)",
    )


if __name__ == "__main__":
    proposition_4.main()
