"""The devices that would make up most of the others' models, if all that they sent were theirs."""

import math
from dataclasses import dataclass, field

import numpy as np

from devsim.contacts.network import Block, Network
from devsim.core.arrays import Array, Floats, Indices, Integers, kernel
from devsim.diffusion.averaging import Averaging

READINGS = 8
MOST_SOURCES = 2048
"""Of more devices, only those with the most neighbours are followed."""
MOST_VALUES = 2**25
"""Of the shares that are held at once."""
MOST_ROUNDS = 32
"""Of more devices than this, several are chosen at a time."""

NONE, ALL = -1, -2
"""The columns in which a device's share stays at 1, unless that is one."""


def widest(network: Network, among: Array, count: int) -> Integers:
    """Choose devices in turn, each the one that adds most influence to those before it.

    The widest on their own are often neighbours, which together reach little more than one does.
    """
    chosen, each_round = np.empty(0, np.int64), math.ceil(count / MOST_ROUNDS)
    while (left := min(count, among.sum()) - len(chosen)) > 0:
        free = np.setdiff1d(np.flatnonzero(among), chosen)
        order = np.argsort(-influences(network, free, chosen), kind="stable")
        chosen = np.append(chosen, free[order[: min(each_round, left)]])
    return chosen


def influences(network: Network, devices: Integers, allies: Integers) -> Floats:
    """Return what the metric `attacker_influence` would be if each attacked beside `allies`.

    That is under averaging, and a mean over evenly spaced times. It is 0 if it is not followed.
    """
    size, found = network.size, np.zeros(network.size)
    followed = devices[np.argsort(-network.degrees()[devices], kind="stable")[:MOST_SOURCES]]
    times = [network.end * part // READINGS for part in range(1, READINGS + 1)]
    for sources in np.array_split(followed, math.ceil(size * len(followed) / MOST_VALUES)):
        columns, shares = np.full(size, NONE), np.zeros((size, len(sources)), np.float32)
        columns[sources], columns[allies] = np.arange(len(sources)), ALL
        shares[sources, columns[sources]] = shares[allies] = 1
        for _ in _WithSources(columns=columns).forward(shares, network, times):
            found[sources] += shares.sum(0, np.float64) - 1 - len(allies)
    return found[devices] / READINGS / max(size - 1 - len(allies), 1)


@dataclass(frozen=True)
class _WithSources(Averaging):
    columns: Integers = field(kw_only=True)

    def apply(self, rows: Floats, contacts: Block) -> None:
        _average(rows, self.columns, contacts.first, contacts.second)


@kernel
def _average(rows: Floats, columns: Integers, first: Indices, second: Indices) -> None:
    half, negligible = rows.dtype.type(0.5), rows.dtype.type(1e-30)
    for k in range(len(first)):
        own, peer = rows[first[k]], rows[second[k]]
        for column in range(len(own)):
            mean = half * (own[column] + peer[column])
            own[column] = peer[column] = mean * (mean > negligible)  # Subnormal numbers are slow.
        for device in (first[k], second[k]):
            if columns[device] == ALL:
                rows[device] = 1
            elif columns[device] != NONE:
                rows[device, columns[device]] = 1
