"""Q-learning models with ties of known kinds."""

import numpy as np

import satheory as sa


def all_tied(seed, states=4, actions=2, discount=0.9, *, spread=1.0, scale=1.0, uneven=False):
    """Random transitions, and rewards chosen so that every action is optimal."""
    rng = np.random.default_rng(seed)
    P = rng.dirichlet(np.full(states, spread), (states, actions))
    value = 3 * scale * rng.random(states)
    behavior = rng.dirichlet(np.full(actions, 4.0), states) if uneven else None
    return sa.QLearning(sa.MDP(P, value[:, None] - discount * P @ value, discount), behavior)


def from_rows(rows, behavior=None, discount=0.8):
    """Rows are (state, action, next state, probability, reward, terminal)."""
    *columns, terminal = zip(*rows, strict=True)
    return sa.QLearning(sa.MDP.from_outcomes(*columns, discount, terminal=terminal), behavior)


def coin(state, target, terminal=False):
    """The state's only action earns 0 or 2 and leads to ``target``."""
    return [(state, 0, target, 0.5, reward, terminal) for reward in (0.0, 2.0)]


def duplicates(first=0.5, *, bootstrapped=True):
    """Two deterministic copies of one action, ahead of a noisy state."""
    copies = [(0, action, 1, 1.0, 1.0, False) for action in (0, 1)]
    return from_rows([*copies, *coin(1, 0, not bootstrapped)], [[first, 1 - first], [1, 0]])


def fork():
    """Two deterministic actions that lead to different noisy states of equal value."""
    ways = [(0, action, 1 + action, 1.0, 1.0, False) for action in (0, 1)]
    return from_rows([*ways, *coin(1, 0), *coin(2, 0)])


def noiseless_tie():
    """The tied actions end the episode, so the noise before them never reaches them."""
    exits = [(1, action, 0, 1.0, 1.0, True) for action in (0, 1)]
    rows = [(0, 0, 0, 0.5, 0.0, False), (0, 0, 1, 0.5, 2.0, False), *exits]
    return from_rows(rows, [[1, 0], [0.7, 0.3]])
