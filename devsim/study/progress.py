"""A progress bar with the time left, on standard error."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from time import monotonic

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

LINE_EVERY = 30.0
"""Seconds between lines where there is no terminal, as in a batch job's log."""


@contextmanager
def progress(description: str, shown: bool = True) -> Iterator[Callable[..., None]]:
    """Yield `update(fraction)`, which may also be given a new description."""
    console = Console(stderr=True)
    live = console.is_terminal or console.is_jupyter
    bar = Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TaskProgressColumn(),
        TimeElapsedColumn(),
        TextColumn("{task.fields[left]}"),
        console=console,
        transient=True,
        redirect_stdout=False,
        refresh_per_second=4,
        disable=not (shown and live),
    )
    task = bar.add_task(description, total=1.0, left="")
    printed = monotonic()
    first: tuple[float, float] | None = None

    def update(fraction: float, text: str = description) -> None:
        nonlocal printed, first
        now = monotonic()
        # The pace is taken from the first sign of progress, since start-up says nothing about it.
        first = first or ((now, fraction) if fraction > 0 else None)
        left = _time_left(now - first[0], fraction - first[1], 1 - fraction) if first else ""
        bar.update(task, completed=fraction, description=text, left=left)
        if shown and not live and now - printed >= LINE_EVERY:
            printed = now
            print(f"{text}: {fraction:.0%} {left}", file=sys.stderr, flush=True)

    if bar.disable:
        yield update
    else:
        with bar:
            yield update


def _time_left(seconds: float, done: float, to_do: float) -> str:
    if seconds < 1 or done < 1e-6:
        return ""
    return f"about {timedelta(seconds=round(seconds * max(to_do, 0) / done))} left"
