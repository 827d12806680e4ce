"""`analyze` with V on large MDPs, against SciPy's Lyapunov solve alone.

Run: python benchmarks/lyapunov.py [--small]
"""

import sys
import time

import numpy as np
import scipy.linalg

import satheory as sa

from harness import best_seconds, print_table, sparse_mdp


def compare(states, actions):
    mdp = sparse_mdp(states, actions).mdp

    def from_scratch():
        return sa.analyze(sa.QLearning(mdp)).covariance

    ours, model = best_seconds(from_scratch), sa.QLearning(mdp)
    drift, forcing = model.drift, -model.noise_covariance
    started = time.perf_counter()
    expected = scipy.linalg.solve_continuous_lyapunov(drift, forcing)
    peer = time.perf_counter() - started
    gap = np.abs(from_scratch() - expected).max() / np.abs(expected).max()
    return states, actions, ours, peer, peer / ours, gap


if __name__ == "__main__":
    sizes = [(60, 3)] if "--small" in sys.argv else [(60, 3), (900, 2), (300, 6)]
    header = ["states", "actions", "satheory (s)", "SciPy (s)", "ratio", "relative difference"]
    print_table(header, [compare(*size) for size in sizes])
