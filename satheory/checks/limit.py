"""Check that a ladder converges to a predicted limit."""

from collections.abc import Sequence
from dataclasses import asdict, replace

import numpy as np
from numpy.typing import ArrayLike

from satheory.checks.chart import Chart, Curve, measured_curve
from satheory.checks.check import Check, Ladder
from satheory.checks.comparison import decide_equality, with_error
from satheory.checks.decision import undecided
from satheory.checks.errors import combination_error, z_support
from satheory.checks.inputs import as_errors, as_evidence, as_ladder, entry_name, matching
from satheory.checks.verdict import Verdict
from satheory.core.arrays import Array, Mask, as_positive

_ROUNDING = 1e-9
_LONGEST_WINDOW = 12
_SETTLED = 0.25  # of the limit: a ladder with further to go is not yet asymptotic
_STEEPENING = 1.1


def check_limit(
    stepsizes: ArrayLike,
    values: ArrayLike,
    limit: ArrayLike,
    *,
    standard_errors: ArrayLike | None = None,
    approach: float = 0.5,
    limit_error: ArrayLike = 0.0,
    resolution: float = 0.1,
    scale: float | None = None,
    labels: Sequence[str] | None = None,
    evidence: str | None = None,
    name: str = "value",
    variable: str = "α",
) -> Check:
    """Check that value = limit + O(α^approach) as α → 0.

    The ladder is extrapolated to zero along a line in α^approach. Its distance from a parabola
    through the same rungs counts as systematic error, and the result is judged as `check_equal`
    judges. Only a ladder that has nearly stopped moving can refute.

    Parameters
    ----------
    stepsizes, values, standard_errors
        As in `check_rate`, with three stepsizes or more. Vectors are checked entry by entry.
    limit, limit_error : array_like
        The prediction, and its standard error if it was simulated.
    approach : float
        The order of the leading correction.
    resolution, scale : float
        A difference of ``resolution * scale`` must be ruled out. The scale is by default the
        limit's largest magnitude, or the values' if the limit is zero.
    labels : sequence of str, optional
        Names of the entries, such as a model's ``labels``.

    Examples
    --------
    >>> alpha = 0.2 / 2 ** np.arange(6)
    >>> check_limit(alpha, 1.5 / (1 - alpha), 1.5, approach=1).verdict
    'supported'
    >>> check_limit(alpha, 1.5 / (1 - alpha), 1.6, approach=1).verdict
    'refuted'
    """
    x, given, descending = as_ladder(stepsizes, values, "stepsizes")
    if len(x) < 3:
        raise ValueError(f"a limit needs at least 3 stepsizes, not {len(x)}")
    target = matching(limit, given[0], "limit").ravel()
    target_error = as_errors(limit_error, given[0], "limit_error").ravel()
    errors = as_errors(standard_errors, given)[descending].reshape(len(x), -1)
    x, rows = x[descending], given[descending].reshape(len(x), -1)
    power = as_positive(approach, "approach")
    size = np.abs(target).max() or np.abs(rows).max()
    size = size if scale is None else as_positive(scale, "scale")

    windows = range(3, min(len(x), _LONGEST_WINDOW) + 1)
    fits = [_extrapolate(x[-count:] ** power, rows[-count:], errors[-count:]) for count in windows]
    # A wide window must reach as far as the narrow ones say, or its top rungs mislead it.
    for index, (value, error, bend, _) in enumerate(fits):
        for other, other_error, other_bend, _ in fits[:index]:
            apart = np.abs(value - other) - other_bend - z_support() * np.hypot(error, other_error)
            np.maximum(bend, apart, out=bend)
    value, error, bend, bend_error = min(
        fits, key=lambda fit: np.max(z_support() * fit[1] + np.hypot(*fit[2:]))
    )
    decision, worst = decide_equality(
        value - target,
        np.hypot(error, target_error),
        bend + _ROUNDING * size,
        as_positive(resolution, "resolution") * size,
    )
    if decision.verdict == Verdict.REFUTED:
        gap, to_go = np.abs(value - target), np.abs(value - rows[-1])
        beyond_noise = gap > bend + z_support() * (np.hypot(error, target_error) + bend_error)
        settled = (gap > bend + to_go) & (to_go < _SETTLED * np.maximum(size, np.abs(value)))
        settled &= ~_accelerates(x[-3:] ** power, rows[-3:], errors[-3:] + _ROUNDING * size)
        if not beyond_noise.any():
            decision = undecided("noise may hide a bend that explains the gap", more_samples=4)
        elif not (beyond_noise & settled).any():
            decision = undecided("the values are still moving at the ladder's end", deeper=True)
    elif decision.smaller_stepsizes and z_support() * error.max() > bend.max():
        decision = replace(decision, smaller_stepsizes=False, more_samples=4)

    found, reach = float(value[worst]), float(z_support() * error[worst] + bend[worst])
    which = entry_name(labels, worst, len(target), f"entry {worst}")
    ladder = Ladder(variable, x, rows[:, worst], errors[:, worst] if errors.any() else None)
    curves = [
        measured_curve("measured", x**power, ladder.values, ladder.standard_errors),
        Curve("predicted limit", [0, x[0] ** power], [target[worst]] * 2, style="dashed"),
        Curve(
            "extrapolated", [0], [found], low=[found - reach], high=[found + reach], style="points"
        ),
    ]
    return Check(
        name=name,
        kind="limit",
        prediction=f"→ {with_error(target[worst], target_error[worst])}",
        measurement=f"→ {found:.5g}, in [{found - reach:.5g}, {found + reach:.5g}]{which}",
        evidence=as_evidence(evidence, errors),
        estimate=found,
        interval=(found - reach, found + reach),
        ladder=ladder,
        chart=Chart(curves, x_label=variable + f"^{power:g}" * (power != 1), y_label=name + which),
        **asdict(decision),
    )


def _accelerates(x: Array, rows: Array, errors: Array) -> Mask:
    """Whether each column's last step is steeper than the one before, as far from a limit."""
    steps = np.abs(np.diff(x))[:, None]
    before, last = np.abs(np.diff(rows, axis=0)) / steps
    noise = np.hypot(errors[:-1], errors[1:]) / steps
    return last - _STEEPENING * before > z_support() * np.hypot(*noise)


def _extrapolate(x: Array, rows: Array, errors: Array) -> tuple[Array, ...]:
    """Each column's value at x = 0 and a bound on the bend's effect, each with its error."""
    spread = errors.max(axis=1)
    weights = 1 / (spread + np.median(spread)) if spread.all() else np.ones(len(x))
    line, parabola = (
        np.linalg.pinv(np.vander(x / x[0], terms) * weights[:, None])[-1] * weights
        for terms in (2, 3)
    )
    error = np.array([combination_error(line, column) for column in errors.T])
    bend_error = np.array([combination_error(parabola - line, column) for column in errors.T])
    bend = 1.5 * np.abs((parabola - line) @ rows)
    return line @ rows, error, bend, bend_error
