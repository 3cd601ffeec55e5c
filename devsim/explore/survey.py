"""What the page draws of a network: when it is busy, and where its devices go."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from devsim.contacts.network import Network, StaticLinks
from devsim.core.arrays import Array, Floats, Times

PAIRS_A_FRAME = 400
SPRINGS_UP_TO = 499
"""Devices. NetworkX's spring layout takes their square in time."""
PIVOTS = 30


class Activity(NamedTuple):
    """The contacts that lead up to a frame."""

    contacts: int = 0
    pairs: Array = np.empty((0, 2), np.int32)
    """Some of the pairs that met."""


def activity(
    network: Network, times: Times, first: int, check_cancelled: Callable[[], None]
) -> list[Activity]:
    """Return the activity of the frames from `first` on, in one pass over the contacts."""
    frames = [Activity()] * len(times)
    for block in network.blocks(int(times[first - 1]) + 1 if first else 0):
        check_cancelled()
        edges = np.r_[0, block.time.searchsorted(times, "right")]
        for frame in np.flatnonzero(np.diff(edges)):
            own, earlier = block[edges[frame] : edges[frame + 1]], frames[frame]
            some = own[:: len(own) // PAIRS_A_FRAME + 1]
            pairs = np.unique(np.column_stack((some.first, some.second)), axis=0)
            frames[frame] = Activity(earlier.contacts + len(own), pairs)
    return frames[first:]


def positions(size: int, links: StaticLinks) -> Floats:
    """Return a point within the unit disc for each device, near to those that it meets most."""
    points = _by_distances(size, links)
    if size <= SPRINGS_UP_TO:
        points = _by_springs(points, links)
    points -= np.median(points, axis=0)
    # A few devices that hardly meet anyone would otherwise squeeze the rest into a corner.
    radius = np.linalg.norm(points, axis=1, keepdims=True) + 1e-12
    squeezed = np.tanh(radius / np.quantile(radius, 0.9))
    disc: Floats = points / radius * squeezed / squeezed.max()
    return disc


def _by_distances(size: int, links: StaticLinks) -> Floats:
    """Pivot MDS (Brandes and Pich, 2006), which takes time in proportion to the links."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import shortest_path

    random = np.random.default_rng(0)
    graph = coo_array((np.ones(len(links.first)), (links.first, links.second)), (size, size))
    pivots = random.choice(size, min(size, PIVOTS), replace=False)
    hops = shortest_path(graph.tocsr(), "D", directed=False, unweighted=True, indices=pivots).T
    squares = np.minimum(hops, hops[np.isfinite(hops)].max() + 1) ** 2
    centred = squares - squares.mean(0) - squares.mean(1, keepdims=True) + squares.mean()
    points = np.linalg.svd(centred, full_matrices=False)[0][:, :2] * size**0.5
    spread: Floats = points + random.normal(0, 0.02, points.shape)  # Twins would hide each other.
    return spread


def _by_springs(start: Floats, links: StaticLinks) -> Floats:
    import networkx as nx

    graph = nx.empty_graph(len(start))
    weights = np.sqrt(links.rate / links.rate.mean()) if len(links.rate) else links.rate
    graph.add_weighted_edges_from(zip(links.first, links.second, weights, strict=True))
    apart = 3 / len(start) ** 0.5
    placed = nx.spring_layout(graph, apart, dict(enumerate(start / 2)), iterations=100, seed=0)
    return np.array(list(placed.values()))
