"""The work that has happened in simulated time, but whose arithmetic is still to be done."""

from collections import deque
from collections.abc import Callable, Iterator

import numpy as np

from devsim.backends.population import Population
from devsim.contacts.network import NO_CONTACTS, Block
from devsim.core.arrays import Indices, Integers, Times, kernel
from devsim.engine.links import LinkModel
from devsim.learning.minibatches import Steps


class WorkQueue:
    """Collects contacts and ticks, then runs them in batches that keep each device's order."""

    def __init__(
        self, population: Population, links: LinkModel | None, steps_per_tick: int
    ) -> None:
        self.blocks: deque[Block] = deque()
        """Contacts, the last block of which may reach into the future."""
        self.ticks: list[int] = []
        """Time, device and tick number, one after another."""
        self._population = population
        self._links = links
        self._steps_per_tick = steps_per_tick
        self._resets_optimizers = (
            population.has_models and population.models.task.settings.optimizer.reset_on_merge
        )
        self._count(NO_CONTACTS, NO_CONTACTS, 0)

    def run(self, now: int, progress: Callable[[float], None]) -> None:
        """Do all the work up to and including `now`, reporting the share of it that is done."""
        population, blocks, ticks = self._population, self._due_blocks(now), self._due_ticks()
        if not (ticks or self._links):
            for block in blocks:
                merges = block if population.protocol.uses_contacts else NO_CONTACTS
                self._merge(merges)
                self._count(block, merges, 0)
            return population.check_finite()
        contacts = Block.join(blocks)
        merges = contacts if population.protocol.uses_contacts else NO_CONTACTS
        if self._links:
            merges, ticks = self._links.admit(merges, ticks, now)
        steps, done = self._steps_of(ticks), 0
        for own_steps, own_merges in stages(steps, merges, population):
            self._train(own_steps)
            self._merge(own_merges)
            done += len(own_steps)
            progress(done / max(len(steps), 1))
        self._count(contacts, merges, len(steps))
        return population.check_finite()

    def _due_blocks(self, now: int) -> list[Block]:
        due = []
        while self.blocks and self.blocks[0].time[0] <= now:
            past, future = self.blocks.popleft().split(now)
            due.append(past)
            if future:
                self.blocks.appendleft(future)
        return due

    def _due_ticks(self) -> Steps:
        time, device, number = np.array(self.ticks, np.int64).reshape(-1, 3).T.copy()
        self.ticks.clear()
        return Steps(time, device.astype(np.int32), number)

    def _steps_of(self, ticks: Steps) -> Steps:
        each = self._steps_per_tick
        numbers = (ticks.number[:, None] * each + np.arange(each)).ravel()
        return Steps(ticks.time.repeat(each), ticks.device.repeat(each), numbers)

    def _train(self, steps: Steps) -> None:
        if steps:
            failed = steps[~self._population.protocol.train(self._population, steps)]
            if failed:
                earliest = failed.time.argmin()
                self._population.diverged(failed.time[earliest], failed.device[earliest])

    def _merge(self, merges: Block) -> None:
        population = self._population
        if merges:
            population.protocol.merge(population, merges)
            if self._resets_optimizers:
                population.models.reset_optimizers(np.union1d(merges.first, merges.second))

    def hold_round(self) -> None:
        population = self._population
        population.protocol.hold_round(population)
        if self._links:
            self._links.note_round()
        if self._resets_optimizers:
            population.models.reset_optimizers(np.flatnonzero(population.online))

    def _count(self, contacts: Block, merges: Block, steps: int) -> None:
        population = self._population
        population.counter("contacts")[0] += len(contacts)
        if population.has_models:
            population.counter("train_steps")[0] += steps
            if population.models.task.settings.accept:
                population.counter("accepted_steps")[0] = population.models.accepted.sum()
            if not self._links:
                population.counter("bytes")[0] += len(merges) * population.protocol.exchange_bytes(
                    population
                )


def stages(steps: Steps, merges: Block, population: Population) -> Iterator[tuple[Steps, Block]]:
    """Yield steps, sorted by device, in which devices are independent, and the merges that follow.

    Levels with no merge between them form one stage, so a device's row stays in cache for all
    the steps that it takes overnight.
    """
    step_levels, merge_levels = levels(
        steps.time, steps.device, merges.time, merges.first, merges.second,
        population.size, population.protocol.takes_whole_instants,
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
    devices: int,
    whole_instants: bool,
) -> tuple[Integers, Integers]:
    """A step is one level above its device. A merge lifts its devices to the higher of theirs."""
    level = np.zeros(devices, np.int64)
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
        for k in range(start, stop):
            highest = max(highest, level[first[k]], level[second[k]])
        for k in range(start, stop):
            merge_levels[k] = level[first[k]] = level[second[k]] = highest
        start = stop
    return step_levels, merge_levels
