r"""Theorem 1: steady-state Gaussian approximation.

Let $Y = (\theta_\infty - \theta^*)/\sqrt{\alpha}$, and let $V$ solve
$(J - I)V + V(J - I)^T + \Sigma = 0$. Under Assumptions 1 to 4,
$W_2(Y, N(0, V)) = O(\sqrt{\alpha})$.
"""

from satheory.claims import (
    Checks,
    Lab,
    Model,
    check_gaussian_limit,
    claim,
    hypotheses,
    limit_covariance,
)


@claim(instances=["skewed-scalar", "curved-scalar"], evidence="estimate; partial for d > 1")
def theorem_1(model: Model, lab: Lab, *, order: float = 0.5, inflation: float = 1) -> Checks:
    hypotheses.steady_state(model)
    hypotheses.smooth(model)
    V = inflation * limit_covariance(model)
    yield from check_gaussian_limit(model, V, lab, order=order)


if __name__ == "__main__":
    theorem_1.main()
