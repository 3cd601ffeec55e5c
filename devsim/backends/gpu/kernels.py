# mypy: allow-untyped-defs, allow-incomplete-defs, allow-untyped-decorators
"""The usual merges as Triton kernels, each of which takes a whole list of contacts in order."""

import numpy as np
import triton
import triton.language as tl
from torch import Tensor

from devsim.backends.gpu.rounds import InRounds
from devsim.contacts.network import Block
from devsim.core.arrays import Floats, Integers, on_host
from devsim.diffusion.groups import group_roots

# With more stages, a row could be loaded ahead of the contact that stores it.
MIX = {"tile": 512, "num_warps": 4, "num_stages": 1}
APPROACH = {"tile": 8192, "num_warps": 16, "num_stages": 1}

WIDEST_APPROACH = 2**18
"""Columns. One multiprocessor does a contact's whole rows, so longer ones go better in rounds."""


class InOneLaunch(InRounds):
    def mix(self, rows: Tensor, contacts: Block, weights: Floats, columns: range) -> None:
        mix_tile[(triton.cdiv(len(columns), MIX["tile"]),)](
            rows, self.ends(contacts), self.gpu.put(weights), rows.stride(0),
            columns.start, columns.stop, len(contacts), **MIX,
        )  # fmt: skip

    def approach(self, rows: Tensor, contacts: Block, edges: Integers, damping: float) -> Floats:
        if rows.shape[1] > WIDEST_APPROACH:
            return super().approach(rows, contacts, edges, damping)
        roots = group_roots(contacts.first, contacts.second, np.arange(len(rows)))
        order = np.argsort(roots, kind="stable")
        starts = np.flatnonzero(np.diff(roots[order], prepend=-1, append=-1))
        put = self.gpu.put
        # The damping goes in with the weights, because Triton would round a number to float32.
        weights = put(np.full(len(contacts), damping, np.float64))
        approach_group[(len(starts) - 1,)](
            rows, self.ends(contacts[order]), weights, put(starts), put(edges), rows.stride(0),
            len(edges) - 1, **APPROACH,
        )  # fmt: skip
        return on_host(weights)[order.argsort()]


@triton.jit(do_not_specialize=["stride", "start", "stop", "count"])
def mix_tile(rows, ends, weights, stride, start, stop, count, tile: tl.constexpr):
    """Columns are independent, so each tile of them replays all the contacts."""
    columns = start + tl.program_id(0) * tile + tl.arange(0, tile)
    inside = columns < stop
    for k in range(count):
        own = rows + tl.load(ends + 2 * k) * stride + columns
        peer = rows + tl.load(ends + 2 * k + 1) * stride + columns
        a, b = tl.load(weights + 2 * k), tl.load(weights + 2 * k + 1)
        x, y = tl.load(own, inside), tl.load(peer, inside)
        tl.store(own, (1 - a) * x + a * y, inside)
        tl.store(peer, (1 - b) * y + b * x, inside)
        tl.debug_barrier()  # Triton does not promise that one thread loads and stores a column.


@triton.jit(do_not_specialize=["stride", "parts"])
def approach_group(rows, ends, weights, starts, edges, stride, parts, tile: tl.constexpr):
    """A norm spans columns, so here it is each connected group of contacts that is independent."""
    group = starts + tl.program_id(0)
    for k in range(tl.load(group), tl.load(group + 1)):
        own = rows + tl.load(ends + 2 * k) * stride
        peer = rows + tl.load(ends + 2 * k + 1) * stride
        damping = tl.load(weights + k)
        for part in range(parts):
            start, stop = tl.load(edges + part), tl.load(edges + part + 1)
            squares = tl.zeros([tile], rows.dtype.element_ty)
            for left in range(start, stop, tile):
                at = left + tl.arange(0, tile)
                gap = tl.load(peer + at, at < stop, 0) - tl.load(own + at, at < stop, 0)
                squares += gap * gap
            weight = 1 / (tl.sqrt(tl.sum(squares.to(tl.float64))) + damping)
            tl.debug_barrier()
            tl.store(weights + k, weight)
            for left in range(start, stop, tile):
                at = left + tl.arange(0, tile)
                x, y = tl.load(own + at, at < stop), tl.load(peer + at, at < stop)
                move = weight.to(rows.dtype.element_ty) * (y - x)
                tl.store(own + at, x + move, at < stop)
                tl.store(peer + at, y - move, at < stop)
        tl.debug_barrier()
