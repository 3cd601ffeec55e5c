"""Where a text table starts, what separates its cells and whether it has a header."""

import csv
import re
from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

from devsim.core.errors import InputError
from devsim.core.time import UNITS

Row = list[str]

_SEPARATORS = "\t;,| "
"""In order of preference: decimal commas sit between semicolons, and dates hold spaces."""

_SAMPLE_LINES = 200
_NUMERIC = re.compile(r"[-+−]?[\d.,'\s]*\d(e[-+]?\d+)?|.*\d[-/.: ]\w+[-/.: ]+\d.*|\d+:\d\d", re.I)  # noqa: RUF001
_UNIT = re.compile(r"[(\[].*[)\]]|-|°|deg(rees?)?|met(re|er)s?|utc|text|id|", re.I)

SPREADSHEET_ERROR = r"#(N/A|REF!|VALUE!|NAME\?|DIV/0!|NUM!|NULL!)"


def has_number(row: Row) -> bool:
    """Return whether any cell is a number or a date, as one is in every row of a recording."""
    return any(_NUMERIC.fullmatch(cell[:60]) for cell in row)


class Shape(NamedTuple):
    """What the reader of a table expects of it."""

    least: int
    """The fewest columns that it can have."""

    is_header: Callable[[Row], int]
    """How much a row looks like the header: 0 or False if not at all."""

    is_data: Callable[[Row], bool] = has_number


class TextLayout(NamedTuple):
    separator: str
    """A space stands for any run of spaces and tabs."""

    width: int
    header: Row | None
    above: list[bytes]
    """The lines before the first row of data, with their line ends."""

    comment_marks: tuple[str, ...]


def find_layout(name: str, text: bytes, shape: Shape) -> TextLayout:
    """Return the layout that the first lines of a table show."""
    raw = text[: 1 << 20].splitlines(keepends=True)[:_SAMPLE_LINES]
    lines = [line.decode(errors="ignore").rstrip("\r\n")[:100_000] for line in raw]
    marks = _comment_marks(lines)
    plain = [
        n
        for n, line in enumerate(lines)
        if line.strip() and (not line.startswith(marks) or re.match(SPREADSHEET_ERROR, line))
    ]
    if not plain:
        raise InputError(f"{name} holds no rows of data.")
    separator, width = _separator(name, [lines[n] for n in plain], shape.least)
    rows = [_split(line.lstrip("".join(marks)), separator) for line in lines]
    full = [n for n in plain if len(rows[n]) == width and sum(map(bool, rows[n])) > 1]
    header, start = _header_and_start(rows, plain, full, width, shape)
    return TextLayout(separator, width, header, raw[:start], marks)


def _comment_marks(lines: list[str]) -> tuple[str, ...]:
    """Return what starts a comment. A mark that starts every row is part of an id, as in `#12`."""
    last = [line for line in lines if line.strip()][1:][-20:]
    in_ids = [m for m in "#%" if last and all(re.match(rf"{m}\w", line) for line in last)]
    return tuple(mark for mark in ("#", "%", "```") if mark not in in_ids)


def _split(line: str, separator: str) -> Row:
    if separator == " ":
        line = line.replace("\t", " ").strip()
    cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    return [cell.strip() for cell in cells]


def _separator(name: str, lines: list[str], least: int) -> tuple[str, int]:
    """Return the first separator that cuts most lines alike, and into how many cells."""
    votes = {}
    for separator in _SEPARATORS:
        rows = (_split(line, separator) for line in reversed(lines))  # Rows outvote a title.
        if widths := Counter(len(row) for row in rows if len(row) >= least):
            votes[separator] = widths.most_common(1)[0]
    if not votes:
        raise InputError(
            f"{name} needs at least {least} columns, separated by commas, semicolons, tabs or "
            f"spaces, but has lines such as {lines[-1][:60]!r}. Check the file and its `format`."
        )
    most = max(count for _, count in votes.values())
    return next((mark, width) for mark, (width, count) in votes.items() if 2 * count > most)


def _header_and_start(
    rows: list[Row], plain: list[int], full: list[int], width: int, shape: Shape
) -> tuple[Row | None, int]:
    """Return the column names if there are any, and the line on which the data starts."""
    data = [n for n in full if shape.is_data(rows[n])]
    # A line of bare numbers is a row, if a broken one. Taking it for a title would hide that.
    numbers = [n for n in plain if has_number(rows[n]) and _is_bare(rows[n])]
    filled = max((len(_trimmed(rows[n])) for n in data), default=0)
    named = [
        n
        for n, row in enumerate(rows[: min(numbers, default=len(rows))])
        if min(filled, width) <= len(row) and len(_trimmed(row)) <= width and shape.is_header(row)
    ]
    first = min(data + numbers, default=len(rows))
    if named:
        early = (n for n in reversed(named) if n < first)
        at = max(early, key=lambda n: shape.is_header(rows[n]), default=named[0])
    elif above := [n for n in full if n < first]:
        at = above[-1] if data else above[0]
    else:
        return None, first
    header = (rows[at] + [""] * width)[:width]
    units = rows[at + 1] if at + 1 in plain else []
    if len(units) == width and any(units) and all(c in UNITS or _UNIT.fullmatch(c) for c in units):
        names = zip(header, (unit.strip("()[]") for unit in units), strict=True)
        return [f"{name} ({unit})" if unit else name for name, unit in names], at + 2
    return header, at + 1


def _is_bare(row: Row) -> bool:
    cells = [cell for cell in row if cell]
    return len(cells) > 1 and all(has_number([cell]) for cell in cells)


def _trimmed(row: Row) -> Row:
    return row[: max((k + 1 for k, cell in enumerate(row) if cell), default=0)]
