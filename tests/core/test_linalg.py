import numpy as np
import pytest
from scipy import sparse

from satheory.core.linalg import Solver, covariance_factor, hurwitz_spectrum


def lazy_walk(n, jumps):
    rng = np.random.default_rng(0)
    targets = rng.integers(n, size=(n, 3)) if jumps else (np.arange(n)[:, None] + [-1, 0, 1]) % n
    return sparse.csr_array((np.full(3 * n, 1 / 3), (np.repeat(np.arange(n), 3), targets.ravel())))


@pytest.mark.parametrize(("n", "jumps"), [(30, True), (1500, True), (1500, False)])
@pytest.mark.parametrize(("transposed", "columns"), [(False, 2), (True, 2), (True, 40)])
def test_solver_recovers_a_known_solution_whether_the_chain_mixes_fast_or_slowly(
    n, jumps, transposed, columns
):
    walk = lazy_walk(n, jumps)
    walk.resize(n, n)
    matrix = sparse.eye_array(n) - 0.99999 * walk
    solution = np.random.default_rng(1).standard_normal((n, columns))
    rhs = (matrix.T if transposed else matrix) @ solution
    np.testing.assert_allclose(
        Solver(matrix).solve(rhs, transposed=transposed), solution, atol=1e-8
    )


def test_factor_keeps_a_coordinate_in_tiny_units_and_drops_a_null_direction():
    loadings = np.array([[1e6, 0], [1e-9, 1e-9], [2e6, 0]])
    covariance = loadings @ loadings.T
    factor = covariance_factor(covariance)
    assert factor.shape == (3, 2)
    np.testing.assert_allclose(factor @ factor.T, covariance, rtol=1e-12)


@pytest.mark.parametrize("matrix", [[[0.0]], [[0, 1], [-1, 0]], [[-1, 0], [0, 0.25]]])
def test_marginal_and_unstable_drifts_are_refused(matrix):
    with pytest.raises(ValueError, match="unstable"):
        hurwitz_spectrum(np.array(matrix), "the drift")
