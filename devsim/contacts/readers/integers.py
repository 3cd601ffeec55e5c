"""The quick way through a table of nothing but integers, as most large traces are."""

from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa

from devsim.core.arrays import Array, kernel

_ZERO, _FEED, _RETURN = b"0\n\r"
_PIECE_BYTES = 1 << 24
_LONGEST_LINE = 1000


def plain_integers(body: bytes | memoryview, separator: str, width: int) -> Any:
    """Return a `pyarrow.Table` of int64, or None unless each line is a row that loses nothing so.

    A sign, a leading zero, an empty line or any other byte leaves the table to be read as text.
    """
    text = np.frombuffer(body, np.uint8)
    cuts = [
        at + bytes(body[at : at + _LONGEST_LINE]).find(b"\n") + 1
        for at in range(_PIECE_BYTES, len(text) - _LONGEST_LINE, _PIECE_BYTES)
    ]
    if any(text[cut - 1] != _FEED for cut in cuts):
        return None

    def read(piece: Array) -> Any:
        if piece[-1] != _FEED:
            piece = np.frombuffer(piece.tobytes() + b"\n", np.uint8)
        cells = np.empty((width, np.count_nonzero(piece == _FEED)), np.int64)
        return cells if _fill(cells, piece, ord(separator)) else None

    with ThreadPoolExecutor(pa.cpu_count()) as pool:
        pieces = []
        for cells in pool.map(read, (text[a:b] for a, b in pairwise([0, *cuts, len(text)]) if b)):
            if cells is None:
                pool.shutdown(cancel_futures=True)
                return None
            pieces.append(cells)
    if not pieces:
        return None
    return pa.table(
        {str(k): pa.chunked_array([cells[k] for cells in pieces]) for k in range(width)}
    )


@kernel
def _fill(cells: Array, text: Array, separator: int) -> bool:
    """Read `text`, which has a line feed after each row, and return whether all of it was plain."""
    width, rows = cells.shape
    one = np.uint64(1)  # With an unsigned position, Numba does not test for a negative one.
    at = np.uint64(0)
    for row in range(rows):
        for column in range(width):
            start, number = at, 0
            while _ZERO <= text[at] <= _ZERO + 9:
                number = 10 * number + (text[at] - _ZERO)
                at += one
            digits = at - start
            if not 0 < digits <= 18 or (digits > 1 and text[start] == _ZERO):
                return False
            cells[column, row] = number
            is_last = column == width - 1
            if is_last and text[at] == _RETURN:
                at += one
            if text[at] != (_FEED if is_last else separator):
                return False
            at += one
    return True
