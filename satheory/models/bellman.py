"""The optimal action values of an MDP, with the rounding error that ties are judged against."""

import numpy as np
from scipy import sparse

from satheory.core.arrays import Array, Indices, Sparse
from satheory.core.linalg import Solver

_ROUNDINGS = 8 * np.finfo(float).eps
_MOST_SWEEPS = 300


def optimal_values(
    backup: Sparse, reward: Array, reward_size: Array, first_pair: Indices
) -> tuple[Array, Array]:
    """Solve q = r + B max q by policy iteration.

    Returns q* and, for each pair, a bound on its rounding error. The bound is componentwise, so
    states of tiny value keep their gaps beside states of large value. ``reward_size`` is E|r|.
    """
    starts, sizes = first_pair[:-1], np.diff(first_pair)

    def greedy(q: Array) -> Indices:
        is_best = q == np.repeat(np.maximum.reduceat(q, starts), sizes)
        return np.minimum.reduceat(np.where(is_best, np.arange(len(q)), len(q)), starts)

    # Cheap sweeps carry rewards across the state space, which policy iteration does slowly.
    q = reward
    for _ in range(min(len(starts), _MOST_SWEEPS)):
        q = reward + backup @ np.maximum.reduceat(q, starts)
    policy = greedy(q)
    while True:
        chosen = backup[policy]
        solver = Solver(sparse.eye_array(len(starts)) - chosen)
        value = solver.solve(reward[policy])
        value += solver.solve(reward[policy] + chosen @ value - value)
        q = reward + backup @ value
        local = _ROUNDINGS * (reward_size + backup @ np.abs(value))
        error = local + backup @ np.abs(solver.solve(local[policy] + np.abs(q[policy] - value)))
        best = greedy(q)
        # Switching only on a gain beyond rounding keeps the iteration from cycling on ties.
        gains = q[best] - q[policy] > error[best] + error[policy]
        if not gains.any():
            return q, error
        policy = np.where(gains, best, policy)


def optimality_gaps(q: Array, error: Array, first_pair: Indices) -> Array:
    """Return v* − q*, exactly zero wherever the difference is within rounding error."""
    starts, sizes = first_pair[:-1], np.diff(first_pair)
    gaps = np.repeat(np.maximum.reduceat(q, starts), sizes) - q
    best_error = np.repeat(np.maximum.reduceat(np.where(gaps == 0, error, 0), starts), sizes)
    return np.where(gaps <= error + best_error, 0.0, gaps)
