"""Steps that move one (state, action) pair."""

from typing import Any

import numpy as np

from satheory.simulation.kernels.dense import move
from satheory.simulation.kernels.lanes import inlined, maximum, multiply_add

OUTCOME = np.dtype(
    [("reward", "f8"), ("bootstrap", "f8"), ("pair", "u4"), ("first", "u4"), ("last", "u8")]
)
"""One record, so that a step touches one cache line. The next state owns pairs first to last."""


@inlined
def read_outcome(records: Any, datum: Any) -> Any:
    """Return the fields of the drawn `OUTCOME`, from its memory viewed as floats and as words."""
    floats, words = records[0], records[1]
    e = np.int64(datum[0])
    pair, first, last = words[8 * e + 4], words[8 * e + 5], words[8 * e + 6]
    return floats[4 * e], floats[4 * e + 1], np.int64(pair), np.int64(first), np.int64(last)


def q_learning_step(lanes: int, *, actions: int, ragged: bool) -> Any:
    """q(s, a) ← q(s, a) + α(r + ρ max q(s′, ·) − q(s, a))."""

    @inlined
    def step(
        theta: Any, total: Any, scratch: Any, alpha: Any, weight: float, datum: Any, tables: Any
    ) -> None:
        reward, bootstrap, pair, first, last = read_outcome(tables, datum)
        best = theta[first]
        for a in range(1, actions):
            best = maximum(best, theta[min(first + a, last) if ragged else first + a])
        error = multiply_add(bootstrap, best, reward) - theta[pair]
        move(theta, total, pair, alpha[0], weight, error)

    return step


def policy_step(lanes: int, *, actions: int) -> Any:
    """The same update, with a weighted mean of the next state's values in place of the max."""

    @inlined
    def step(
        theta: Any, total: Any, scratch: Any, alpha: Any, weight: float, datum: Any, tables: Any
    ) -> None:
        reward, bootstrap, pair, first, last = read_outcome(tables, datum)
        mean = tables[2][first] * theta[first]
        for a in range(1, actions):
            share = tables[2][first + a] if first + a <= last else 0.0
            mean = multiply_add(share, theta[min(first + a, last)], mean)
        error = multiply_add(bootstrap, mean, reward) - theta[pair]
        move(theta, total, pair, alpha[0], weight, error)

    return step
