"""Text cut into cells, with every line that is not a row accounted for."""

import re
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from devsim.contacts.readers.layout import SPREADSHEET_ERROR, TextLayout
from devsim.contacts.readers.report import ImportReport
from devsim.core.arrays import Array
from devsim.core.errors import InputError

Column = Any
"""A `pyarrow.ChunkedArray`."""

Body = bytes | memoryview

_TOTAL = re.compile(r"(grand )?totals?:?|sum:?", re.I)


def matches(text: Column, pattern: str) -> Array:
    """Return which cells match a regular expression as a whole."""
    return np.asarray(pc.match_substring_regex(text, f"^(?:{pattern})$"))


def cut_into_cells(
    name: str, text: bytes, layout: TextLayout, report: ImportReport
) -> tuple[Any, Array]:
    """Return the rows of data as a `pyarrow.Table` of text, and the line of each."""
    account_for_head(layout, report)
    start = sum(map(len, layout.above))
    quoted = text.find(b'"', start) >= 0
    body: Body = memoryview(text)[start:]
    if layout.separator == " ":  # pyarrow has no whitespace mode, nor quotes after a space.
        body = _single_spaced(text[start:])
    elif quoted:
        mark = layout.separator.encode()
        body = text[start:].replace(mark + b' "', mark + b'"')
    first = len(layout.above) + 1
    parse = partial(_parse, body or b"\n", layout, quoted)
    cells, left_out = _rows_of_full_width(name, parse, layout, report)
    lines = np.delete(np.arange(first, first + len(cells) + len(left_out)), left_out)
    if quoted:
        lines = _past_line_breaks(name, cells, lines, layout)
    idle = _idle_rows(cells, layout, report)
    return (cells.filter(~idle), lines[~idle]) if idle.any() else (cells, lines)


def account_for_head(layout: TextLayout, report: ImportReport) -> None:
    report.skip("header", layout.header is not None)
    report.skip("above the table", others := len(layout.above) - (layout.header is not None))
    if others and not (top := layout.above[0].decode(errors="ignore").strip()).startswith(
        layout.comment_marks
    ):
        report.note(f"The table starts below {top[:60]!r}.")


def _parse(body: Body, layout: TextLayout, quoted: bool, on_other_width: Any = None) -> Any:
    names = [str(k) for k in range(layout.width)]
    return pyarrow.csv.read_csv(
        pa.BufferReader(body),
        # With threads, pyarrow does not number the rows that it leaves out.
        pyarrow.csv.ReadOptions(column_names=names, use_threads=on_other_width is None),
        pyarrow.csv.ParseOptions(
            delimiter=layout.separator,
            newlines_in_values=quoted,
            ignore_empty_lines=False,
            invalid_row_handler=on_other_width,
        ),
        pyarrow.csv.ConvertOptions(
            column_types=dict.fromkeys(names, pa.string()), check_utf8=False
        ),
    )


def _single_spaced(body: bytes) -> bytes:
    body = body.replace(b"\t", b" ").lstrip(b" ")
    codes = np.frombuffer(body, np.uint8)
    space, gap = codes == ord(" "), np.append(codes <= ord(" "), True)
    surplus = space & gap[1:]  # All of a run but its last, and all of it at the end of a line.
    if not (surplus.any() or (space[1:] & gap[:-2]).any()):
        return body
    return bytes(codes[~surplus]).replace(b"\n ", b"\n").replace(b"\r ", b"\r")


def _rows_of_full_width(
    name: str, parse: Callable[..., Any], layout: TextLayout, report: ImportReport
) -> tuple[Any, list[int]]:
    """Return the rows that have the table's width, and the positions of those that have not."""
    with suppress(pa.ArrowInvalid):
        return parse(), []
    left_out: list[int] = []
    ragged: list[Any] = []

    def on_other_width(row: Any) -> str:
        left_out.append(row.number - 1)
        if not row.text.replace(layout.separator, "").strip(' \t"\x1a'):
            report.skip("empty")
        elif row.text.startswith(layout.comment_marks):
            report.skip("comment")
        else:
            ragged.append(row)
        return "error" if ragged and not report.skip_bad_rows else "skip"

    try:
        cells = parse(on_other_width)
    except pa.ArrowInvalid as error:
        if report.skip_bad_rows or not ragged:
            raise InputError(f"{name} is not a table: {error}. Is a quote left open?") from None
    if ragged:
        row = ragged[0]
        report.rows += len(ragged)
        report.malformed(
            len(ragged),
            f"{name}, line {len(layout.above) + row.number}: {row.text[:60]!r} has "
            f"{row.actual_columns} cells, where other rows have {layout.width}.",
        )
    return cells, left_out


def _past_line_breaks(name: str, cells: Any, lines: Array, layout: TextLayout) -> Array:
    """Correct line numbers for cells of several lines, and refuse one that swallowed rows."""
    breaks: Array = np.sum([pc.count_substring(column, "\n") for column in cells.columns], axis=0)
    lines[1:] += np.cumsum(breaks[:-1])
    whole_row = rf"(?s).*\n([^\n]*[{layout.separator}]){{{min(layout.width - 1, 9)}}}.*"
    for column in cells.columns if np.any(breaks) else ():
        if (swallowed := matches(column, whole_row)).any():
            raise InputError(
                f"{name}, line {lines[swallowed.argmax()]}: a quote opens here and takes in the "
                "rows below. Close or remove it."
            )
    return lines


def _idle_rows(cells: Any, layout: TextLayout, report: ImportReport) -> Array:
    """Return which rows are empty, comments, the header again or a last row of totals."""
    idle = np.zeros(len(cells), bool)
    # One comparison finds the few rows that start with nothing, a space, `#` or `%`.
    suspect = pc.less(cells.column(0), "&")
    if layout.header:
        suspect = pc.or_(suspect, pc.equal(cells.column(0), layout.header[0]))
    if len(rows := np.flatnonzero(np.asarray(suspect))):
        text = pc.binary_join_element_wise(*cells.take(rows).columns, "")
        squeezed = pc.replace_substring_regex(text, r"[\s\x{a0}]", "")
        kinds = {
            "empty": pc.equal(squeezed, ""),
            "repeated header": pc.equal(squeezed, "".join(layout.header or "\n").replace(" ", "")),
            "comment": matches(text, f"({'|'.join(layout.comment_marks)})(?s:.*)")
            & ~matches(text, f"{SPREADSHEET_ERROR}(?s:.*)"),
        }
        for what, found in kinds.items():
            fresh = rows[np.asarray(found) & ~idle[rows]]
            report.skip(what, len(fresh))
            idle[fresh] = True
    if not idle.all():
        last = len(idle) - 1 - int(idle[::-1].argmin())
        label = next(filter(None, (column[last].as_py().strip() for column in cells.columns)), "")
        if _TOTAL.fullmatch(label) and pc.sum(pc.equal(cells.column(0), label)).as_py() <= 1:
            report.skip("of totals")
            idle[last] = True
    return idle
