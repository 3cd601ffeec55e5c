"""Numbers that describe a trace, and its core."""

from typing import Any

import numpy as np

from devsim.contacts.sorting import sorted_with_order
from devsim.contacts.trace import Trace
from devsim.core.arrays import Array, Indices, Integers, kernel
from devsim.core.time import SECOND


def core_devices(trace: Trace) -> Array:
    """Mark the largest strongly connected component of "i reaches j before 3/4 of the window".

    A contact lets each of its devices reach the other, and every path is made of contacts, so this
    is the largest component of the links that are active in that time. No path need be followed.
    """
    early = trace.contacts.split((3 * trace.end - 1) // 4)[0]
    labels = _components(trace.size, early.first, early.second)
    kept: Array = labels == np.bincount(labels).argmax()
    return kept


def component_sizes(trace: Trace) -> Integers:
    sizes = np.bincount(_components(trace.size, trace.contacts.first, trace.contacts.second))
    return sizes[sizes > 0]


@kernel
def _components(size: int, first: Indices, second: Indices) -> Integers:
    """Return the lowest device of each device's component. Union-find needs no sparse matrix."""
    root = np.arange(size)
    for k in range(len(first)):
        a, b = root[first[k]], root[second[k]]
        while root[a] != a or root[b] != b:
            root[a], root[b] = root[root[a]], root[root[b]]
            a, b = root[a], root[b]
        root[max(a, b)] = min(a, b)
    for device in range(size):
        root[device] = root[root[device]]
    return root


def link_gaps(trace: Trace) -> Array:
    """Return the seconds between successive contacts of each link."""
    pairs, order = sorted_with_order(trace.pairs())
    gaps: Array = np.diff(trace.contacts.time[order])[np.diff(pairs) == 0] / SECOND
    return gaps


def burstiness(gaps: Array) -> float | None:
    """Return (sd - mean) / (sd + mean): -1 if regular, 0 if Poisson (Goh and Barabási, 2008)."""
    if len(gaps) < 2 or not gaps.any():
        return None
    return float((gaps.std() - gaps.mean()) / (gaps.std() + gaps.mean()))


def summary(trace: Trace) -> dict[str, Any]:
    """Return what `devsim trace info` prints. Times are in seconds."""
    degree = trace.degrees()
    sizes = component_sizes(trace)
    return {
        "nodes": trace.size,
        "links": int(degree.sum()) // 2,
        "events": len(trace.contacts),
        "span": trace.end / SECOND,
        "resolution": trace.resolution and trace.resolution / SECOND,
        "burstiness": burstiness(link_gaps(trace)),
        "degree": {
            "min": int(degree.min()),
            "median": float(np.median(degree)),
            "mean": float(degree.mean()),
            "max": int(degree.max()),
            "sd": float(degree.std()),
        },
        "components": len(sizes),
        "largest_component": int(sizes.max()),
        "attributes": {name: len(set(of) - {""}) for name, of in trace.attributes.items()},
    }
