"""Null models that move whole timelines. Timeline k goes to the k-th pair that they return."""

from collections.abc import Callable

import numpy as np

from devsim.contacts.graphs.pairs import pair_count, pairs_at
from devsim.contacts.graphs.rewiring import rewired
from devsim.core.arrays import Indices

Pairs = tuple[Indices, Indices]


def topology(nodes: int, first: Indices, second: Indices, random: np.random.Generator) -> Pairs:
    """Conserve the static graph, and draw which link has which timeline."""
    order = random.permutation(len(first))
    return first[order], second[order]


def degree(nodes: int, first: Indices, second: Indices, random: np.random.Generator) -> Pairs:
    """Conserve each device's number of neighbours, and draw the graph."""
    return topology(nodes, *rewired(nodes, first, second, random), random)


def link(nodes: int, first: Indices, second: Indices, random: np.random.Generator) -> Pairs:
    """Conserve the number of links, and draw the graph."""
    return pairs_at(random.choice(pair_count(nodes), len(first), replace=False))


LINK_SHUFFLES: dict[str, Callable[[int, Indices, Indices, np.random.Generator], Pairs]] = {
    shuffle.__name__: shuffle for shuffle in (topology, degree, link)
}
