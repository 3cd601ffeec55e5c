"""A table of cells that knows the line of each row, read from text or Parquet."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet

from devsim.contacts.readers.files import File
from devsim.contacts.readers.layout import Layout, Shape, find_layout
from devsim.contacts.readers.ledger import Ledger
from devsim.contacts.trace import MOST_EVENTS
from devsim.core.arrays import Array
from devsim.core.errors import InputError

Column = Any
"""A `pyarrow.ChunkedArray`."""

_TOTAL = re.compile(r"(grand )?totals?:?|sum:?", re.I)


@dataclass
class Table:
    name: str
    header: Sequence[str] | None
    columns: list[Column]
    lines: Array
    """Where each row is in the file."""

    ledger: Ledger
    layout: Layout | None = None
    """How the text was laid out. Parquet has no layout."""

    place: str = "line"
    bad: Array = field(init=False)
    """The malformed rows, if the user lets them be skipped."""

    def __post_init__(self) -> None:
        if not len(self.lines):
            raise InputError(f"{self.name} holds no rows of data.")
        self.bad = np.zeros(len(self.lines), bool)
        self.ledger.rows += len(self.lines)

    def title(self, column: int) -> str:
        named = self.header and self.header[column]
        return f"column '{named}'" if named else f"column {column + 1}"

    def sample(self, column: int, rows: int) -> list[str]:
        """Return the text of the first cells of a column."""
        cells = self.columns[column][:rows].to_pylist()
        return ["" if cell is None else str(cell).strip() for cell in cells]

    def good(self, *arrays: Array) -> list[Array]:
        """Return arrays that have an item for each row, without those of malformed rows."""
        if self.bad.all():
            raise InputError(" ".join([f"No row of {self.name} is whole.", *self.ledger.remarks]))
        return [array[~self.bad] for array in arrays] if self.bad.any() else list(arrays)


class Cells:
    """Columns that are read alike, such as a start and an end, laid end to end."""

    def __init__(self, table: Table, *columns: int) -> None:
        self.table, self.columns = table, columns
        parts = [table.columns[column] for column in columns]
        if len({part.type for part in parts}) > 1:
            parts = [part.cast(pa.string()) for part in parts]
        self.values: Column = pa.chunked_array([chunk for part in parts for chunk in part.chunks])

    def text(self) -> Column:
        return pc.utf8_trim_whitespace(self.values.cast(pa.string())).fill_null("")

    def describe(self, index: int) -> str:
        """Return where a cell is and what it holds, to start a message with."""
        which, row = divmod(int(index), len(self.table.lines))
        value = self.values[int(index)].as_py()
        shown = "an empty cell" if value in (None, "") else repr(str(value)[:60])
        where = f"{self.table.name}, {self.table.place} {self.table.lines[row]}"
        return f"{where}: {shown} in {self.table.title(self.columns[which])}"

    def refuse(self, wrong: Array, cause: str) -> None:
        """Treat the rows of the cells that `wrong` marks as malformed."""
        by_column = wrong.reshape(len(self.columns), -1) & ~self.table.bad
        if (rows := by_column.any(axis=0)).any():
            row = int(rows.argmax())
            first = int(by_column[:, row].argmax()) * len(rows) + row
            self.table.ledger.malformed(int(rows.sum()), f"{self.describe(first)} {cause}.")
            self.table.bad |= rows

    def split(self, values: Array) -> list[Array]:
        return np.split(values, len(self.columns))


def matches(text: Column, pattern: str) -> Array:
    """Return which cells match a regular expression as a whole."""
    return np.asarray(pc.match_substring_regex(text, f"^(?:{pattern})$"))


def read_table(file: File, shape: Shape, ledger: Ledger) -> Table:
    if file.data.startswith(b"PAR1"):
        return _read_parquet(file, ledger)
    text = file.utf8()
    layout = find_layout(file.name, text, shape)
    _account_for_head(layout, ledger)
    body = text[sum(map(len, layout.above)) :]
    del text
    cells, lines = _parse(file.name, _tidied(body, layout.separator), layout, ledger)
    if (idle := _idle_rows(cells, layout, ledger)).any():
        cells, lines = cells.filter(~idle), lines[~idle]
    return Table(file.name, layout.header, cells.columns, lines, ledger, layout)


def _read_parquet(file: File, ledger: Ledger) -> Table:
    try:
        parquet = pyarrow.parquet.ParquetFile(pa.BufferReader(file.data))
        if (rows := parquet.metadata.num_rows) > MOST_EVENTS:
            raise InputError(
                f"{file.name} has {rows:,} rows, over the limit of {MOST_EVENTS:,}. Split it."
            )
        flat = [field.name for field in parquet.schema_arrow if not pa.types.is_nested(field.type)]
        cells = parquet.read(flat)
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"{file.name} is not whole Parquet: {error}") from None
    columns = [
        column.cast(column.type.value_type) if pa.types.is_dictionary(column.type) else column
        for column in cells.columns
    ]
    unnamed = all(name.isdigit() for name in cells.column_names)
    header = None if unnamed else cells.column_names
    return Table(file.name, header, columns, np.arange(1, rows + 1), ledger, place="row")


def _account_for_head(layout: Layout, ledger: Ledger) -> None:
    ledger.skip("header", layout.header is not None)
    ledger.skip("above the table", len(layout.above) - (layout.header is not None))


def _tidied(body: bytes, separator: str) -> bytes:
    """Return text that pyarrow can cut: it has no whitespace mode, nor quotes after a space."""
    if separator != " ":
        mark = separator.encode()
        return body.replace(mark + b' "', mark + b'"') if b'"' in body else body
    body = body.replace(b"\t", b" ")
    codes = np.frombuffer(body, np.uint8)
    space, gap = codes == ord(" "), np.append(codes <= ord(" "), True)
    surplus = space & gap[1:]  # All of a run but its last, and all of it at the end of a line.
    if surplus.any():
        body = codes[~surplus].tobytes()
    return body.replace(b"\n ", b"\n").replace(b"\r ", b"\r").removeprefix(b" ")


def _parse(name: str, body: bytes, layout: Layout, ledger: Ledger) -> tuple[Any, Array]:
    """Return the rows that have the table's width, as text, and the line of each."""
    left_out: list[int] = []
    ragged: list[Any] = []

    def on_other_width(row: Any) -> str:
        left_out.append(row.number - 1)
        if not row.text.replace(layout.separator, "").strip(' \t"\x1a'):
            ledger.skip("empty")
        elif row.text.startswith(layout.comment_marks):
            ledger.skip("comment")
        else:
            ragged.append(row)
        return "error" if ragged and not ledger.skip_bad_rows else "skip"

    def report_ragged() -> None:
        row = ragged[0]
        ledger.rows += len(ragged)
        ledger.malformed(
            len(ragged),
            f"{name}, line {len(layout.above) + row.number}: {row.text[:60]!r} has "
            f"{row.actual_columns} cells, where other rows have {layout.width}.",
        )

    names = [str(k) for k in range(layout.width)]
    quoted = b'"' in body
    try:
        cells = pyarrow.csv.read_csv(
            pa.BufferReader(body or b"\n"),
            # With threads, pyarrow does not number the rows that it leaves out.
            pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=1 << 22),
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
    except pa.ArrowInvalid as error:
        if ragged:
            report_ragged()
        raise InputError(f"{name} is not a table ({error}). Look for an unclosed quote.") from None
    if ragged:
        report_ragged()
    first = len(layout.above) + 1
    lines = np.delete(np.arange(first, first + len(cells) + len(left_out)), left_out)
    return cells, _past_line_breaks(name, cells, lines, layout) if quoted else lines


def _past_line_breaks(name: str, cells: Any, lines: Array, layout: Layout) -> Array:
    """Correct line numbers for cells of several lines, and refuse one that swallowed rows."""
    breaks = sum(np.asarray(pc.count_substring(column, "\n")) for column in cells.columns)
    lines = lines + np.cumsum(breaks) - breaks
    whole_row = rf"(?s).*\n([^\n]*[{layout.separator}]){{{min(layout.width - 1, 9)}}}.*"
    for column in cells.columns if np.any(breaks) else ():
        if (swallowed := matches(column, whole_row)).any():
            raise InputError(
                f"{name}, line {lines[swallowed.argmax()]}: a quote opens here and takes in the "
                "rows below. Close or remove it."
            )
    return lines


def _idle_rows(cells: Any, layout: Layout, ledger: Ledger) -> Array:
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
            "comment": matches(text, f"({'|'.join(layout.comment_marks)})(?s:.*)"),
        }
        for what, found in kinds.items():
            fresh = rows[np.asarray(found) & ~idle[rows]]
            ledger.skip(what, len(fresh))
            idle[fresh] = True
    if not idle.all():
        last = len(idle) - 1 - int(idle[::-1].argmin())
        label = next(filter(None, (column[last].as_py().strip() for column in cells.columns)), "")
        if _TOTAL.fullmatch(label) and pc.sum(pc.equal(cells.column(0), label)).as_py() <= 1:
            ledger.skip("of totals")
            idle[last] = True
    return idle
