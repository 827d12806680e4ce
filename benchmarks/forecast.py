"""The error of `forecast_bias` on Q-learning, against `estimate_bias` and beside the term αc.

Run ``python benchmarks/forecast.py [MDPs of each family]``.
"""

import sys
import time

import numpy as np

import satheory as sa
from satheory.simulation.bias import measure_bias
from satheory.theory.closure import QLearningClosure

from harness import print_table

STEPSIZES = [0.05, 0.1, 0.2, 0.3]
SHAPES = [(5, 2), (5, 3), (8, 3), (8, 4), (12, 3), (10, 5), (16, 3), (25, 2)]
FIRST_SEED = 1000


def dense(rng, states, actions):
    P = rng.dirichlet(np.ones(states), (states, actions))
    return sa.QLearning(sa.MDP(P, rng.random((states, actions)), 0.9))


def branching(rng, states, actions):
    """Three successors for each pair, one of them along a ring, and random rewards."""
    state, action, _ = np.indices((states, actions, 3))
    target = rng.integers(states, size=state.shape)
    target[..., 0] = (state[..., 0] + 1) % states
    chance, reward = rng.dirichlet(np.ones(3), (states, actions)), rng.random(state.shape)
    columns = state, action, target, chance, reward
    return sa.QLearning(sa.MDP.from_outcomes(*(column.ravel() for column in columns), 0.9))


def relative(forecasts, truth):
    return np.linalg.norm(forecasts - truth, axis=-1) / np.linalg.norm(truth, axis=-1)


def measure(model, stepsizes=STEPSIZES):
    """Return ``[quantity, stepsize]``: three errors, the simulation's noise, and CPU seconds."""
    size = np.abs(measure_bias(model, stepsizes, steps=10**6, rng=0).value).max(axis=1).min()
    truth = sa.estimate_bias(model, stepsizes, tolerance=0.03 * size, rng=1)
    started = time.process_time()
    forecasts = [sa.forecast_bias(model, alpha) for alpha in stepsizes]
    seconds = (time.process_time() - started) / len(stepsizes)
    coarse = list(map(QLearningClosure(model, correlated=False).bias, stepsizes))
    theory = sa.analyze(model)
    leading = np.outer(np.power(stepsizes, theory.bias_order), theory.bias_coefficient)
    errors = relative(np.array([forecasts, coarse, leading]), truth.value)
    noise = relative(truth.value + truth.standard_error, truth.value)
    return np.vstack([errors, noise, np.full(len(stepsizes), seconds)])


def row(name, results):
    closure, coarse, leading, noise, seconds = np.hstack(results)
    shares = *np.quantile(closure, [0.5, 0.9, 1]), *map(np.median, (coarse, leading, noise))
    return [name, len(closure), *(f"{share:.1%}" for share in shares), float(seconds.max())]


def main(count):
    header = ["MDPs", "cases", "median", "90%", "worst", "uncorrelated", "leading term", "noise"]
    rows = []
    for family in dense, branching:
        rngs = map(np.random.default_rng, range(FIRST_SEED, FIRST_SEED + count))
        models = [family(rng, *SHAPES[k % len(SHAPES)]) for k, rng in enumerate(rngs)]
        rows.append(row(f"{family.__name__}, 10 to 50 pairs", list(map(measure, models))))
    for family in dense, branching:
        model = family(np.random.default_rng(FIRST_SEED), 100, 3)
        rows.append(row(f"{family.__name__}, 300 pairs", [measure(model)]))
    rows.append(row("tied-mdp", [measure(sa.example("tied-mdp"))]))
    for discount in 0.9, 0.99:
        lake = sa.load("gymnasium:FrozenLake-v1", discount=discount)
        rows.append(row(f"FrozenLake, discount {discount}", [measure(lake)]))
    print_table([*header, "most seconds"], rows)


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 24)
