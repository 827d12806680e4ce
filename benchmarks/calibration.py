"""Error rates of the checks on synthetic ladders whose truth is known.

Run: python benchmarks/calibration.py [TRIALS_IN_EACH_CELL]
"""

import itertools
import sys
from collections import Counter, defaultdict

import numpy as np

from satheory.claims import check_at_most, check_decay, check_equal, check_limit, check_rate

from harness import print_table

STEPSIZES = 0.2 / 2 ** np.arange(7)
TIMES = np.arange(12.0) / 2
BENDS = list(itertools.product((0.5, 1), (-1, -0.5, 0, 0.5, 1)))
NOISES = (0, 1e-4, 1e-3, 0.01, 0.03, 0.1)
CORRELATIONS = (0, 0.6, 0.95)
REPLICAS = 32


def measure(truth, noise, correlation, rng):
    """Average replicas whose noise is correlated along the ladder, as on shared data."""
    lags = np.abs(np.subtract.outer(*[np.arange(len(truth))] * 2))
    shocks = rng.standard_normal((REPLICAS, *truth.T.shape))
    shocks = (shocks @ np.linalg.cholesky(float(correlation) ** lags).T).T
    replicates = truth[..., None] * (1 + noise * np.sqrt(REPLICAS) * shocks)
    errors = replicates.std(axis=-1, ddof=1) / np.sqrt(REPLICAS)
    return replicates.mean(axis=-1), errors if noise else None


def trials(q, b, noise, correlation, rng):
    """Yield (check, whether its claim is true, verdict) for one draw of each kind of data."""

    def measured(truth):
        return measure(truth, noise, correlation, rng)

    order = rng.choice([0.25, 0.5, 1, 2])
    bend = 1 + b * STEPSIZES**q
    ladder = STEPSIZES**order * bend
    logarithmic = STEPSIZES**order * np.log(1 / STEPSIZES)
    for name, truth, options in [
        ("rate", ladder, {}),
        ("rate, sharp", ladder, {"sharp": True}),
        ("rate, norm of 20 entries", np.outer(ladder, rng.standard_normal(20)), {}),
        ("rate, up to log", logarithmic if rng.random() < 0.5 else ladder, {"up_to_log": True}),
    ]:
        values, errors = measured(truth)
        for shift in (0, 0.25, -0.25) if "sharp" in options else (0, 0.25):
            check = check_rate(STEPSIZES, values, order + shift, standard_errors=errors, **options)
            yield name, not shift, check.verdict

    # A false claim is off by exactly the check's resolution, the hardest case that it must reject.
    values, errors = measured(np.exp(-TIMES) + 0.9 * b * np.exp(-(1 + 2 * q) * TIMES))
    for rate in (1, 4 / 3):
        yield "decay", rate == 1, check_decay(TIMES, values, rate, standard_errors=errors).verdict
    values, errors = measured(bend)
    for factor in (1, 1 / 0.9):
        limit = check_limit(STEPSIZES, values, factor, standard_errors=errors)
        yield "limit", factor == 1, limit.verdict
        equality = check_equal(values, factor * bend, standard_errors=errors)
        yield "equality", factor == 1, equality.verdict
    for factor in (1.1, 0.9):
        bound = check_at_most(values, factor * bend, standard_errors=errors)
        yield "inequality", factor > 1, bound.verdict


def calibrate(repeats, rng):
    """Count the verdicts by (check, truth), then by (q, b, noise)."""
    counts = defaultdict(lambda: defaultdict(Counter))
    for (q, b), noise, correlation in itertools.product(BENDS, NOISES, CORRELATIONS):
        for _ in range(repeats):
            for name, is_true, verdict in trials(q, b, noise, correlation, rng):
                counts[name, is_true][q, b, noise][verdict] += 1
    return counts


def percent(cells, verdict, noises=NOISES):
    """The share of a verdict over all cells, then in the cells where it is least and greatest."""
    chosen = [counter for (_, _, noise), counter in cells.items() if noise in noises]
    shares = [100 * counter[verdict] / counter.total() for counter in chosen]
    return np.mean(shares), min(shares), max(shares)


def main():
    repeats = int(sys.argv[1]) if len(sys.argv) > 1 else 10
    counts = calibrate(repeats, np.random.default_rng(0))
    rows = []
    for name in dict.fromkeys(name for name, _ in counts):
        true, false = counts[name, True], counts[name, False]
        wrong = percent(true, "refuted"), percent(false, "supported")
        right = percent(true, "supported", NOISES[:4]), percent(false, "refuted", NOISES[:4])
        rows.append(
            [name]
            + [f"{mean:.2f}% ({worst:.1f}%)" for mean, _, worst in wrong]
            + [f"{mean:.1f}% ({worst:.0f}%)" for mean, worst, _ in right]
        )
    print(f"{repeats * len(CORRELATIONS)} ladders in each cell; the worst cell is in brackets.\n")
    header = "true refuted", "false supported", "true supported, ≤ 1%", "false refuted, ≤ 1%"
    print_table(["check", *header], rows)


if __name__ == "__main__":
    main()
