"""Products with inputs that are mostly zero, as four in five of MNIST's pixels are."""

from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from devsim.core.arrays import Array, Floats, Integers, kernel
from devsim.learning.data import Samples

VECTOR_BYTES = 32
MOST_VECTORS = 13
"""Sums kept in registers: AVX2 has sixteen, and the loop needs three."""

DENSEST = 0.55
"""With a larger share of inputs above zero, BLAS is faster."""


class Lists(NamedTuple):
    """List `k` holds the bytes `value[start[k] : stop[k]]`, with their places."""

    start: Integers
    stop: Integers
    place: Array
    value: Array


_NONE = Lists._make(np.empty(0, dtype) for dtype in (np.int64, np.int64, np.uint16, np.uint8))
_KNOWN: WeakKeyDictionary[Samples, Lists] = WeakKeyDictionary()


def nonzeros(samples: Samples, outputs: int) -> Lists:
    """List each sample's nonzero inputs, or nothing if a layer of `outputs` would not gain."""
    raw = samples.raw.reshape(len(samples), -1)
    uniform_bytes = raw.dtype == np.uint8 and samples.scale.size == samples.shift.size == 1
    if not uniform_bytes or raw.shape[1] >= 2**16 or outputs < VECTOR_BYTES // 4:
        return _NONE
    if samples not in _KNOWN:
        count = int(np.count_nonzero(raw))
        _KNOWN[samples] = _list_rows(raw, count) if count <= DENSEST * raw.size else _NONE
    return _KNOWN[samples]


@kernel
def _list_rows(raw: Array, count: int) -> Lists:
    edges = np.zeros(len(raw) + 1, np.int64)
    index, value = np.empty(count + 1, np.uint16), np.empty(count + 1, np.uint8)
    filled = np.uint64(0)
    for sample in range(raw.shape[0]):
        for place in range(raw.shape[1]):
            index[filled], value[filled] = place, raw[sample, place]
            filled += np.uint64(raw[sample, place] != 0)
        edges[sample + 1] = filled
    return Lists(edges[:-1], edges[1:], index, value)


@kernel
def by_input(lists: Lists, batch: Integers, inputs: int) -> Lists:
    """Transpose a minibatch. Each input's list opens with a 1 for an extra, last sample."""
    room = len(batch) + 1
    start, stop = np.empty(inputs, np.int64), np.empty(inputs, np.int64)
    index, value = np.empty(inputs * room, np.uint16), np.empty(inputs * room, np.uint8)
    for place in range(inputs):
        start[place], stop[place] = place * room, place * room + 1
        index[place * room], value[place * room] = len(batch), 1
    for sample in range(len(batch)):
        # Unsigned indices spare Numba's check for negative ones.
        for k in range(np.uint64(lists.start[batch[sample]]), np.uint64(lists.stop[batch[sample]])):
            place = lists.place[k]
            free = np.uint64(stop[place])
            index[free], value[free] = sample, lists.value[k]
            stop[place] += 1
    return Lists(start, stop, index, value)


@kernel
def add_product(out: Floats, lists: Lists, which: Integers, matrix: Floats) -> None:
    """Add to each row `r` of `out` the product of list `which[r]` with `matrix`."""
    width, lanes = matrix.shape[1], VECTOR_BYTES // matrix.itemsize
    strips = -(-width // (MOST_VECTORS * lanes))
    index, value = lists.place, lists.value
    for strip in range(strips):
        left, right = width * strip // strips, width * (strip + 1) // strips
        for row in range(len(which)):
            start, stop = lists.start[which[row]], lists.stop[which[row]]
            _add_strip(out, matrix, index, value, row, left, right, start, stop)


@intrinsic  # type: ignore[untyped-decorator]
def _add_strip(
    _: Any,
    out: Any,
    matrix: Any,
    index: Any,
    value: Any,
    row: Any,
    left: Any,
    right: Any,
    start: Any,
    stop: Any,
) -> Any:
    """For k from start to stop: `out[row, left:right] += value[k] * matrix[index[k], left:right]`.

    Written as vectors so that the sums stay in registers, which Numba does not do for a plain
    loop. A strip is at least one vector wide; its last vector overlaps the one before.
    """
    signature = types.void(out, matrix, index, value, *[types.int64] * 5)
    lanes = VECTOR_BYTES * 8 // out.dtype.bitwidth

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        out, matrix, index, value = (
            context.make_array(kind)(context, builder, argument)
            for kind, argument in zip(signature.args[:4], arguments[:4], strict=True)
        )
        row, left, right, start, stop = arguments[4:]
        integer, real = ir.IntType(64), context.get_value_type(signature.args[0].dtype)
        vector, width = ir.VectorType(real, lanes), builder.extract_value(matrix.shape, 1)
        last = builder.sub(builder.sub(right, left), integer(lanes))

        def vectors_of(array: Any, row: Any, count: int) -> list[Any]:
            base = builder.gep(array.data, [builder.add(builder.mul(row, width), left)])
            offsets = [*(integer(k * lanes) for k in range(count - 1)), last]
            return [builder.bitcast(builder.gep(base, [k]), vector.as_pointer()) for k in offsets]

        def add(count: int) -> None:
            targets = vectors_of(out, row, count)
            sums = [cgutils.alloca_once_value(builder, builder.load(t, align=4)) for t in targets]
            with cgutils.for_range(builder, stop, start=start) as loop:
                place = builder.zext(builder.load(builder.gep(index.data, [loop.index])), integer)
                factor = builder.uitofp(builder.load(builder.gep(value.data, [loop.index])), real)
                factors = builder.shuffle_vector(
                    builder.insert_element(vector(None), factor, integer(0)),
                    vector(None),
                    ir.VectorType(ir.IntType(32), lanes)(None),
                )
                for total, source in zip(sums, vectors_of(matrix, place, count), strict=True):
                    term = builder.fmul(factors, builder.load(source, align=4), flags=["contract"])
                    builder.store(
                        builder.fadd(builder.load(total), term, flags=["contract"]), total
                    )
            for total, target in zip(sums, targets, strict=True):
                builder.store(builder.load(total), target, align=4)

        needed = builder.udiv(builder.add(last, integer(2 * lanes - 1)), integer(lanes))
        for count in range(1, MOST_VECTORS + 1):
            with builder.if_then(builder.icmp_signed("==", needed, integer(count))):
                add(count)

    return signature, generate
