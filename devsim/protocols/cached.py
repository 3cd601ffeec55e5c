"""Cached-DFL: Wang, Xiong, Cao, Li and Liu, arXiv 2408.14001."""

from typing import Literal, NamedTuple

import numpy as np
from pydantic import Field

from devsim.contacts.network import Block
from devsim.core.arrays import Array, Floats, Indices, Times, kernel
from devsim.core.time import HOUR, Duration, Interval
from devsim.learning.minibatches import Steps
from devsim.protocols.fleet import Fleet
from devsim.protocols.protocol import Protocol

ORIGIN, STAMP, COPY = range(3)


class _Caches(NamedTuple):
    """Devices that carry the same version of a model share one copy of it."""

    entries: Times
    """Devices x capacity x (origin, stamp, copy), freshest first. Unused ones are -1."""
    latest: Times
    """The copy of each device's present model, or -1."""
    copies: Floats
    holders: Times


class Cached(Protocol):
    """Devices carry the freshest models of others, first- or second-hand, and pass them on.

    A contact only updates the caches. After each training step a device takes the mean of its
    model and its cache, weighted by numbers of samples. A device with no data never changes.
    """

    kind: Literal["cached"] = "cached"
    capacity: int = Field(3, ge=1, le=1000)
    """The models in a cache. Every exchange is charged for full caches."""
    max_age: Interval = Duration(2 * HOUR)
    """A model that left its own device longer ago than this is no longer used."""

    @property
    def extra_rows(self) -> int:
        return self.capacity + 1

    def exchange_bytes(self, fleet: Fleet) -> int:
        return 2 * self.extra_rows * fleet.model_bytes

    def attach(self, fleet: Fleet) -> None:
        self._caches(fleet)

    def _caches(self, fleet: Fleet) -> _Caches:
        state, rows, name = fleet.state, fleet.bank.weights, f"protocol/cache{self.capacity}"
        count = fleet.size * self.extra_rows
        return _Caches(
            state.claim(f"{name}/entries", lambda: np.full((fleet.size, self.capacity, 3), -1)),
            state.claim(f"{name}/latest", lambda: np.full(fleet.size, -1)),
            state.zeros(f"{name}/copies", (count, rows.shape[1]), rows.dtype),
            state.zeros(f"{name}/holders", count),
        )

    def merge(self, fleet: Fleet, contacts: Block) -> None:
        _trade(
            self._caches(fleet), fleet.bank.weights, contacts.time, contacts.first, contacts.second
        )

    def train(self, fleet: Fleet, steps: Steps) -> Array:
        caches, bank = self._caches(fleet), fleet.bank
        devices = np.unique(steps.device)
        outdated = caches.latest[devices]
        caches.holders[outdated[outdated >= 0]] -= 1
        caches.latest[devices] = -1
        oldest, sizes = steps.time - int(self.max_age), bank.task.holdings.size
        turn = steps.turns()
        # Once a device's whole cache is too old, the rest of its steps can go in one batch.
        absorbs = caches.entries[steps.device, 0, STAMP] >= np.maximum(oldest, 0)
        finite = np.empty(len(steps), np.bool_)
        for step in range(turn[absorbs].max(initial=-1) + 1):
            due = np.flatnonzero(absorbs & (turn == step))
            finite[due] = bank.train(steps[due])
            fleet.threads.run(
                lambda part: _absorb(caches, bank.weights, sizes, steps.device[part], oldest[part]),
                [due[share] for share in fleet.threads.shares(len(due))],
            )
        finite[~absorbs] = bank.train(steps[~absorbs])
        return finite


@kernel
def _trade(caches: _Caches, rows: Floats, time: Times, first: Indices, second: Indices) -> None:
    entries, latest, copies, holders = caches
    capacity = entries.shape[1]
    offers = np.empty((2 * capacity + 2, 3), np.int64)
    for k in range(len(time)):
        pair = (first[k], second[k])
        for side, device in enumerate(pair):
            if latest[device] < 0:
                latest[device] = free = holders.argmin()
                holders[free] = 1
                for column in range(rows.shape[1]):
                    copies[free, column] = rows[device, column]
            offers[side, ORIGIN], offers[side, STAMP] = device, time[k]
            offers[side, COPY] = latest[device]
            for slot in range(capacity):
                for field in range(3):
                    offers[2 + side * capacity + slot, field] = entries[device, slot, field]
        for device in pair:
            _keep_freshest(entries[device], device, offers, holders)


@kernel
def _keep_freshest(cache: Times, device: int, offers: Times, holders: Times) -> None:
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
def _absorb(caches: _Caches, rows: Floats, sizes: Times, devices: Indices, oldest: Times) -> None:
    for k, device in enumerate(devices):
        row, total = rows[device], sizes[device]
        for entry in caches.entries[device]:
            if entry[ORIGIN] >= 0 and entry[STAMP] >= oldest[k]:
                total += sizes[entry[ORIGIN]]
                pull, other = (
                    row.dtype.type(sizes[entry[ORIGIN]] / total),
                    caches.copies[entry[COPY]],
                )
                for column in range(len(row)):
                    row[column] += pull * (other[column] - row[column])
