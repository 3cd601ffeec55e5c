"""The work that has happened in simulated time, but whose arithmetic is still to be done."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np

from devsim.backends.accelerators import Accelerator
from devsim.backends.runner import Runner
from devsim.contacts.network import Block
from devsim.core.arrays import Array, Indices, Integers, Times, kernel
from devsim.learning.minibatches import Steps

if TYPE_CHECKING:
    from devsim.backends.hooks import HookRunner


class WorkQueue:
    """Collects steps and merges, then runs them in batches that keep each device's order."""

    def __init__(self, runner: Runner) -> None:
        self._runner, self._population = runner, runner.population
        self._steps: list[int] = []
        """Time, device and number, one after another."""
        self._merges: list[int] = []
        """The time at which each began, and its first and second device."""

    def step(self, device: int, time: int, number: int) -> None:
        self._steps += time, device, number

    def begin_step(self, device: int, time: int, number: int) -> None:
        """Only `central` is accelerated while steps take time, and it takes each at its end."""

    end_step = step

    def drop_step(self, device: int) -> None:
        """Nothing of it was queued."""

    def open(self, first: int, second: int, time: int) -> int | None:
        """Return the bytes of an exchange that begins, or None if a device declines it."""
        assert isinstance(self._runner, Accelerator)
        return self._runner.exchange_bytes

    def finish(self, first: int, second: int, began: int, time: int, succeeded: bool) -> None:
        if succeeded:  # Neither model has changed since it began, which is when hooks would draw.
            self._merges += began, first, second

    def run(self, contacts: Sequence[Block], progress: Callable[[float], None]) -> int:
        """Do the work so far, with an exchange at each of `contacts`. Return the bytes of those."""
        time, device, number = _columns(self._steps)
        steps, runner = Steps(time, device.astype(np.int32), number), self._runner
        queued = _columns(self._merges)
        time, first, second = queued[:, np.argsort(queued[0], kind="stable")]
        finished = [Block(time, first.astype(np.int32), second.astype(np.int32))] * bool(len(time))
        if not steps:
            return sum(map(runner.merge, contacts or finished))
        sent = done = 0
        for own_steps, merges in stages(steps, Block.join(contacts or finished), runner):
            if own_steps:
                runner.train(own_steps)
            sent += runner.merge(merges) if merges else 0
            progress((done := done + len(own_steps)) / len(steps))
        self._population.counter("train_steps")[0] += len(steps)
        return sent


def _columns(triples: list[int]) -> Integers:
    columns = np.array(triples, np.int64).reshape(-1, 3).T.copy()
    triples.clear()
    return columns


class ImmediateWork(WorkQueue):
    """Hooks over limited links decide what happens next, so their work cannot wait."""

    def __init__(self, runner: HookRunner) -> None:
        super().__init__(runner)
        self._hooks = runner

    def step(self, device: int, time: int, number: int) -> None:
        self._hooks.steps.take(device, time, number)
        self._population.counter("train_steps")[0] += 1

    def begin_step(self, device: int, time: int, number: int) -> None:
        self._hooks.steps.begin(device, time, number)

    def end_step(self, device: int, time: int, number: int) -> None:
        self._hooks.steps.end(device, time, number)
        self._population.counter("train_steps")[0] += 1

    def drop_step(self, device: int) -> None:
        self._hooks.steps.drop(device)

    def open(self, first: int, second: int, time: int) -> int | None:
        return self._hooks.open(first, second, time)

    def finish(self, first: int, second: int, began: int, time: int, succeeded: bool) -> None:
        self._hooks.finish(first, second, began, time, succeeded)


def stages(steps: Steps, merges: Block, runner: Runner) -> Iterator[tuple[Steps, Block]]:
    """Yield steps, sorted by device, in which devices are independent, and the merges that follow.

    Levels with no merge between them form one stage, so a device's row stays in cache for all
    the steps that it takes overnight.
    """
    step_levels, merge_levels = levels(
        steps.time, steps.device, merges.time, merges.first, merges.second,
        runner.reads_all, runner.population.protocol.acts_on_many,
    )  # fmt: skip
    ends, merge_stage = np.unique(merge_levels, return_inverse=True)
    step_stage = ends.searchsorted(step_levels)
    step_order = np.lexsort((steps.device, step_stage))
    merge_order = np.argsort(merge_stage, kind="stable")
    edges = np.arange(len(ends) + 2)
    step_edges = step_stage[step_order].searchsorted(edges).tolist()
    merge_edges = merge_stage[merge_order].searchsorted(edges).tolist()
    steps, merges = steps[step_order], merges[merge_order]
    for k in range(len(ends) + 1):
        yield steps[step_edges[k] : step_edges[k + 1]], merges[merge_edges[k] : merge_edges[k + 1]]


@kernel
def levels(
    step_time: Times,
    step_device: Indices,
    time: Times,
    first: Indices,
    second: Indices,
    reads_all: Array,
    whole_instants: bool,
) -> tuple[Integers, Integers]:
    """A step is one level above its device. A merge lifts its devices to the higher of theirs."""
    level = np.zeros(len(reads_all), np.int64)
    step_levels, merge_levels = np.empty(len(step_time), np.int64), np.empty(len(time), np.int64)
    start = step = 0
    while start < len(time) or step < len(step_time):
        if start == len(time) or (step < len(step_time) and step_time[step] < time[start]):
            level[step_device[step]] += 1
            step_levels[step] = level[step_device[step]]
            step += 1
            continue
        stop, highest = start + 1, 0
        while whole_instants and stop < len(time) and time[stop] == time[start]:
            stop += 1
        if reads_all[first[start]] or reads_all[second[start]]:
            level[:] = level.max()
        for k in range(start, stop):
            highest = max(highest, level[first[k]], level[second[k]])
        for k in range(start, stop):
            merge_levels[k] = level[first[k]] = level[second[k]] = highest
        start = stop
    return step_levels, merge_levels
