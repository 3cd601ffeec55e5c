"""A quick stable sort of times, or of any other non-negative integers."""

import numpy as np

from devsim.core.arrays import Array, Integers


def sorted_with_order(keys: Integers) -> tuple[Integers, Array]:
    """Return `keys` sorted, and the stable order that sorts them.

    NumPy sorts values several times faster than it finds their order, so each key's leading bits
    are packed with its position into one value.
    """
    if not len(keys):
        return keys, keys
    least, places = keys.min(), len(keys).bit_length()
    dropped = max(0, int(keys.max() - least).bit_length() + places - 63)
    packed = keys - least
    packed >>= dropped
    packed <<= places
    packed |= np.arange(len(keys))
    packed.sort()
    order = packed & ((1 << places) - 1)
    if not dropped:
        packed >>= places
        packed += least
        return packed, order
    keys = keys.take(order)
    if (keys[1:] < keys[:-1]).any():
        finer = np.argsort(keys, kind="stable")  # Linear on keys that are nearly in order.
        return keys[finer], order[finer]
    return keys, order
