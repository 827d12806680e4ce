"""The limiting order of a ladder that bends.

On a window of the smallest stepsizes, ``log y = c + p log α + b α^q`` is linear in its unknowns
for each q. The interval for p covers every q that fits. Windows grow upward while some q fits,
and the narrowest interval is kept: exact values use the last rungs, noisy ones the whole ladder.
"""

from dataclasses import dataclass, replace

import numpy as np

from satheory.checks.decision import Exponent
from satheory.checks.errors import combination_error, misfit_limit, with_scatter, z_support
from satheory.core.arrays import Array

MIN_RUNGS = 3
_MIN_SPAN = 3.9
_MOST_WINDOWS = 16
_CORRECTIONS = (0.5, 1.0, 2.0)
_GROWING_CORRECTIONS = (-1.0, -0.25)
_LOG_POWERS = (0, 1, 2)
_MODEL_ERROR = 5e-4  # in log y: what one correction term may leave unexplained
_RIVAL_MARGIN = 12.0  # in chi-square: a worse fit than this is ruled out
_HINT = 5.0  # in chi-square
_STRAIGHT = 1e-3  # in slope
_LARGEST_BEND = 1.0  # in log y: beyond it, one term is no longer a correction
_VISIBLE_BEND = 0.02  # in slope, from one halving to the next


@dataclass(frozen=True)
class _Fit:
    order: float
    error: float
    bend: float
    bend_error: float
    last_slope: float
    misfit: float


def spans_enough(stepsizes: Array) -> bool:
    """Whether decreasing stepsizes can show an order and a bend."""
    return len(stepsizes) >= MIN_RUNGS and stepsizes[0] >= _MIN_SPAN * stepsizes[-1]


def fit_order(
    stepsizes: Array, values: Array, errors: Array, *, up_to_log: bool = False
) -> Exponent:
    """Fit positive values on decreasing stepsizes, for which `spans_enough` holds."""
    logs = np.log(values)
    log_errors = with_scatter(np.log(stepsizes), logs, errors / values)
    log_factor = np.log(np.log(max(1.0, 2 * stepsizes[0]) / stepsizes))
    readings = [logs - power * log_factor for power in (_LOG_POWERS if up_to_log else (0,))]
    starts = [i for i in reversed(range(len(logs))) if spans_enough(stepsizes[i:])]
    starts = starts[:: 1 + len(starts) // _MOST_WINDOWS]

    fits: dict[int, Exponent] = {}
    for start in starts:
        fit = _fit_window(stepsizes[start:], [r[start:] for r in readings], log_errors[start:])
        if not fits and not fit.settled:
            return fit
        if not fit.settled or any(fit.low > f.high or fit.high < f.low for f in fits.values()):
            break
        fits[start] = fit
    start = min(fits, key=lambda i: fits[i].high - fits[i].low)
    wider = slice(max(start - 1, 0), None)
    growth = min(_growth(stepsizes[wider], r[wider], log_errors[wider]) for r in readings)
    # A hint of a growing bend is enough to forbid a refutation.
    extrapolated = np.inf if growth > _HINT else fits[start].extrapolated
    straight = np.ptp(np.diff(logs) / np.diff(np.log(stepsizes))) < _STRAIGHT and not errors.any()
    return replace(
        fits[start],
        extrapolated=extrapolated,
        settled=growth <= _RIVAL_MARGIN,
        straight=bool(straight),
    )


def _fit_window(stepsizes: Array, readings: list[Array], errors: Array) -> Exponent:
    families = [[_regress(stepsizes, logs, errors, q) for q in _CORRECTIONS] for logs in readings]
    mild = [f for f in families if abs(f[1].bend) - 2 * f[1].bend_error <= _LARGEST_BEND]
    best = min((fit for family in mild or families for fit in family), key=lambda f: f.misfit)
    ends, rivals = [], []
    for family in mild or families:
        slow, linear, fast = family
        # A bend can pass for a logarithm, so the plain power is never ruled out by one.
        least = min(fit.misfit for fit in family) if family is families[0] else best.misfit
        # Corrections slower than α^(1/2) lie beyond that fit, by a share of its gap to the next.
        for fit, margin in ((slow, abs(slow.order - linear.order) / 2), (linear, 0), (fast, 0)):
            if fit.misfit <= least + _RIVAL_MARGIN:
                rivals.append(fit)
                reach = z_support() * fit.error + margin
                halfway = (fit.order + fit.last_slope) / 2
                ends += [fit.order - reach, fit.order + reach, halfway - reach, halfway + reach]
    # Where the data cannot tell the corrections apart, α^1 is the middle course.
    central = next((family[1] for family in families if family[1] in rivals), best)
    if central.misfit > best.misfit + 2:
        central = best
    return Exponent(
        value=central.order,
        low=min(ends),
        high=max(ends),
        noise=z_support() * max(fit.error for fit in rivals),
        extrapolated=max(abs(fit.order - fit.last_slope) for fit in rivals),
        settled=bool(mild) and best.misfit <= misfit_limit(len(stepsizes) - 3),
    )


def _growth(stepsizes: Array, logs: Array, errors: Array) -> float:
    """The chi-square by which a term that grows as α falls beats one that fades."""
    fading = min(_regress(stepsizes, logs, errors, q).misfit for q in _CORRECTIONS)
    fit, power = min(
        ((_regress(stepsizes, logs, errors, q), q) for q in _GROWING_CORRECTIONS),
        key=lambda pair: pair[0].misfit,
    )
    last_change = abs((fit.last_slope - fit.order) * (2**power - 1))
    return fading - fit.misfit if last_change > _VISIBLE_BEND else 0.0


def _regress(stepsizes: Array, logs: Array, errors: Array, power: float) -> _Fit:
    relative = stepsizes / stepsizes[0]
    design = np.column_stack([np.ones_like(logs), np.log(relative), relative**power])
    weights = 1 / np.hypot(errors, _MODEL_ERROR)
    estimator = np.linalg.pinv(design * weights[:, None]) * weights
    coefficients = estimator @ logs
    _, order, bend = coefficients
    return _Fit(
        order=float(order),
        error=combination_error(estimator[1], errors),
        bend=float(bend),
        bend_error=combination_error(estimator[2], errors),
        last_slope=float(order + bend * power * relative[-1] ** power),
        misfit=float(np.sum(((logs - design @ coefficients) * weights) ** 2)),
    )
