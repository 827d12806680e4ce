"""The two-timescale paper's theorems: pinned values, false twins and awkward models."""

import numpy as np
import pytest
import two_timescale_models as models

import satheory as sa
from satheory.testing import assert_order, assert_supported

SMALL = "two-timescale-2x2"
RESULTS = [
    "theorem-3.2",
    "theorem-3.3",
    "corollary-3.4",
    "theorem-3.5",
    "corollary-3.6",
    "remark-1",
    "remark-2",
]


def failed(result):
    return {check.name for check in result.checks if check.verdict != "supported"}


def pin(result, name, order, constant=None):
    assert_order(result.check(name, SMALL), order, constant=constant, atol=0.02, rtol=0.02)


def test_theorem_3_2_attains_every_term(verified):
    result = verified("two-timescale/theorem-3.2")
    pin(result, "MSE of x from σ_x, α alone", 1)
    pin(result, "MSE of x from σ_y, α ∝ β", 1)
    pin(result, "MSE of ȳ from σ_x, α ∝ β²", 3)
    pin(result, "MSE of ȳ from σ_y, α ∝ β", 1)
    for name, slope in (("x from σ_y", 2), ("ȳ from σ_x", 1)):
        found = result.check(f"MSE of {name}, β alone", SMALL).estimate
        assert found == pytest.approx(slope, abs=0.05)


@pytest.mark.parametrize(
    ("term", "bound", "sweep"),
    [
        (("x", "y"), [(1, 0)], "α alone"),
        (("x", "y"), [(0, 2)], "α ∝ β"),
        (("x", "y"), [(1, 0), (0, 3)], "β alone"),
        (("ȳ", "x"), [(2, -1)], "α alone"),
        (("ȳ", "x"), [(1, 1)], "α ∝ β"),
    ],
)
def test_theorem_3_2_needs_every_term(twin, term, bound, sweep):
    result = twin("two-timescale/theorem-3.2", SMALL, bounds={term: bound})
    assert f"MSE of {term[0]} from σ_{term[1]}, {sweep}" in failed(result)


def test_theorem_3_3_measures_the_limit_covariance(verified):
    result = verified("two-timescale/theorem-3.3")
    V = sa.claims.limit_covariance(sa.example(SMALL))
    pin(result, "variance of y, α ∝ β²", 1, V[1, 1])
    pin(result, "bias of x less αb₁ + βb₂, α ∝ β", 2)
    assert_order(result.check("variance of x, α alone", SMALL), 1, constant=V[0, 0], rtol=0.05)
    # α = 0.008/4, and Δ = 1.25.
    rate = result.check("W₂ between two starts, at α and β", SMALL).estimate
    assert rate == pytest.approx(0.008 / 4 * 1.25, rel=0.06)


@pytest.mark.parametrize(
    ("parameters", "name"),
    [
        ({"inflation": (1.2, 1)}, "bias of y less αb₁ + βb₂, α ∝ β"),
        ({"inflation": (1, 1.02)}, "bias of x less αb₁ + βb₂, α ∝ β"),
        ({"variance_orders": (1.5, 1)}, "variance of x, α alone"),
        ({"variance_orders": (1, 1.5)}, "variance of y, α ∝ β"),
        ({"share": 1.5}, "W₂ between two starts, at α/8"),
    ],
)
def test_theorem_3_3_twins(twin, parameters, name):
    assert name in failed(twin("two-timescale/theorem-3.3", SMALL, **parameters))


def test_corollary_3_4_has_two_clocks(verified):
    result = verified("two-timescale/corollary-3.4")

    def rates(name):
        sweeps = ("α and β", "α/8", "α/8 and β/8")
        found = np.array([result.check(f"{name}, at {s}", SMALL).estimate for s in sweeps])
        return found[0] / found

    assert rates("gap in x") == pytest.approx([1, 8, 8], rel=0.06)
    assert rates("gap in ȳ, fast term") == pytest.approx([1, 1, 8], rel=0.06)


def test_corollary_3_4_needs_the_lag(twin):
    result = twin("two-timescale/corollary-3.4", SMALL, factor=((0, 1),), share=1.5)
    assert {"size of the slow term, α ∝ β", "gap in ȳ, fast term, at α/8"} <= failed(result)


def test_theorem_3_5(verified, twin):
    result = verified("two-timescale/theorem-3.5")
    pin(result, "bias of x, α ∝ β²", 1, 0.42)
    pin(result, "MSE of x less its limit", 1)
    false = twin("two-timescale/theorem-3.5", SMALL, bias_order=2, variance_order=1.5)
    assert {"bias of x, α ∝ β", "MSE of x less its limit"} <= failed(false)


def test_corollary_3_6(verified, twin):
    pin(verified("two-timescale/corollary-3.6"), "bias of x, α ∝ β", 2)
    false = twin("two-timescale/corollary-3.6", SMALL, weights=(1.9, -0.9))
    assert "bias of x, α ∝ β" in failed(false)


def test_remark_1(verified, twin):
    pin(verified("two-timescale/remark-1"), "bias of x less αb₁, α ∝ β²", 2)
    for false in ({"share_left": 0}, {"weights": (1.9, -0.9)}):
        twin("two-timescale/remark-1", SMALL, **false)


def test_remark_2(verified, twin):
    pin(verified("two-timescale/remark-2"), "bias of x, α ∝ β", 3)
    for false in ({"order": 4}, {"weights": (2, -1, 0)}):
        twin("two-timescale/remark-2", SMALL, **false)


@pytest.mark.parametrize("name", RESULTS)
def test_one_timescale_is_not_applicable(name):
    assert sa.verify(f"two-timescale/{name}", sa.example("levin")).verdict == "not applicable"


@pytest.mark.parametrize(
    ("name", "build"),
    [
        ("theorem-3.2", models.stiff),
        ("theorem-3.2", models.decoupled),
        ("theorem-3.2", models.gtd2),
        ("theorem-3.3", models.badly_scaled),
        ("theorem-3.3", models.independent_data),
        ("theorem-3.5", models.slowly_mixing),
        ("theorem-3.5", models.noiseless),
        ("remark-1", models.larger),
        ("remark-1", models.additive),
        ("remark-2", models.tdc),
    ],
)
def test_awkward_models(monkeypatch, name, build):
    # Only the exact checks: each new dimension would compile a kernel.
    monkeypatch.setattr("satheory.claims.two_timescale.iterates.STANDARD_RUN", 0)
    assert_supported(sa.verify(f"two-timescale/{name}", build(), rng=0))
