"""`diffusion.mixing.mix` as one Triton launch. Each tile of columns replays all the contacts."""

import triton
import triton.language as tl
from torch import Tensor

TILE = 512
WARPS = 4


def mix(rows: Tensor, ends: Tensor, pulls: Tensor, columns: range) -> None:
    """`ends` (int64) and `pulls` are packed, with a pair for each contact."""
    replay[(triton.cdiv(len(columns), TILE),)](
        rows, ends, pulls, rows.stride(0), columns.start, columns.stop, len(ends), TILE,
        num_warps=WARPS, num_stages=1,  # More stages may load a row before it has been stored.
    )  # fmt: skip


@triton.jit(do_not_specialize=["stride", "start", "stop", "count"])  # type: ignore[untyped-decorator]
def replay(rows, ends, pulls, stride, start, stop, count, tile: tl.constexpr):  # type: ignore[no-untyped-def]
    columns = start + tl.program_id(0) * tile + tl.arange(0, tile)
    inside = columns < stop
    for k in range(count):
        own = rows + tl.load(ends + 2 * k) * stride + columns
        peer = rows + tl.load(ends + 2 * k + 1) * stride + columns
        a, b = tl.load(pulls + 2 * k), tl.load(pulls + 2 * k + 1)
        x, y = tl.load(own, inside), tl.load(peer, inside)
        tl.store(own, (1 - a) * x + a * y, inside)
        tl.store(peer, (1 - b) * y + b * x, inside)
        tl.debug_barrier()  # Triton does not promise that one thread loads and stores a column.
