"""Time to c_Q on tied MDPs: `limit_law` against Euler's scheme on the compiled engine.

The peer extrapolates two coupled steps to zero; steps twice as long would leave an error of 0.6%.
It runs briefly, and its time is scaled to the same standard error, or to 0.25% if that is larger.
The last column holds the two to each other.
"""

import argparse
import time

import numpy as np

import satheory as sa

from harness import print_table

REPLICAS = 16


def all_tied(states: int, actions: int, discount: float) -> sa.QLearning:
    """Random transitions and behaviour, with rewards that make every action optimal."""
    rng = np.random.default_rng(states)
    P = rng.dirichlet(np.full(states, 3 / states), (states, actions))
    values, behavior = rng.random(states), rng.dirichlet(np.full(actions, 8.0), states)
    return sa.QLearning(sa.MDP(P, values[:, None] - discount * P @ values, discount), behavior)


def compare(model: sa.QLearning, relaxations: int) -> list[object]:
    started = time.perf_counter()
    law = sa.limit_law(model, rng=0)
    ours, i = time.perf_counter() - started, int(np.argmax(law.mean))

    tangent, steps = model.tangent(), np.array([0.125, 0.25]) / model.visitation.max()
    relaxation = int(1 / model.decay_rate(steps[0]))
    sa.simulate(tangent, steps, steps=2, replicas=REPLICAS)
    started = time.perf_counter()
    run = sa.simulate(
        tangent,
        steps,
        steps=(7 + relaxations) * relaxation,
        burn_in=7 * relaxation,
        replicas=REPLICAS,
        rng=0,
    )
    each = (time.perf_counter() - started) / (7 + relaxations)
    estimates = [2, -1] / np.sqrt(steps) @ run.average[..., i]
    error = estimates.std(ddof=1) / np.sqrt(REPLICAS)
    target = max(law.standard_error[i], 0.0025 * law.mean[i])
    peer = each * (7 + relaxations * (error / target) ** 2)
    apart = (law.mean[i] - estimates.mean()) / law.mean[i]
    agreement = f"{apart:+.2%} ± {np.hypot(error, law.standard_error[i]) / law.mean[i]:.2%}"
    relative = f"{law.standard_error[i] / law.mean[i]:.2%}"
    return [model.dimension, model.mdp.discount, relative, ours, peer, peer / ours, agreement]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true")
    cases = [(4, 2, 0.9, 4000), (25, 2, 0.9, 400), (250, 2, 0.9, 10), (100, 5, 0.99, 4)]
    sa.limit_law(all_tied(3, 2, 0.5))
    rows = [
        compare(all_tied(*case[:3]), case[3])
        for case in cases[: 2 if parser.parse_args().quick else None]
    ]
    header = ["Pairs", "Discount", "Standard error", "limit_law, s", "Euler, s", "Ratio"]
    print_table([*header, "Difference"], rows)
