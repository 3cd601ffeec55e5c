"""Cached-DFL: Wang, Xiong, Cao, Li and Liu, arXiv 2408.14001."""

from typing import Any, Literal, NamedTuple

import numpy as np
from pydantic import Field

from devsim.backends.population import Population
from devsim.contacts.network import Block
from devsim.core.arrays import Array, Floats, Indices, Integers, Times, kernel
from devsim.core.time import HOUR, Duration, Interval
from devsim.learning.minibatches import Steps
from devsim.protocols.protocol import Protocol

ORIGIN, STAMP, COPY = range(3)


class _Caches(NamedTuple):
    """Devices that carry the same version of a model share one copy of it."""

    entries: Integers
    """Devices x capacity x (origin, stamp, copy), freshest first. Unused ones are -1."""
    latest: Integers
    """The copy of each device's present model, or -1."""
    holders: Integers
    """How many entries, and devices' `latest`, name each copy."""


class Cached(Protocol):
    """Devices carry the freshest models of others, first- or second-hand, and pass them on.

    A contact only updates the caches. After the `learning.clock.steps` local steps of a tick, a
    device takes the mean of its model and its cache, weighted by numbers of samples. A device with
    no data never changes.
    """

    kind: Literal["cached"] = "cached"
    capacity: int = Field(3, ge=1, le=1000)
    """The models in a cache. Every exchange is charged for full caches."""
    max_age: Interval = Duration(2 * HOUR)
    """A model that left its own device longer ago than this is no longer used."""

    runs_on_gpu = True

    @property
    def extra_rows(self) -> int:
        return self.capacity + 1

    def exchange_bytes(self, population: Population) -> int:
        return 2 * self.extra_rows * population.model_bytes

    def attach(self, population: Population) -> None:
        self._caches(population)

    def _caches(self, population: Population) -> tuple[_Caches, Any]:
        """Return the books, and the copies of models, which lie where the store does."""
        state, layout, name = (
            population.state,
            population.models.task.layout,
            f"protocol/cache{self.capacity}",
        )
        shape = population.size * self.extra_rows, layout.size
        caches = _Caches(
            state.get_or_create(
                f"{name}/entries", lambda: np.full((population.size, self.capacity, 3), -1)
            ),
            state.get_or_create(f"{name}/latest", lambda: np.full(population.size, -1)),
            state.zeros(f"{name}/holders", shape[0]),
        )
        return caches, population.models.get_or_create(
            f"{name}/copies", lambda: np.zeros(shape, layout.dtype)
        )

    def merge(self, population: Population, contacts: Block) -> None:
        (caches, copies), models = self._caches(population), population.models
        uncopied = caches.latest < 0
        _trade(caches, contacts.time, contacts.first, contacts.second)
        devices = np.flatnonzero(uncopied & (caches.latest >= 0))
        if models.gpu:
            copies[models.put(caches.latest[devices])] = models.weights[models.put(devices)]
        else:
            _copy(copies, caches.latest, models.weights, devices)

    def on_impulse(self, population: Population, device: int) -> None:
        self._outdate_copies(population, np.array([device]))

    def _outdate_copies(self, population: Population, devices: Array) -> None:
        """Make devices whose models change send a new copy at their next contact."""
        caches, _ = self._caches(population)
        outdated = caches.latest[devices]
        caches.holders[outdated[outdated >= 0]] -= 1
        caches.latest[devices] = -1

    def train(self, population: Population, steps: Steps) -> Array:
        (caches, _), models = self._caches(population), population.models
        self._outdate_copies(population, np.unique(steps.device))
        each = models.task.settings.clock.steps
        oldest, tick = steps.time - int(self.max_age), steps.turns() // each
        # Once a device's whole cache is too old, the rest of its steps can go in one batch.
        absorbs = caches.entries[steps.device, 0, STAMP] >= np.maximum(oldest, 0)
        finite = np.empty(len(steps), np.bool_)
        for turn in range(tick[absorbs].max(initial=-1) + 1):
            due = np.flatnonzero(absorbs & (tick == turn))
            finite[due] = models.train(steps[due])
            self._absorb(population, steps.device[due[::each]], oldest[due[::each]])
        finite[~absorbs] = models.train(steps[~absorbs])
        return finite

    def _absorb(self, population: Population, devices: Indices, oldest: Times) -> None:
        """Take a running mean over each device's cache, an entry at a time."""
        (caches, copies), models = self._caches(population), population.models
        which, pulls = _running_means(caches, models.task.holdings.size, devices, oldest)
        if not models.gpu:
            return population.threads.run(
                lambda part: _approach(
                    models.weights, copies, devices[part], which[part], pulls[part]
                ),
                population.threads.shares(len(devices)),
            )
        own, pulls = models.put(devices), pulls.astype(models.task.layout.dtype)
        rows = models.tensor[own]
        for copy, pull in zip(models.put(which.T), models.put(pulls.T[..., None]), strict=True):
            rows.lerp_(copies[copy], pull)
        models.tensor[own] = rows
        return None


@kernel
def _trade(caches: _Caches, time: Times, first: Indices, second: Indices) -> None:
    entries, latest, holders = caches
    capacity = entries.shape[1]
    offers = np.empty((2 * capacity + 2, 3), np.int64)
    for k in range(len(time)):
        pair = (first[k], second[k])
        for side, device in enumerate(pair):
            if latest[device] < 0:
                latest[device] = free = holders.argmin()
                holders[free] = 1
            offers[side, ORIGIN], offers[side, STAMP] = device, time[k]
            offers[side, COPY] = latest[device]
            for slot in range(capacity):
                for field in range(3):
                    offers[2 + side * capacity + slot, field] = entries[device, slot, field]
        for device in pair:
            _keep_freshest(entries[device], device, offers, holders)


@kernel
def _keep_freshest(cache: Integers, device: int, offers: Integers, holders: Integers) -> None:
    """Refill a cache with one entry for each other origin. Ties go to the lower origin."""
    open_ = (offers[:, ORIGIN] >= 0) & (offers[:, ORIGIN] != device)
    for entry in cache:
        best = -1
        for k in range(len(offers)):
            rank = (offers[k, STAMP], -offers[k, ORIGIN])
            if open_[k] and (best < 0 or rank > (offers[best, STAMP], -offers[best, ORIGIN])):
                best = k
        if best < 0:
            return
        if entry[COPY] >= 0:
            holders[entry[COPY]] -= 1
        holders[offers[best, COPY]] += 1
        for field in range(3):
            entry[field] = offers[best, field]
        open_ &= offers[:, ORIGIN] != entry[ORIGIN]


@kernel
def _copy(copies: Floats, latest: Integers, rows: Floats, devices: Integers) -> None:
    for device in devices:
        copy, row = copies[latest[device]], rows[device]
        for column in range(len(row)):
            copy[column] = row[column]


@kernel
def _running_means(
    caches: _Caches, sizes: Integers, devices: Indices, oldest: Times
) -> tuple[Integers, Floats]:
    """Return the copy in each entry of each device's cache, and the pull toward it."""
    shape = len(devices), caches.entries.shape[1]
    which, pulls = np.zeros(shape, np.int64), np.zeros(shape)
    for k, device in enumerate(devices):
        total = sizes[device]
        for slot, entry in enumerate(caches.entries[device]):
            if entry[ORIGIN] >= 0 and entry[STAMP] >= oldest[k]:
                total += sizes[entry[ORIGIN]]
                which[k, slot], pulls[k, slot] = entry[COPY], sizes[entry[ORIGIN]] / total
    return which, pulls


@kernel
def _approach(
    rows: Floats, copies: Floats, devices: Indices, which: Integers, pulls: Floats
) -> None:
    for k, device in enumerate(devices):
        for slot in np.flatnonzero(pulls[k]):
            row, other, pull = rows[device], copies[which[k, slot]], rows.dtype.type(pulls[k, slot])
            for column in range(len(row)):
                row[column] += pull * (other[column] - row[column])
