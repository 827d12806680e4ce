"""Timing and reporting that every benchmark shares."""

import time
from collections.abc import Callable, Sequence


def best_seconds(job: Callable[[], object], repeats: int = 3) -> float:
    """Return the shortest wall time of ``job``, after one run that warms every cache."""
    job()
    times = []
    for _ in range(repeats):
        started = time.perf_counter()
        job()
        times.append(time.perf_counter() - started)
    return min(times)


def print_table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    """Print a Markdown table, with floats to three digits."""
    for row in (header, ["---"] * len(header), *rows):
        cells = (f"{float(f'{v:.3g}'):g}" if isinstance(v, float) else str(v) for v in row)
        print(f"| {' | '.join(cells)} |", flush=True)
    print()
