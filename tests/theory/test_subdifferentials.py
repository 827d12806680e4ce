from itertools import pairwise

import numpy as np
import pytest
from formulas import on_gaussian
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.optimize import linprog
from tied_mdps import all_tied, duplicates

import satheory as sa
from satheory.theory.subdifferentials import corollary_2_condition


def with_first(formula, variables="x y"):
    """A model with Σ = I whose H₀ is formula/100."""
    d = len(variables.split())
    operator = f"({formula})/100 + " + ";".join(f"w{i}" for i in range(d))
    return on_gaussian(operator, variables, " ".join(f"w{i}" for i in range(d)))


def as_set(points):
    return sorted(map(tuple, (100 * np.array(points)).round(6).tolist()))


@pytest.mark.parametrize(
    ("formula", "below", "above"),
    [
        ("x - 2*y", [(1, -2)], [(1, -2)]),
        ("max(x, y, (x + y)/2)", [(0, 1), (1, 0)], []),
        ("min(x, y, 0)", [], [(0, 0), (0, 1), (1, 0)]),
        ("max(abs(x), abs(y))", [(-1, 0), (0, -1), (0, 1), (1, 0)], []),
        ("abs(x) - abs(y)", [], []),
        ("max(0, min(x, y))", [(0, 0)], []),
        ("abs(abs(x) - abs(y))", [(0, 0)], []),
        ("2*abs(x) + 2*abs(y) - abs(x + y)", [(-1, -1), (-1, 1), (1, -1), (1, 1)], []),
        ("max(min(x, y), min(max(x, y), 0))", [], []),
        ("abs(x) + abs(x + y) - abs(y)", [(0, 0)], []),
    ],
)
def test_known_sets(formula, below, above):
    model = with_first(formula)
    for found, expected in (
        (sa.subdifferential(model, 0), below),
        (sa.superdifferential(model, 0), above),
    ):
        assert (found.is_empty, found.is_singleton) == (not expected, len(expected) == 1)
        assert as_set(found.vertices) == expected
        assert not found.contains([0.02, 0.02])
        if expected:
            assert np.mean(expected, axis=0) / 100 in found
    assert corollary_2_condition(model).holds == (max(len(below), len(above)) > 1)


def _grow(part):
    forms = ["abs({0})", "max({0}, {1})", "min({0}, {1})", "({0} - {1})", "({0} + {1})"]
    return st.builds(str.format, st.sampled_from(forms), part, part)


@settings(max_examples=20)
@given(st.recursive(st.sampled_from(["x", "y", "abs(x)", "max(x, y)"]), _grow, max_leaves=5))
def test_the_set_is_what_a_fine_grid_of_inequalities_gives(formula):
    model, ticks = with_first(formula), np.arange(-60, 61) / 60
    # The kinks of so small a formula have slopes whose denominators divide 60.
    y = np.vstack(
        [np.column_stack([ticks, s + 0 * ticks])[:, ::o] for s in (1, -1) for o in (1, -1)]
    )
    heights, found = 100 * sa.directional_derivative(model)(y)[:, 0], sa.subdifferential(model, 0)
    for direction in np.random.default_rng(0).standard_normal((4, 2)):
        fit = linprog(-direction, y, heights + 1e-10, bounds=(None, None))
        assert found.is_empty == (not fit.success)
        if fit.success:
            assert_allclose((100 * found.vertices @ direction).max(), -fit.fun, atol=1e-6)


def test_a_norm_has_a_ball_of_subgradients():
    ball = sa.subdifferential(with_first("sqrt(x**2 + y**2)"), 0)
    assert ball.contains([0.006, 0.00799])
    assert not ball.contains([0.006, 0.00801])
    assert ball.vertices is None


def test_many_ties_enumerate_no_policies():
    model = all_tied(0, states=60, actions=3)
    found, H = sa.subdifferential(model, 7), sa.directional_derivative(model)
    policy = np.random.default_rng(0).dirichlet(np.ones(3), 60).ravel()
    slope = model.linearized(policy).drift[7] + np.eye(model.dimension)[7]
    assert found.contains(slope)
    assert not found.contains(slope + 1e-6 * np.eye(model.dimension)[0])
    assert (found.is_singleton, found.vertices) == (False, None)
    assert sa.superdifferential(model, 7).is_empty
    assert not H.is_linear


def test_many_coupled_kinks_enumerate_no_pieces():
    names = [f"x{i}" for i in range(14)]
    chain = " + ".join(f"abs({a} - {b})" for a, b in pairwise(names))
    found = sa.subdifferential(with_first(f"{chain} - abs(x0 - x13)/2", " ".join(names)), 0)
    assert (found.is_empty, found.is_singleton) == (False, False)
    ends = (np.eye(14)[0] - np.eye(14)[13]) / 100
    assert found.contains(0.49 * ends)
    assert not found.contains(0.51 * ends)


def test_corollary_2_needs_a_kink_and_definite_noise():
    assert corollary_2_condition(sa.example("tied-mdp")).holds
    assert corollary_2_condition(sa.example("untied-mdp")).reason == "H is linear"
    singular = corollary_2_condition(duplicates())
    assert not singular.holds
    assert "Σ is singular" in singular.reason


def test_bad_arguments():
    with pytest.raises(ValueError, match="at most 0"):
        sa.subdifferential(sa.example("kinked-scalar"), 1)
    with pytest.raises(ValueError, match="g has shape"):
        sa.subdifferential(sa.example("kinked-scalar"), 0).contains([1, 2])
