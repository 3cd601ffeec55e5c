"""The one kernel that applies a linear rule, to models and to the influence matrix alike."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core.cgutils import get_or_insert_function
from numba.extending import intrinsic

from devsim.contacts.network import Block
from devsim.core.arrays import Floats, Indices, kernel
from devsim.core.threads import Threads

MixingWeight = float | Floats
"""How far a device moves toward its peer: one number for all contacts, or one for each."""

TILE_BYTES = 4096
"""Of one row. The rows that a list of contacts touches then tend to stay in cache."""

LOOK_AHEAD = 8
"""Contacts. Narrow rows wait on memory, so the start of each row is fetched this early."""

LINE_BYTES = 64
FETCHED_BYTES = 4 * LINE_BYTES
"""Of one row. Past these the processor sees the pattern and fetches the rest itself."""


def mix(
    rows: Floats,
    contacts: Block,
    first: MixingWeight,
    second: MixingWeight,
    threads: Threads,
    columns: range | None = None,
) -> None:
    """Apply `row += weight * (peer's row - row)` to both ends of each contact, in order, in place.

    Both ends start from what they held before the contact. The result does not depend on the
    number of threads, nor on how the contacts are cut into blocks.
    """
    mixing_weights = [
        np.broadcast_to(np.asarray(p, rows.dtype), len(contacts)) for p in (first, second)
    ]
    width = TILE_BYTES // rows.itemsize

    mixed = range(rows.shape[1]) if columns is None else columns

    def replay(share: slice) -> None:
        own = mixed[share]
        _replay(rows, own.start, own.stop, width, contacts.first, contacts.second, *mixing_weights)

    threads.run(replay, threads.shares(len(mixed), least=width))


@kernel
def _replay(
    rows: Floats,
    start: int,
    stop: int,
    width: int,
    first: Indices,
    second: Indices,
    first_weight: Floats,
    second_weight: Floats,
) -> None:
    one = rows.dtype.type(1)
    for left in range(start, stop, width):
        right = min(left + width, stop)
        fetched = min((right - left) * rows.itemsize, FETCHED_BYTES)
        tile = np.intp(rows.ctypes.data) + left * rows.itemsize
        for k in range(len(first)):
            soon = min(k + LOOK_AHEAD, len(first) - 1)
            for address in range(tile, tile + fetched, LINE_BYTES):
                _prefetch(address + first[soon] * rows.strides[0])
                _prefetch(address + second[soon] * rows.strides[0])
            own, peer = rows[first[k], left:right], rows[second[k], left:right]
            a, b = first_weight[k], second_weight[k]
            for column in range(len(own)):
                x, y = own[column], peer[column]
                own[column] = (one - a) * x + a * y
                peer[column] = (one - b) * y + b * x


@intrinsic  # type: ignore[untyped-decorator]
def _prefetch(_: Any, address: Any) -> Any:
    """Ask for a cache line that is about to be written. A hint: it never faults."""

    def emit(_context: Any, builder: Any, _signature: Any, arguments: Any) -> None:
        pointer, flag = ir.IntType(8).as_pointer(), ir.IntType(32)
        shape = ir.FunctionType(ir.VoidType(), [pointer, flag, flag, flag])
        call = get_or_insert_function(builder.module, shape, "llvm.prefetch.p0")
        write, keep_close, data = flag(1), flag(3), flag(1)
        builder.call(call, [builder.inttoptr(arguments[0], pointer), write, keep_close, data])

    return types.void(types.intp), emit
