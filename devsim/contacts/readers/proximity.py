"""Which devices come within range of each other in each bin of time."""

import numpy as np
import pyarrow as pa

from devsim.contacts.network import Block
from devsim.contacts.sorting import sorted_with_order
from devsim.contacts.trace import MOST_EVENTS, refuse_too_many
from devsim.core.arrays import Floats, Indices, Integers, Times, kernel

_SAMPLED_DEVICES = 2000
_REMEDY = "Use a smaller `radius`, a longer `bin` or a window, and check the coordinates' unit."


def close_pairs(time: Times, device: Indices, points: Floats, radius: float) -> Block:
    """Return a contact for each time and pair of devices with points at most `radius` apart.

    `points` has three columns, and a device may have several points at one time.
    """
    times, bins = _ranked(time)
    order = sorted_with_order(bins * (int(device.max()) + 1) + device)[1]
    sizes = np.bincount(bins)
    # The grid lies along the two widest axes. Projecting on them brings no points farther apart.
    axes = np.argsort(-points[:: len(points) // 10_000 + 1].std(axis=0))
    search = (np.cumsum(sizes), device[order], points.take(order, axis=0), axes, radius)
    del order, bins
    if (sizes.astype(float) ** 2).sum() / 2 > MOST_EVENTS:
        stride = len(time) // _SAMPLED_DEVICES + 1
        refuse_too_many(_search(*search, stride, MOST_EVENTS)[0].sum() * stride, _REMEDY)
    counts, pairs = _search(*search, 1, MOST_EVENTS)
    refuse_too_many(counts.sum(), _REMEDY)
    return Block(np.repeat(times, counts), pairs[:, 0], pairs[:, 1])


def _ranked(time: Times) -> tuple[Times, Times]:
    """Return what `np.unique` does with `return_inverse`, but by hashing: times repeat a lot."""
    encoded = pa.array(time).dictionary_encode()
    times, ranks = np.unique(np.asarray(encoded.dictionary), return_inverse=True)
    return times, ranks[np.asarray(encoded.indices)]


@kernel
def _slot(column: int, row: int, mask: int) -> int:
    return (column * 0x9E3779B1 + row) & mask


@kernel
def _search(
    stops: Integers,
    device: Indices,
    points: Floats,
    axes: Integers,
    radius: float,
    stride: int,
    most: int,
) -> tuple[Times, Indices]:
    """Return each bin's number of pairs, and the pairs of every `stride`th device of a bin.

    Devices go into a hashed grid from the last to the first, each after looking for those in it.
    """
    counts, pairs, found = np.zeros(len(stops), np.int64), np.empty((1024, 2), np.int32), 0
    met_in = np.full(device.max() + 1, -1)
    turn = 0
    for b in range(len(stops)):
        start = stops[b - 1] if b else 0
        size = stops[b] - start
        who, at = device[start : stops[b]], points[start : stops[b]]
        column = np.floor(at[:, axes[0]] / radius).astype(np.int64)
        row = np.floor(at[:, axes[1]] / radius).astype(np.int64)
        mask = (8 << int(np.log2(size))) - 1
        newest, older = np.full(mask + 1, -1, np.int32), np.empty(size, np.int32)
        high = size
        while high > 0 and found <= most:
            low = high - 1
            while low > 0 and who[low - 1] == who[low]:
                low -= 1
            turn += 1
            if found + size > len(pairs):
                pairs = np.concatenate((pairs, np.empty((found + size, 2), np.int32)))
            for k in range(low, high if turn % stride == 0 else low):
                for cell in range(9):
                    other = newest[_slot(column[k] + cell // 3 - 1, row[k] + cell % 3 - 1, mask)]
                    while other >= 0:
                        if met_in[who[other]] != turn and _within(at, k, other, radius):
                            met_in[who[other]] = turn
                            pairs[found, 0], pairs[found, 1] = who[k], who[other]
                            found += 1
                            counts[b] += 1
                        other = older[other]
            for k in range(low, high):
                slot = _slot(column[k], row[k], mask)
                older[k], newest[slot] = newest[slot], k
            high = low
    return counts, pairs[:found]


@kernel
def _within(points: Floats, a: int, b: int, radius: float) -> bool:
    x, y, z = points[a, 0] - points[b, 0], points[a, 1] - points[b, 1], points[a, 2] - points[b, 2]
    return x * x + y * y + z * z <= radius * radius  # type: ignore[no-any-return]
