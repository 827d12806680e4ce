r"""Proposition 2: Jacobian-drift universality.

Let $B$ be the scaled steady state of $b \leftarrow b + \alpha((J - I)(b - \theta^*) + h(x))$.
Under Assumptions 1 to 4, $W_2(A, B) = O(\sqrt{\alpha})$.

Both recursions run on the same data, which bounds the distance from above. It is exactly zero if
the drift is linear already.
"""

from satheory.claims import Checks, Lab, Model, check_coupling, claim, coupled_draws, hypotheses


@claim(instances=["curved-scalar"], evidence="upper bound")
def proposition_2(model: Model, lab: Lab, *, order: float = 0.5) -> Checks:
    hypotheses.steady_state(model)
    hypotheses.smooth(model)
    stepsizes = lab.stepsizes(model, rungs=4, ratio=2.5)
    recursions = [model.with_additive_noise(), model.with_jacobian_drift()]
    a, b = lab.steady_state(recursions, stepsizes, draws=coupled_draws(model))
    yield check_coupling(model, stepsizes, a, b, order, name="W₂(A, B)")


if __name__ == "__main__":
    proposition_2.main()
