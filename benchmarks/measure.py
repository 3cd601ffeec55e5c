"""What every benchmark shares: a stopwatch, peak memory and a table."""

import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple


def seconds(work: Callable[[], object], repeats: int = 1) -> float:
    """Return the shortest wall time of `work`. Warm it up first, or give repeats."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


class Process(NamedTuple):
    seconds: float
    peak_megabytes: float
    output: str


_LAUNCHER = """
import resource, subprocess, sys
subprocess.run([sys.executable, *sys.argv[1:]], check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""
"""A process inherits its parent's peak memory, so a small one stands between."""


def process(*arguments: object) -> Process:
    """Run Python with `arguments` in a fresh process, and measure the whole of it (Linux)."""
    start = time.perf_counter()
    command = [sys.executable, "-S", "-c", _LAUNCHER, *map(str, arguments)]
    output, _, peak = subprocess.check_output(command, text=True).strip().rpartition("\n")
    return Process(time.perf_counter() - start, int(peak) * 1024 / 1e6, output)


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print a Markdown table, each row as soon as it is measured."""
    print(f"| {' | '.join(header)} |\n|{'---|' * len(header)}", flush=True)
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)
