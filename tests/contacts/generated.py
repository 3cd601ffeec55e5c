"""Short ways to build generated networks and to look at their contacts."""

from collections import defaultdict

import numpy as np
from scipy import stats

from devsim.contacts.graphs import Graph
from devsim.contacts.network import Block, Source
from devsim.core.streams import Streams
from devsim.core.time import Duration

UNLIKELY = 1e-4
"""The p-value below which a seeded statistical test fails."""


def graph(kind, seed=0, **keys):
    return Graph.parse({"kind": kind, **keys}).build(Streams(seed))


def network(duration, streams=None, kind="synthetic", **keys):
    source = Source.parse({"kind": kind, **keys})
    return source.build(streams or Streams(0), Duration.parse(duration))


def ring(links):
    return {"kind": "ring", "nodes": links}


def contacts(network, start=0):
    return Block.join(list(network.blocks(start)))


def pairs(links):
    return list(zip(links.first.tolist(), links.second.tolist(), strict=True))


def rows(block):
    return list(zip(block.time.tolist(), pairs(block), strict=True))


def same(one, other):
    return all(
        np.array_equal(getattr(one, column), getattr(other, column))
        for column in ("time", "first", "second")
    )


def timelines(block):
    """Return the times of each pair."""
    lines = defaultdict(list)
    for time, pair in rows(block):
        lines[pair].append(time)
    return dict(lines)


def degrees(links, nodes):
    return np.bincount(np.r_[links.first, links.second], minlength=nodes)


def assert_alike(one, other):
    assert stats.ks_2samp(one, other, method="asymp").pvalue > UNLIKELY
