"""Check a claimed power of the stepsize."""

from dataclasses import asdict

import numpy as np
from numpy.typing import ArrayLike

from satheory.checks.chart import Chart, Curve, measured_curve
from satheory.checks.check import Check, Ladder
from satheory.checks.decision import Decision, Exponent, decide_exponent, undecided
from satheory.checks.errors import CLEAR, clear_rungs, magnitudes, z_support
from satheory.checks.inputs import as_errors, as_evidence, as_ladder, as_number
from satheory.checks.order import MIN_RUNGS, fit_order, spans_enough
from satheory.checks.verdict import Evidence, Verdict
from satheory.core.arrays import Array

RESOLUTION = 0.25
"""A supported order is told from one that is this much lower."""

_ABOVE_FLOOR = 3.0
_LEVEL = 0.1  # an order this low may be a plateau
# The norm of pure noise in 100 dimensions stands 14 of its standard errors above zero.
_BEYOND_DOUBT = 15.0


def check_rate(
    stepsizes: ArrayLike,
    values: ArrayLike,
    order: float,
    *,
    standard_errors: ArrayLike | None = None,
    sharp: bool = False,
    up_to_log: bool = False,
    floor: ArrayLike | None = None,
    evidence: str | None = None,
    name: str = "value",
    variable: str = "α",
) -> Check:
    """Check that |value| = O(α^order) as α → 0, or with ``sharp`` that it has that order exactly.

    The fit allows for a bend, as in α^p(1 + b√α), and for correlation between the rungs.
    "Supported" means that the ladder agrees with the claim and rules out an order 1/4 lower
    (and with ``sharp``, 1/4 higher).

    Parameters
    ----------
    stepsizes : array_like
        Positive and distinct, in any order. A verdict needs three, spanning a factor of four.
    values : array_like
        One number or one vector for each stepsize. A vector counts by its norm, less the part
        that is due to noise, so pass it whole.
    order : float
        The claimed exponent.
    standard_errors : array_like, optional
        Of the values. Without them the values count as exact, unless they zigzag.
    sharp : bool
        Claim also that the values fall no faster.
    up_to_log : bool
        Allow a factor of log(1/α). Its square refutes nothing either, but may be inconclusive.
    floor : array_like, optional
        What the measurement gives when the truth is zero, as `wasserstein2` reports. Without
        it, a ladder that falls and then levels off is inconclusive; ``floor=0`` refutes it.
    evidence : {"exact", "estimate", "upper bound", "lower bound"}, optional
        An upper bound never refutes O(·), and the support of a lower bound is partial.
    name, variable : str
        What the values and the stepsizes are called.

    Returns
    -------
    Check
        With ``verdict``, the fitted ``order``, its ``interval``, and ``plot()``.

    Examples
    --------
    >>> alpha = 0.2 / 2 ** np.arange(7)
    >>> bias = np.sqrt(alpha) * (1 + np.sqrt(alpha))
    >>> check_rate(alpha, bias, 0.5, sharp=True).verdict
    'supported'
    >>> check_rate(alpha, bias, 0.75).verdict
    'refuted'
    """
    x, given, descending = as_ladder(stepsizes, values, "stepsizes")
    claimed = as_number(order, "order")
    given_errors = as_errors(standard_errors, given)
    kind = as_evidence(evidence, given_errors)
    floors = as_errors(floor, x, "floor")[descending]
    x, given = x[descending], given[descending]
    sizes, errors = magnitudes(given, given_errors[descending])
    ladder = Ladder(variable, x, sizes, errors if errors.any() else None)

    # A floor adds to the truth in quadrature, roughly; half of the correction counts as error.
    above = sizes > _ABOVE_FLOOR * floors
    share = np.divide(floors, sizes, out=np.zeros_like(x), where=above)
    errors = np.where(above, np.hypot(errors, share * floors / 4), errors + floors)
    sizes = sizes * np.sqrt(1 - share**2)
    used = clear_rungs(given, np.where(above, sizes, 0), errors)

    fit = None
    if spans_enough(x[used]):
        fit = fit_order(x[used], sizes[used], errors[used], up_to_log=up_to_log)
        decision = decide_exponent(fit, claimed, RESOLUTION, sharp=sharp, evidence=kind)
    else:
        decision = _without_fit(x, sizes, errors)
    if decision.verdict == Verdict.REFUTED and fit is not None:
        decision = _doubt(x, sizes, errors, used, fit, claimed, floor is None) or decision
    elif decision.verdict == Verdict.SUPPORTED and _rises_again(sizes, errors, used):
        decision = undecided("the values rise again at the smallest stepsizes", deeper=True)
    elif decision.verdict == Verdict.INCONCLUSIVE and _plunges(x, sizes, errors, claimed):
        decision = _after_plunge(sizes, errors, sharp, kind) or decision

    last = used.stop - 1
    constant = float(sizes[last] / x[last] ** claimed) if used.stop else None
    power = f"{variable if len(variable) == 1 else f'({variable})'}^{claimed:.4g}"
    interval = (fit.low, fit.high) if fit and fit.settled else (-np.inf, np.inf)
    return Check(
        name=name,
        kind="rate",
        prediction=f"{'Θ' if sharp else 'O'}({power}){' up to logarithms' if up_to_log else ''}",
        measurement=_describe(fit, ladder),
        evidence=kind,
        estimate=fit.value if fit else None,
        interval=interval,
        constant=constant,
        ladder=ladder,
        chart=_chart(ladder, floors, name, kind, claimed, constant, fit),
        **asdict(decision),
    )


def _without_fit(x: Array, sizes: Array, errors: Array) -> Decision:
    if not spans_enough(x):
        return undecided(f"an order needs {MIN_RUNGS} stepsizes that span a factor of 4")
    unclear = sizes <= CLEAR * errors
    if not errors[unclear].any():
        return undecided("the values vanish or change sign near the end of the ladder", deeper=True)
    signal = np.median(np.maximum(sizes, errors)[errors > 0] / errors[errors > 0])
    return undecided(
        "the values are lost in noise, or rest on the sampling floor",
        more_samples=float(max((50 / signal) ** 2, 4)),
    )


def _doubt(
    x: Array,
    sizes: Array,
    errors: Array,
    used: slice,
    fit: Exponent,
    claimed: float,
    unknown_floor: bool,
) -> Decision | None:
    """Return why a refutation cannot stand, if noise or a floor could have caused it."""
    last = used.stop - 1
    expected = sizes[last] * (x[last:] / x[last]) ** fit.high
    if (sizes[last:] + z_support() * errors[last:] < expected).any():
        return undecided("the values drop abruptly at the smallest stepsizes", deeper=True)
    if fit.high > claimed:
        return None
    fell = (sizes - z_support() * errors).max() > 1.02 * sizes[last] + z_support() * errors[last]
    if unknown_floor and fell and fit.low < _LEVEL:
        return undecided("the values level off, at a sampling floor or at a limit other than zero")
    firm = sizes[used] > _BEYOND_DOUBT * errors[used]
    if firm.all():
        return None
    rungs = [array[used][firm] for array in (x, sizes, errors)]
    if spans_enough(rungs[0]) and fit_order(*rungs).high < claimed - RESOLUTION / 5:
        return None
    return undecided("noise may hold up the smallest values", more_samples=16)


def _rises_again(sizes: Array, errors: Array, used: slice) -> bool:
    """Whether a rung below those fitted stands above the last of them."""
    lows = sizes[used.stop :] - z_support() * errors[used.stop :]
    return bool((lows > sizes[used.stop - 1]).any())


def _plunges(x: Array, sizes: Array, errors: Array, claimed: float) -> bool:
    """Whether the last rungs vanish, or sink into the noise far faster than the claim asks."""
    if not (sizes[-2:] + errors[-2:]).any():
        return True
    if len(x) < MIN_RUNGS or (sizes[-2:] > CLEAR * errors[-2:]).any():
        return False
    lows, highs = np.maximum(sizes - CLEAR * errors, 0), sizes + CLEAR * errors
    envelope = lows[:-2, None] * (x[-2:] / x[:-2, None]) ** (claimed + 2 * RESOLUTION)
    return bool((highs[-2:] < envelope).all(axis=1).any())


def _after_plunge(sizes: Array, errors: Array, sharp: bool, kind: Evidence) -> Decision | None:
    if not sharp:
        lower = kind == Evidence.LOWER_BOUND
        return Decision(Verdict.SUPPORTED, partial=lower, tightness="" if lower else "loose")
    if kind != Evidence.LOWER_BOUND and not (sizes + errors).any():
        return Decision(Verdict.REFUTED, tightness="loose")
    return None


def _describe(fit: Exponent | None, ladder: Ladder) -> str:
    if fit is None:
        largest = ladder.values.max()
        if not largest and ladder.standard_errors is None:
            return "zero at every rung"
        return f"no order to fit; from {ladder.values[0]:.2g} to {ladder.values[-1]:.2g}"
    if not fit.settled:
        return f"order near {fit.value:z.2f}, still changing"
    return f"order {fit.value:z.3f}, in [{fit.low:z.3f}, {fit.high:z.3f}]"


def _chart(
    ladder: Ladder,
    floors: Array,
    name: str,
    kind: Evidence,
    claimed: float,
    constant: float | None,
    fit: Exponent | None,
) -> Chart:
    label = f"{kind}: order {fit.value:z.2f}" if fit else str(kind)
    curves = [measured_curve(label, ladder.x, ladder.values, ladder.standard_errors)]
    if constant:
        guide = constant * ladder.x**claimed
        if fit and fit.low > claimed + RESOLUTION / 2:
            # A claim that is only a bound is drawn above the values.
            guide *= np.max(ladder.values / guide)
        curves.append(Curve(f"claimed order {claimed:.4g}", ladder.x, guide, style="dashed"))
    if floors.any():
        curves.append(Curve("sampling floor", ladder.x, floors, style="dotted"))
    return Chart(curves, x_label=ladder.variable, y_label=name, x_scale="log", y_scale="log")
