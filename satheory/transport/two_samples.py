"""W₂ between two recursions that share no data, without a sampling floor."""

from typing import Any

import numpy as np

from satheory.core.arrays import Array, require_shape
from satheory.transport.bounds import _PROJECTIONS, _as_draws, _root


def marginal_distance(x: Any, y: Any) -> tuple[Array, Array]:
    """W₂²(X, Y) ≥ Σ_i W₂²(v_i·X, v_i·Y) over Y's leading principal axes, with equality on a line.

    Each term is the mean product of the quantile gaps of two different replicas, to which
    sampling noise adds nothing on average.

    Parameters
    ----------
    x, y : array_like
        Draws ``[stepsize, replica, draw, coordinate]``; they need not be paired.

    Examples
    --------
    >>> x, y = np.random.default_rng(0).standard_normal((2, 1, 32, 1000, 1))
    >>> marginal_distance(x + 0.5, y)[0].round(1)
    array([0.5])
    """
    first, second = _as_draws(x, "x"), _as_draws(y, "y")
    require_shape(second, first.shape, "y", "as many draws as x has")
    rungs, replicas, each, dimension = first.shape
    spread = np.atleast_2d(np.cov(second.reshape(-1, dimension), rowvar=False))
    axes = np.linalg.eigh(spread)[1][:, -_PROJECTIONS:]
    gaps = np.sort(first @ axes, axis=2) - np.sort(second @ axes, axis=2)
    gaps = gaps.reshape(rungs, replicas, -1)
    products = gaps @ gaps.swapaxes(1, 2) / each * (1 - np.eye(replicas))
    by_replica = products.sum(axis=2) / (replicas - 1)
    # The jackknife's error for a mean over pairs.
    error = 2 * by_replica.std(axis=1) * np.sqrt(replicas - 1) / (replicas - 2)
    return _root(by_replica.mean(axis=1), error)
