"""What every benchmark shares: a stopwatch, peak memory and a table."""

import os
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


def process(*arguments: object) -> Process:
    """Run Python with `arguments` in a fresh process, and measure the whole of it (Linux)."""
    start = time.perf_counter()
    command = [sys.executable, *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as child:
        output = child.stdout.read()
        _, status, usage = os.wait4(child.pid, 0)
    if status:
        raise SystemExit(f"{' '.join(command)} failed")
    return Process(time.perf_counter() - start, usage.ru_maxrss * 1024 / 1e6, output)


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print a Markdown table, each row as soon as it is measured."""
    print(f"| {' | '.join(header)} |\n|{'---|' * len(header)}", flush=True)
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)
