"""Verify every claim on many seeds, and count the verdicts.

Run: python benchmarks/seed_sweep.py [--seeds 20] [--first 1000] [CLAIM ...]
"""

import argparse
import statistics
import time
from collections import Counter

from satheory.claims.registry import find_claims
from satheory.claims.runner import verify_isolated

from harness import print_table

VERDICTS = ("supported", "inconclusive", "refuted", "error")


def sweep(claim, seeds):
    """Return a claim's row of the table, and print each run that is not supported."""
    counts, seconds, spent = Counter(), [], []
    for seed in seeds:
        started = time.perf_counter()
        result = verify_isolated(claim, rng=seed)
        seconds.append(time.perf_counter() - started)
        spent.append(result.spent)
        counts[result.verdict] += 1
        if result.verdict != "supported":
            print(f"{claim.name}, seed {seed}: {result.verdict}. {result.reason}", flush=True)
    return [claim.name, *(counts[v] for v in VERDICTS), statistics.median(seconds), max(spent)]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("claims", nargs="*")
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--first", type=int, default=1000)
    options = parser.parse_args()
    seeds = range(options.first, options.first + options.seeds)
    rows = [sweep(claim, seeds) for claim in find_claims(options.claims)]
    _, *totals, seconds, spent = zip(*rows, strict=True)
    rows.append(["all", *map(sum, totals), sum(seconds), max(spent)])
    print_table(["claim", *VERDICTS, "median seconds", "most budget spent"], rows)


if __name__ == "__main__":
    main()
