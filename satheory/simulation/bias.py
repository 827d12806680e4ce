"""The steady-state bias E θ − θ*, by simulation with control variates."""

from __future__ import annotations

import time
from concurrent.futures import Executor
from typing import Any

import numpy as np

from satheory.core.arrays import Seed, as_count, as_positive
from satheory.core.errors import OutOfReachError
from satheory.models.base import Model
from satheory.simulation.bias_estimate import BiasEstimate
from satheory.simulation.bias_study import REPLICAS, BiasStudy, duration
from satheory.simulation.simulate import MOST_STEPS

_MOST_GROWTH = 16


def estimate_bias(
    model: Model,
    stepsizes: Any,
    *,
    tolerance: float,
    rng: Seed = None,
    weights: Any = None,
    time_limit: float = 600,
    executor: Executor | None = None,
) -> BiasEstimate:
    """Estimate E θ − θ* in the steady state, until every standard error is within ``tolerance``.

    Parameters
    ----------
    weights
        ``[row, stepsize]``: estimate these combinations of the stepsizes instead, on shared data.
    time_limit
        In seconds. A tolerance that would take longer is refused early, with its estimated cost.

    Examples
    --------
    >>> from satheory import example
    >>> bias = estimate_bias(example("skewed-scalar"), [0.1], tolerance=1e-5, rng=0)
    >>> bias.value.round(4)
    array([[0.0391]])
    """
    tolerance, time_limit = (
        as_positive(tolerance, "tolerance"),
        as_positive(time_limit, "time_limit"),
    )
    study = BiasStudy(model, stepsizes, weights, rng, executor, time_limit)
    length = study.shortest_stage
    while True:
        started = time.perf_counter()
        study.extend(length)
        seconds = time.perf_counter() - started
        estimate = study.estimate()
        if estimate.standard_error.max() <= tolerance:
            return estimate
        missing = study.length_for(tolerance) - study.length
        needed = seconds * missing / (study.burn_in + length)
        # A brief stage is timed too roughly to refuse anything but the hopeless.
        if needed > time_limit * (1 if seconds > 0.25 else 30):
            raise OutOfReachError(
                f"a tolerance of {tolerance:g} is out of reach: it needs about "
                f"{missing * REPLICAS:.1e} steps, or {duration(needed)}, against a time_limit of "
                f"{duration(time_limit)}. The standard error so far is "
                f"{estimate.standard_error.max():.2g}"
            )
        length = int(np.clip(missing, study.shortest_stage, _MOST_GROWTH * study.length))


def measure_bias(
    model: Model,
    stepsizes: Any,
    *,
    steps: int,
    rng: Seed = None,
    weights: Any = None,
    executor: Executor | None = None,
) -> BiasEstimate:
    """`estimate_bias` at a fixed cost: averages over ``steps`` in all, shared among the replicas.

    The burn-in comes on top, and no replica averages over fewer steps than its burn-in.
    """
    steps = as_count(steps, "steps", maximum=MOST_STEPS)
    study = BiasStudy(model, stepsizes, weights, rng, executor, np.inf)
    study.extend(max(steps // REPLICAS, study.shortest_stage))
    return study.estimate()
