"""A uniform draw among the simple graphs with given degrees."""

import math

import numpy as np

from devsim.contacts.graphs.pairs import other_pairs, pair_count
from devsim.contacts.graphs.static import ordered
from devsim.core.arrays import Array, Indices, kernel
from devsim.core.streams import uniform

FEWEST_ATTEMPTS = 500
LOWEST_ACCEPTANCE = 0.02
"""Bounds the work on a graph, such as a star, that admits few swaps or none."""


def rewired(
    nodes: int, first: Indices, second: Indices, random: np.random.Generator
) -> tuple[Indices, Indices]:
    """Return the links after a chain of double-edge swaps, which keeps every degree.

    Rejected swaps count as steps, or graphs that admit many swaps would be favoured (Fosdick et
    al., SIAM Review 60, 2018). The chain runs until each link can expect `log(links) + 2` moves,
    by when hardly one is left untouched.
    """
    links = len(first)
    if 2 * links > pair_count(nodes):
        return other_pairs(nodes, *rewired(nodes, *other_pairs(nodes, first, second), random))
    if links < 2:
        return first, second
    starts, peer, mate = _stubs(nodes, first, second)
    trial = max(links, FEWEST_ATTEMPTS)
    accepted = _swap(starts, peer, mate, trial, int(random.integers(2**63)))
    moves = links * (math.log(links) + 2) / 2
    attempts = int(moves / max(accepted / trial, LOWEST_ACCEPTANCE))
    _swap(starts, peer, mate, attempts, int(random.integers(2**63)))
    once = mate > np.arange(len(mate))
    return ordered(peer[once], peer[mate[once]])


@kernel
def _stubs(nodes: int, first: Indices, second: Indices) -> tuple[Array, Indices, Indices]:
    """Lay out half-links by device: where each device's start, their peer, and their other half."""
    starts = np.zeros(nodes + 1, np.int64)
    starts[1:] = np.cumsum(np.bincount(np.concatenate((first, second)), minlength=nodes))
    free = starts.copy()
    peer, mate = np.empty(2 * len(first), np.int32), np.empty(2 * len(first), np.int32)
    for k in range(len(first)):
        a, b = first[k], second[k]
        peer[free[a]], peer[free[b]] = b, a
        mate[free[a]], mate[free[b]] = free[b], free[a]
        free[a] += 1
        free[b] += 1
    return starts, peer, mate


@kernel
def _swap(starts: Array, peer: Indices, mate: Indices, attempts: int, key: int) -> int:
    """Try to turn links a-b and c-d into a-d and c-b, many times. Return how often it worked."""

    def linked(one: int, other: int) -> bool:
        if starts[one + 1] - starts[one] > starts[other + 1] - starts[other]:
            one, other = other, one
        found = False
        for stub in range(np.uint64(starts[one]), np.uint64(starts[one + 1])):
            found |= peer[stub] == other
        return found

    accepted = 0
    for attempt in range(attempts):
        at_a = int(uniform(key, 2 * attempt) * len(peer))
        at_c = int(uniform(key, 2 * attempt + 1) * len(peer))
        at_b, at_d = mate[at_a], mate[at_c]
        a, b, c, d = peer[at_b], peer[at_a], peer[at_d], peer[at_c]
        if a == d or c == b or linked(a, d) or linked(c, b):
            continue
        peer[at_a], peer[at_b], peer[at_c], peer[at_d] = d, c, b, a
        mate[at_a], mate[at_b], mate[at_c], mate[at_d] = at_d, at_c, at_b, at_a
        accepted += 1
    return accepted
