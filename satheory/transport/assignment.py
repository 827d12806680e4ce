"""Exact optimal transport between two clouds of points, through POT."""

import warnings

import numpy as np

from satheory.core.arrays import Array

MOST_PAIRS = 20_000**2
_MOST_PIVOTS = 2**62
_OPTIMAL = 1


def between_clouds(x: Array, y: Array) -> float:
    """Return W₂² between the empirical laws of ``x[n, d]`` and ``y[m, d]``."""
    import ot

    if len(x) * len(y) > MOST_PAIRS:
        raise ValueError(
            f"exact transport between {len(x):,} and {len(y):,} points has more than "
            f"{MOST_PAIRS:,} pairs; use fewer points, or the bounds in satheory.claims"
        )
    # A shift or a rescaling of either cloud leaves the optimal plan as it is, and the solver's
    # tolerances are absolute.
    standard = [cloud - cloud.mean(axis=0) for cloud in (x, y)]
    standard = [cloud / (np.abs(cloud).max() or 1) for cloud in standard]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        plan, log = ot.emd([], [], ot.dist(*standard), numItermax=_MOST_PIVOTS, log=True)
    if log["result_code"] != _OPTIMAL:
        raise RuntimeError(f"POT did not reach the optimal plan: {log['warning']}")
    rows, columns = np.nonzero(plan)
    return float(plan[rows, columns] @ np.sum((x[rows] - y[columns]) ** 2, axis=1))
