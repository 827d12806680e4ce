import json

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import satheory as sa

RATIOS = [1, 2, 4]
UNIFIED = np.array([4 + 8**0.5, -4 - 18**0.5, 1 + 2**0.5])
SCHEMES = st.sampled_from(
    [([1, 2], [0.5]), (RATIOS, [0.5, 1]), ([1, 3, 7], [1, 2]), ([1, 2, 4, 8], [0.5, 1, 1.5])]
)


def printed(ratios, orders, decimals):
    return [f"{float(w):.{decimals}f}" for w in sa.extrapolation(ratios, orders).weights]


@pytest.mark.parametrize(
    "weights",
    [
        ["4+2*sqrt(2)", "-4-3*sqrt(2)", "1+sqrt(2)"],
        "6.8284, −8.2426, 2.4142",
        [6.8284, -8.2426, 2.4142],
        [6.83, -8.243, 2.41421],
        ["4+2*1.41421", "-8.2426", "2.4142e0"],
        UNIFIED,
        UNIFIED.astype(np.float32),
        np.linalg.solve(np.power(RATIOS, [[0], [0.5], [1]]), [1, 0, 0]),
    ],
)
def test_weights_as_people_have_them(weights):
    check = sa.check_weights(weights, RATIOS)
    assert (check.verdict, check.consistent, check.cancelled) == ("supported", True, (0.5, 1))
    assert check.leading_order == 1.5
    assert check.leading_coefficient == pytest.approx(8**0.5, rel=0.01)
    assert check.amplification == pytest.approx(120.4, rel=0.001)
    assert check.nearest.weights == sa.extrapolation(RATIOS, [0.5, 1]).weights


@pytest.mark.parametrize(
    ("weights", "ratios", "cancelled"),
    [
        ([2.0, -1.0], [1, 2], (1,)),
        ("2.0,-1.0", [1, 2], (1,)),
        ("4/3,-1/3", [1, 2], (2,)),
        ([2.667, -2.0, 0.333], RATIOS, (1, 2)),
        ([1.5, -0.5], [1, 2], ()),
        ([1.0, 0.0], [1, 2], ()),
        ([1], [1], ()),
    ],
)
def test_orders_are_neither_missed_nor_invented(weights, ratios, cancelled):
    check = sa.check_weights(weights, ratios)
    assert (check.consistent, check.cancelled, check.leading_order) == (True, cancelled, 0.5)


@settings(max_examples=20, deadline=None)
@given(SCHEMES, st.integers(2, 12))
def test_any_rounding_of_a_scheme_passes(scheme, decimals):
    ratios, orders = scheme
    check = sa.check_weights(printed(ratios, orders, decimals), ratios)
    assert (check.verdict, check.cancelled) == ("supported", tuple(orders))


@settings(max_examples=30, deadline=None)
@given(SCHEMES, st.integers(0, 3), st.integers(2, 4))
def test_a_transposed_digit_is_caught_and_repaired(scheme, index, place):
    ratios, orders = scheme
    weights, index = printed(ratios, orders, 4), index % len(ratios)
    digits = list(weights[index])
    assume(digits[-place] != digits[1 - place])
    digits[-place], digits[1 - place] = digits[1 - place], digits[-place]
    weights[index] = "".join(digits)
    check = sa.check_weights(weights, ratios)
    assert (check.verdict, check.consistent) == ("refuted", False)
    assert f"at ratio {ratios[index]} " in check.misprint
    assert check.nearest.weights == sa.extrapolation(ratios, orders).weights


def test_a_misprint_that_keeps_the_sum_is_caught():
    check = sa.check_weights([3.4124, -2.4124], [1, 2])
    assert (check.verdict, check.consistent, check.cancelled) == ("refuted", True, ())
    assert check.nearest.weights == sa.extrapolation([1, 2], [0.5]).weights


def test_trailing_zeros_are_digits():
    assert sa.check_weights("3.41,-2.41", [1, 2]).cancelled == (0.5,)
    assert sa.check_weights("3.4100,-2.4100", [1, 2]).cancelled == ()


def test_chosen_orders_and_pairs():
    check = sa.check_weights([2, -1], [1, 2], orders=[2, 1])
    assert (check.cancelled, check.leading_order, check.leading_coefficient) == ((1,), 2, -2)
    assert sa.check_weights([2, -1], [1, 2], orders=[1]).leading_order is None
    check = sa.check_weights([2, -1], [(1, 1), (1, 2)])
    assert (check.cancelled[0], check.leading_order) == ((0, 1), (1, 0))


@pytest.mark.parametrize(
    ("arguments", "reason"),
    [
        (([2, -1], RATIOS), "2 weights for 3"),
        ((["open('x')", 1], [1, 2]), "character"),
        (([np.inf, 1], [1, 2]), "finite"),
        ((["1e300", 1], [1, 2]), "limit"),
        (([2, -1], [1, 2], "levin"), "expected a model"),
        (([2, -1], [(1, 1), (2, 2)], sa.example("levin")), "two timescales"),
    ],
)
def test_refusals(arguments, reason):
    with pytest.raises(ValueError, match=reason):
        sa.check_weights(*arguments)


def test_the_exact_ladder_is_the_known_bias():
    check = sa.check_weights([6.8284, -8.2426, 2.4142], RATIOS, sa.example("skewed-scalar"))
    left = check.remainder
    alphas = np.outer(left.stepsizes, RATIOS)
    bias = 10 * alphas / (25 + 6 * alphas)
    np.testing.assert_allclose(left.bias[:2], np.abs([bias @ UNIFIED, bias[:, 0]]), rtol=1e-5)
    assert (check.verdict, left.order) == ("supported", 2)
    assert left.largest_stable == pytest.approx(1.7004577 / 4)
    assert len(check.plot().lines) == 5
    json.dumps(check.to_dict())


@pytest.mark.parametrize(
    ("ratios", "order"), [([1, 2], 2), (["1:1", "2:2"], 2), (["1:1", "1:2"], 1)]
)
def test_two_timescales(ratios, order):
    left = sa.check_weights([2, -1], ratios, sa.example("two-timescale-2x2")).remainder
    assert (left.verdict, left.order) == ("supported", order)
    assert left.checks[0].order == pytest.approx(order, abs=0.01)


def test_an_unstable_largest_stepsize_is_reported():
    model = sa.example("levin")
    assert sa.check_weights([2, -1], [1, 2], model, stepsize=0.16).remainder.stable
    check = sa.check_weights([2, -1], [1, 2], model, stepsize=0.17)
    assert (check.verdict, check.remainder.stable) == ("refuted", False)
    assert "0.34, is unstable" in check.remainder.notes[0]


def test_ties_by_simulation():
    check = sa.check_weights([2, -1], [1, 2], sa.example("tied-mdp"))
    left = check.remainder
    assert (check.verdict, left.order) == ("supported", 0.5)
    assert left.bias[0, -1] / left.bias[1, -1] == pytest.approx(2 - 2**0.5, rel=0.02)
    check = sa.check_weights(UNIFIED, RATIOS, sa.example("tied-mdp"))
    assert (check.verdict, check.remainder.order) == ("supported", 1.5)


def test_a_model_too_slow_to_simulate_is_inconclusive():
    P = np.full((2, 2, 2), 0.5)
    model = sa.QLearning(sa.MDP(P, [[1, 1], [0, 0]], 1 - 1e-7))
    check = sa.check_weights([2, -1], [1, 2], model)
    assert check.verdict == "inconclusive"
    assert "too slowly" in check.remainder.notes[0]
    assert "inconclusive" in repr(check)
