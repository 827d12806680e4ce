import numpy as np
import pytest
import scipy.linalg
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist
from scipy.special import ndtri

import satheory as sa
from satheory.transport import assignment


def by_assignment(x, y):
    """The reference: repeat points until the sides are equally many, then match them."""
    size = np.lcm(len(x), len(y))
    costs = cdist(*(np.repeat(z, size // len(z), axis=0) for z in (x, y)), "sqeuclidean")
    return np.sqrt(costs[linear_sum_assignment(costs)].mean())


@given(st.integers(1, 12), st.integers(1, 12), st.integers(1, 3), st.integers(0, 99))
def test_small_samples_match_an_assignment_solver(n, m, d, seed):
    rng = np.random.default_rng(seed)
    x, y = rng.normal(size=(n, d)), rng.integers(3, size=(m, d))
    assert sa.wasserstein2(x, y).value == pytest.approx(by_assignment(x, y))


@pytest.mark.parametrize(("n", "m", "d"), [(900, 900, 2), (450, 900, 3), (700, 700, 30)])
def test_the_sparse_solver_is_exact(n, m, d):
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(n, d)), rng.standard_t(2, size=(m, d)) + 5 * (rng.random((m, 1)) < 0.3)
    assert sa.wasserstein2(x, y).value == pytest.approx(by_assignment(x, y), rel=1e-9)


@pytest.mark.parametrize("unit", [1e-12, 1e12])
def test_units_and_offsets_do_not_matter(unit):
    x, y = np.random.default_rng(0).normal(size=(2, 200, 2))
    moved = sa.wasserstein2((x + 1e6) * unit, (y + 1e6) * unit)
    assert moved.value == pytest.approx(unit * by_assignment(x, y), rel=1e-6, abs=0)


def test_a_capped_solve_is_an_error(monkeypatch):
    monkeypatch.setattr(assignment, "_MOST_PIVOTS", 5)
    with pytest.raises(RuntimeError, match="optimal plan"):
        sa.wasserstein2(*np.random.default_rng(0).normal(size=(2, 50, 2)))


def test_gaussians_match_the_formula_in_square_roots():
    F, G = np.random.default_rng(0).normal(size=(2, 4, 4))
    A, B, root = F @ F.T, G @ G.T, scipy.linalg.sqrtm(F @ F.T)
    bures = np.trace(A + B - 2 * scipy.linalg.sqrtm(root @ B @ root))
    found = sa.wasserstein2(sa.Gaussian(A, np.ones(4)), sa.Gaussian(B))
    assert (found.value, found.floor) == (pytest.approx(np.sqrt(4 + bures)), 0)


def test_singular_gaussians_keep_their_digits():
    V = np.array([[24, 12], [12, 6]]) / 7
    assert sa.wasserstein2(sa.Gaussian(V), sa.Gaussian(V)).value < 1e-14
    assert sa.wasserstein2(sa.Gaussian(V), sa.Gaussian(0 * V)).value == pytest.approx(
        V.trace() ** 0.5
    )
    near = sa.wasserstein2(sa.Gaussian(V), sa.Gaussian((1 + 1e-10) ** 2 * V)).value
    assert near == pytest.approx(1e-10 * V.trace() ** 0.5, rel=1e-3, abs=0)


@pytest.mark.parametrize("n", [1, 6, 7])
def test_a_sample_against_a_normal_integrates_the_quantiles(n):
    x = np.random.default_rng(0).exponential(size=n)
    fine = 1 + 2 * ndtri((np.arange(420_000) + 0.5) / 420_000)
    found = sa.wasserstein2(sa.Gaussian(4, 1), x)
    assert found.value == pytest.approx(sa.wasserstein2(x, fine).value, rel=1e-4)


@pytest.mark.parametrize("d", [1, 4])
def test_the_floor_is_what_equal_laws_give(d):
    rng, law = np.random.default_rng(0), sa.Gaussian(np.eye(d))
    samples = [law.sample(150, rng=rng) for _ in range(41)]
    for other in (samples[0], law):
        typical = np.mean([sa.wasserstein2(x, other, rng=rng).value ** 2 for x in samples[1:]])
        far = sa.wasserstein2(samples[1] + 10, other, rng=0)
        assert far.floor == pytest.approx(np.sqrt(typical), rel=0.3)
        assert far.to_dict() == sa.wasserstein2(samples[1] + 10, other, rng=0).to_dict()


def test_a_rate_on_the_floor_is_inconclusive():
    law, stepsizes = sa.Gaussian(np.eye(8)), 0.2 / 2 ** np.arange(6)
    shifted = [law.sample(300, rng=k) + np.sqrt(a) for k, a in enumerate(stepsizes)]
    found = [sa.wasserstein2(x, law, rng=9) for x in shifted]
    values, floors = np.transpose([(f.value, f.floor) for f in found])
    assert sa.check_rate(stepsizes, values, 0.5, floor=floors).verdict == "inconclusive"


@pytest.mark.parametrize(
    ("x", "y", "message"),
    [
        (np.ones((3, 2)), np.ones((3, 3)), "2 coordinates and y has 3"),
        ([1, np.nan], [1], r"x\[1\] is nan"),
        ([], [1], "empty"),
        (np.ones((50_001, 2)), np.ones((3, 2)), "50,000 points"),
    ],
)
def test_bad_input_is_named(x, y, message):
    with pytest.raises(ValueError, match=message):
        sa.wasserstein2(x, y)
