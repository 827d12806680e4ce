r"""Lemma G.1: a Hurwitz linear model contracts after rescaling.

If $\kappa > \max_\lambda |\lambda|^2/(-2\,\mathrm{Re}\,\lambda)$ over the eigenvalues of
$\bar{A}$, then $T_\kappa(\theta) = \theta + (\bar{A}\theta + \bar{s})/\kappa$ contracts in the norm
$\sqrt{v^T P v}$, where $J^T P J - P = -I$, with a modulus $\gamma$ that has
$1 - \gamma^2 = 1/\lambda_{\max}(P)$.

The modulus is measured from the operator's values, as a generalised eigenvalue. The norm that
`contraction_certificate` finds is tried on random pairs of points.
"""

import numpy as np
import scipy.linalg

import satheory as sa
from satheory.claims import Checks, Lab, check_at_most, check_equal, check_fact, claim, hypotheses

MULTIPLES = np.array([1.01, 1.1, 2, 10, 100])


def fast_rotation() -> sa.LinearSA:
    """A drift with eigenvalues −1 ± 3i, for which T itself expands."""
    A = [[[-1.5, 8], [-1, -1]], [[-0.5, 10], [-1, -1]]]
    return sa.LinearSA(A, [[1, 0], [0, 1]], sa.MarkovChain.iid([0.5, 0.5]))


@claim(instances=["cyclic-linear", fast_rotation], evidence="exact")
def lemma_g_1(model: sa.LinearSA, lab: Lab, *, share: float = 1) -> Checks:
    hypotheses.linear(model)
    hypotheses.one_timescale(model)
    # The lemma asks only for some norm, and balanced units keep P well conditioned.
    A, (units, _) = scipy.linalg.matrix_balance(model.drift, permute=False, separate=True)
    spectrum, identity, root = np.linalg.eigvals(A), np.eye(len(A)), model.fixed_point
    kappas = share * MULTIPLES * np.max(np.abs(spectrum) ** 2 / (-2 * spectrum.real))
    grams = [scipy.linalg.solve_discrete_lyapunov((identity + A / k).T, identity) for k in kappas]
    lowest = min(np.linalg.eigvalsh(P)[0] for P in grams)
    text = f"least eigenvalue {lowest:.4g}"
    yield check_fact(lowest > 0, prediction="positive definite", measurement=text, name="P")
    if lowest <= 0:
        return

    reach = units * max(1, np.abs(root / units).max())
    slopes = ((model.mean_field(root + np.diag(reach)) / units).T * units) / reach
    ratios = []
    for D, P in zip(slopes / kappas[:, None, None], grams, strict=True):
        margin = scipy.linalg.eigvalsh(-(D.T @ P + P @ D + D.T @ P @ D), P)[0]
        ratios.append(margin * np.linalg.eigvalsh(P)[-1])
    yield check_equal(ratios, 1, rtol=1e-3, x=kappas, variable="κ", name="(1 − γ²) λmax(P)")

    norm = sa.contraction_certificate(model)
    if norm.certified:
        a, b = root + reach * lab.rng.standard_normal((2, 1000, len(A)))
        moved = a - b + (model.mean_field(a) - model.mean_field(b)) / norm.kappa
        stretch = np.max(norm.length(moved) / norm.length(a - b)) ** 2
        yield check_at_most(stretch, norm.modulus**2 + 1e-10, name="γ² in the certified norm")


if __name__ == "__main__":
    lemma_g_1.main()
