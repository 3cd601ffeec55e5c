"""The one kernel that applies a linear rule, to models and to the influence matrix alike."""

import numpy as np

from devsim.contacts.network import Block
from devsim.core.arrays import Floats, Indices, kernel
from devsim.core.threads import Threads

Pull = float | Floats
"""How far a device moves toward its peer: one number for all contacts, or one for each."""

TILE_BYTES = 4096
"""Of one row. The rows that a list of contacts touches then tend to stay in cache."""


def mix(rows: Floats, contacts: Block, first: Pull, second: Pull, threads: Threads) -> None:
    """Apply `row += pull * (peer's row - row)` to both ends of each contact, in order, in place.

    Both ends start from what they held before the contact. The result does not depend on the
    number of threads, nor on how the contacts are cut into blocks.
    """
    pulls = [np.broadcast_to(np.asarray(p, rows.dtype), len(contacts)) for p in (first, second)]
    width = TILE_BYTES // rows.itemsize

    def replay(columns: slice) -> None:
        _replay(rows, columns.start, columns.stop, width, contacts.first, contacts.second, *pulls)

    threads.run(replay, threads.shares(rows.shape[1], least=width))


@kernel
def _replay(
    rows: Floats,
    start: int,
    stop: int,
    width: int,
    first: Indices,
    second: Indices,
    first_pull: Floats,
    second_pull: Floats,
) -> None:
    one = rows.dtype.type(1)
    for left in range(start, stop, width):
        right = min(left + width, stop)
        for k in range(len(first)):
            own, peer = rows[first[k], left:right], rows[second[k], left:right]
            a, b = first_pull[k], second_pull[k]
            for column in range(len(own)):
                x, y = own[column], peer[column]
                own[column] = (one - a) * x + a * y
                peer[column] = (one - b) * y + b * x
