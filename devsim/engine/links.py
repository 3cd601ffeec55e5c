"""The link model: which contacts become merges, and which ticks become steps.

None of it depends on weights, so it runs over a whole slice of events before the arithmetic.
At one instant: contacts prolong their pair's exchange, exchanges end, contacts start new ones,
and clocks tick. A device is offline from the instant at which it leaves.
"""

import math
from typing import NamedTuple

import numpy as np

from devsim.backends.population import ONLINE, Population
from devsim.contacts.network import Block, Network
from devsim.core.arrays import Array, Floats, Indices, Integers, Times, kernel
from devsim.core.errors import InputError
from devsim.core.streams import subkey, uniform
from devsim.core.time import LONGEST, NEVER, SECOND
from devsim.engine.conditions import Conditions, Energy
from devsim.learning.minibatches import Steps
from devsim.protocols.pairs import contact_key

COUNTS = (
    "exchanges_started",
    "exchanges_finished",
    "exchanges_failed",
    "contacts_refused",
    "bytes",
)
STARTED, FINISHED, FAILED, REFUSED, BYTES = range(len(COUNTS))


class _Rules(NamedTuple):
    exchange_bytes: float
    latency: int
    exchange_time: int
    loss: float
    loss_key: int
    cooldown: int
    train_after_merge: bool
    per_byte: float
    per_tick: float
    budget: float
    mean_online: float
    mean_offline: float
    churn_key: int


class _Devices(NamedTuple):
    peer: Integers
    """Whom each device is exchanging with, or -1. The next three describe that exchange."""
    began: Times
    finish: Times
    parting: Times
    has_merged: Array
    spent: Floats
    spell: Integers
    """How often each has left or returned. An even number means online."""
    spell_end: Times
    away: Array
    """Whether an intervention keeps each offline."""


class _Slice(NamedTuple):
    """What one pass writes."""

    counts: Floats
    merges: Integers
    """Rows of (time, first, second), the first `merged[0]` of which are filled."""
    merged: Integers
    pairs: Integers
    """The sorted codes of the pairs that may be cooling down, and when each is ready again."""
    ready: Times


class LinkModel:
    """Stands between what could happen and the plan of what does."""

    @staticmethod
    def is_needed(conditions: Conditions, population: Population, away: Array) -> bool:
        """Once there has been one, it stays: exchanges may be under way, and counts go on."""
        return not conditions.is_ideal or bool(away.any()) or "gate/peer" in population.state

    def __init__(
        self, conditions: Conditions, population: Population, steps_per_tick: int, away: Array
    ) -> None:
        self._population = population
        self._rules = _rules(conditions, population, steps_per_tick)
        self._contact_duration = contact_duration(conditions, population.network)
        self._counts_energy = conditions.energy is not None
        state, size = population.state, population.size
        self._devices = _Devices(
            state.get_or_create("gate/peer", lambda: np.full(size, -1)),
            state.zeros("gate/began", size),
            state.zeros("gate/finish", size),
            state.zeros("gate/parting", size),
            state.zeros("gate/has_merged", size, np.bool_),
            state.zeros("gate/spent", size, np.float64),
            *self._spells(conditions),
            away,
        )
        peer, parting = self._devices.peer, self._devices.parting
        parting[(peer >= 0) & (away | away[peer])] = population.now
        state.zeros("gate/cooling", (2, 0))
        if population.now < 0 and population.protocol.round_interval:
            self.note_round()  # Training begins with the server's first model.
        self._counts_online = bool(conditions.churn or away.any()) or population.counts_online
        self._record(np.zeros(len(COUNTS)))

    def note_round(self) -> None:
        self._devices.has_merged[self._population.online] = True

    def _spells(self, conditions: Conditions) -> tuple[Times, Times]:
        population = self._population
        if conditions.churn is None:
            return np.zeros(population.size, np.int64), np.full(population.size, NEVER)
        spells = population.state.get_or_create(
            "gate/spells", lambda: _first_spells(self._rules, population.size, population.now + 1)
        )
        return spells[0], spells[1]

    def admit(self, contacts: Block, ticks: Steps, now: int) -> tuple[Block, Steps]:
        """Take all the events since the last call, up to `now`. Return the merges and steps."""
        population, rules = self._population, self._rules
        pairs, ready = self._cooling(contacts)
        merges = np.empty((len(contacts) + population.size, 3), np.int64)
        out = _Slice(np.zeros(len(COUNTS)), merges, np.zeros(1, np.int64), pairs, ready)
        parting = (
            contacts.time + self._contact_duration if contacts.until is None else contacts.until
        )
        taken = _admit(
            rules, self._devices, out, contacts.time, contacts.first, contacts.second, parting,
            ticks.time, ticks.device, now,
        )  # fmt: skip
        population.state.arrays["gate/cooling"] = np.stack([pairs[ready > now], ready[ready > now]])
        self._record(out.counts)
        merges = merges[: out.merged[0]]
        time, first, second = merges[np.argsort(merges[:, 0], kind="stable")].T
        return Block(time.copy(), first.astype(np.int32), second.astype(np.int32)), ticks[taken]

    def _cooling(self, contacts: Block) -> tuple[Times, Times]:
        size, peer = self._population.size, self._devices.peer
        cooling, until = self._population.state.arrays["gate/cooling"]
        if not self._rules.cooldown:
            return cooling[:0].copy(), until[:0].copy()
        under_way = (np.arange(size) * size + peer)[peer >= 0]
        meeting = contacts.first.astype(np.int64) * size + contacts.second
        pairs = np.unique(np.concatenate([cooling, under_way, meeting]))
        ready = np.zeros(len(pairs), np.int64)
        ready[pairs.searchsorted(cooling)] = until
        return pairs, ready

    def _record(self, counts: Floats) -> None:
        population = self._population
        for name, count in zip(COUNTS, counts, strict=True):
            if name != "bytes" or population.has_models:
                population.counter(name)[0] += count
        if self._counts_energy:
            population.counter("energy")[0] = self._devices.spent.sum()
        population.online[:] = (self._devices.spell % 2 == 0) & ~self._devices.away
        if self._counts_online:
            population.counter(ONLINE)[0] = np.count_nonzero(population.online)


def contact_duration(conditions: Conditions, network: Network) -> int:
    """Return how long an instantaneous contact lasts, or refuse if that matters and is unknown."""
    links = conditions.links
    known = network.resolution if links.contact_duration is None else links.contact_duration
    if known is None and links.takes_time and has_instants(network):
        raise InputError(
            "These contacts have no duration, and their times show no period at which they were "
            "sampled, so whether an exchange finishes cannot be told. Set links.contact_duration "
            "to how long a contact lasts, such as 20s."
        )
    return int(known or 0)


def has_instants(network: Network) -> bool:
    """Whether there are contacts, and they have no recorded ends."""
    first_block = next(network.blocks(), None)
    return bool(first_block and first_block.until is None)


def _rules(conditions: Conditions, population: Population, steps_per_tick: int) -> _Rules:
    links, churn, energy = conditions.links, conditions.churn, conditions.energy or Energy()
    size = population.protocol.exchange_bytes(population)
    sending = math.ceil(8 * size * SECOND / links.bandwidth) if links.bandwidth else 0
    return _Rules(
        exchange_bytes=float(size),
        latency=int(links.latency),
        exchange_time=min(links.latency + sending, LONGEST + 1),
        loss=links.loss,
        loss_key=population.streams.key("loss"),
        cooldown=int(conditions.policy.cooldown),
        train_after_merge=conditions.policy.train_after_merge and population.protocol.merges,
        per_byte=energy.per_byte,
        per_tick=energy.per_step * steps_per_tick,
        budget=(energy.budget or math.inf) * (1 + 1e-12),  # So that 3 x 0.1 fits in 0.3.
        mean_online=float(churn.online if churn else 0),
        mean_offline=float(churn.offline if churn else 0),
        churn_key=population.streams.key("churn"),
    )


@kernel
def _spell_length(rules: _Rules, device: int, spell: int) -> int:
    mean = rules.mean_offline if spell % 2 else rules.mean_online
    length = -mean * math.log(uniform(subkey(rules.churn_key, device), spell + 1))
    return max(int(min(length, LONGEST + 1e6)), 1)


@kernel
def _first_spells(rules: _Rules, size: int, start: int) -> Times:
    """Start stationary: a device is offline with the chance that it is at any later time."""
    spells = np.empty((2, size), np.int64)
    offline = rules.mean_offline / (rules.mean_offline + rules.mean_online)
    for device in range(size):
        spells[0, device] = uniform(subkey(rules.churn_key, device), 0) < offline
        spells[1, device] = start + _spell_length(rules, device, spells[0, device])
    return spells


@kernel
def _end_exchange(rules: _Rules, devices: _Devices, out: _Slice, device: int, now: int) -> None:
    """End the device's exchange, if it has finished or been cut short by `now`."""
    first, second = min(device, devices.peer[device]), max(device, devices.peer[device])
    began, finish = devices.began[first], devices.finish[first]
    end = min(finish, devices.parting[first], devices.spell_end[first], devices.spell_end[second])
    if end > now:
        return
    sent = rules.exchange_bytes
    if end < finish:
        sending = end - began - rules.latency
        sent = np.floor(sent * sending / (finish - began - rules.latency)) if sending > 0 else 0.0
    out.counts[BYTES] += sent
    lost = uniform(contact_key(rules.loss_key, began, first, second), 0) < rules.loss
    succeeded = end == finish and not lost
    for end_device in (first, second):
        devices.peer[end_device] = -1
        devices.spent[end_device] += sent * rules.per_byte
        devices.has_merged[end_device] |= succeeded
    out.counts[FINISHED if succeeded else FAILED] += 1
    if succeeded:
        row = out.merged[0]
        out.merges[row, 0], out.merges[row, 1], out.merges[row, 2] = end, first, second
        out.merged[0] += 1
        if rules.cooldown:
            pair = np.searchsorted(out.pairs, first * len(devices.peer) + second)
            out.ready[pair] = end + rules.cooldown


@kernel
def _is_free(rules: _Rules, devices: _Devices, out: _Slice, device: int, now: int) -> bool:
    """Bring a device up to `now`, and return whether it is online and idle."""
    if devices.peer[device] >= 0:
        _end_exchange(rules, devices, out, device, now)
    while devices.spell_end[device] <= now:
        devices.spell[device] += 1
        devices.spell_end[device] += _spell_length(rules, device, devices.spell[device])
    is_online = devices.spell[device] % 2 == 0 and not devices.away[device]
    return bool(is_online and devices.peer[device] < 0)


@kernel
def _meet(
    rules: _Rules, devices: _Devices, out: _Slice, now: int, first: int, second: int, parting: int
) -> None:
    free = _is_free(rules, devices, out, first, now) & _is_free(rules, devices, out, second, now)
    if devices.peer[first] == second:
        return
    spent = max(devices.spent[first], devices.spent[second])
    pair = first * len(devices.peer) + second
    cooling = rules.cooldown and out.ready[np.searchsorted(out.pairs, pair)] > now
    if not free or cooling or spent + rules.exchange_bytes * rules.per_byte > rules.budget:
        out.counts[REFUSED] += 1
        return
    out.counts[STARTED] += 1
    devices.peer[first], devices.peer[second] = second, first
    devices.began[first], devices.finish[first] = now, now + rules.exchange_time
    devices.parting[first] = parting
    _end_exchange(rules, devices, out, first, now)


@kernel
def _tick(rules: _Rules, devices: _Devices, out: _Slice, now: int, device: int) -> bool:
    if not _is_free(rules, devices, out, device, now):
        return False
    if rules.train_after_merge and not devices.has_merged[device]:
        return False
    if devices.spent[device] + rules.per_tick > rules.budget:
        return False
    devices.spent[device] += rules.per_tick
    devices.has_merged[device] = False
    return True


@kernel
def _admit(
    rules: _Rules,
    devices: _Devices,
    out: _Slice,
    time: Times,
    first: Indices,
    second: Indices,
    parting: Times,
    tick_time: Times,
    tick_device: Indices,
    now: int,
) -> Array:
    taken = np.empty(len(tick_time), np.bool_)
    start = tick = 0
    while start < len(time) or tick < len(taken):
        if start == len(time) or (tick < len(taken) and tick_time[tick] < time[start]):
            taken[tick] = _tick(rules, devices, out, tick_time[tick], np.int64(tick_device[tick]))  # type: ignore[arg-type]
            tick += 1
            continue
        stop = start
        while stop < len(time) and time[stop] == time[start]:
            if (
                devices.peer[first[stop]] == second[stop]
                and devices.parting[first[stop]] >= time[stop]
            ):
                devices.parting[first[stop]] = max(devices.parting[first[stop]], parting[stop])
            stop += 1
        for k in range(start, stop):
            _meet(rules, devices, out, time[k], np.int64(first[k]), np.int64(second[k]), parting[k])  # type: ignore[arg-type]
        start = stop
    for device in range(len(devices.peer)):
        _is_free(rules, devices, out, device, now)
    return taken
