import numpy as np
import pytest
import sympy
from formulas import on_chain, on_gaussian
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from tied_mdps import all_tied, duplicates

import satheory as sa

DIRECTIONS = np.random.default_rng(0).standard_normal((12, 3))


def _grow(part):
    """Each form vanishes where its parts do, so that kinks pile up at the origin."""
    forms = [
        "abs({0})", "max({0}, {1})", "min({0}, {1}, {2})", "({0} - {1})", "({0} + {1}*{2})",
        "sin({0})", "(exp(tanh({0})) - 1)", "cos({0})*{1}", "(abs({0} - 1) - 1)", "w*{0}/2",
        "sqrt(({0})**2 + ({1})**2)", "max({0}, {1} - 1/2)",
    ]  # fmt: skip
    return st.builds(str.format, st.sampled_from(forms), part, part, part)


@settings(max_examples=60)
@given(st.recursive(st.sampled_from(["x", "y", "z", "(x - y)", "0"]), _grow, max_leaves=12))
def test_h_agrees_with_one_sided_quotients_on_random_formulas(text):
    model = on_chain(f"tanh({text})/200 + w; x/2 - w; w", "x y z")
    H, t = sa.directional_derivative(model), 1e-7
    here = model.mean_field(model.fixed_point)
    quotients = (model.mean_field(model.fixed_point + t * DIRECTIONS) - here) / t + DIRECTIONS
    assert_allclose(H(DIRECTIONS), quotients, atol=2e-7)
    formula = sympy.lambdify(H.variables, H.expressions[0], "math")
    assert_allclose([formula(*y) for y in DIRECTIONS], H(DIRECTIONS)[:, 0], atol=1e-13)
    assert_allclose(model.tangent().mean_field(DIRECTIONS), H(DIRECTIONS) - DIRECTIONS, atol=1e-13)


@pytest.mark.parametrize(
    "model",
    [sa.example(name) for name in ("tied-mdp", "untied-mdp", "cyclic-linear")]
    + [all_tied(1, 5, 3, uneven=True), duplicates()],
    ids=lambda model: model.description,
)
def test_h_is_the_quotient_of_a_piecewise_linear_mean_operator(model):
    y, t = np.random.default_rng(1).standard_normal((6, model.dimension)), 1e-5
    H = sa.directional_derivative(model)
    assert_allclose(H(y), y + model.mean_field(model.fixed_point + t * y) / t, atol=1e-8)
    assert H.is_linear == np.allclose(H(-y), -H(y))


def test_gaussian_weights_on_a_kink_are_integrated():
    H = sa.directional_derivative(on_gaussian("abs(w*x)/2 + w"))
    assert_allclose(H([[-1], [3]]), np.array([[1], [3]]) / np.sqrt(2 * np.pi), rtol=1e-9)
    H = sa.directional_derivative(on_gaussian("abs(a*x + b*y)/2; c", "x y", "a b c"))
    assert_allclose(H([3, -4]), [5 / np.sqrt(2 * np.pi), 0], rtol=1e-9)


def test_it_prints_and_checks_its_argument():
    H = sa.directional_derivative(sa.example("kinked-scalar"))
    assert "-0.5*Abs(x)" in repr(H)
    with pytest.raises(ValueError, match="length 1"):
        H([1, 2])
