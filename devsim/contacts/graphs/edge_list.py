"""Reading a table of links. Ids may be any text, so only the rows below can tell a header."""

import re
from collections.abc import Callable, Mapping
from pathlib import Path

from devsim.contacts.graphs.static import StaticGraph
from devsim.contacts.readers.cells import NUMBER, read_names, read_numbers
from devsim.contacts.readers.files import Bundle, File
from devsim.contacts.readers.layout import Row, Shape, has_number
from devsim.contacts.readers.report import ImportReport
from devsim.contacts.readers.roles import Given, Roles, Schema, assign, role_of
from devsim.contacts.readers.table import Cells, CellTable, read_table
from devsim.core.errors import InputError


def _by_position(table: CellTable, named: Roles) -> Roles:
    """Take the first two columns for the ends, and a third that has numbers but no name."""
    if "i" in named or "j" in named or named.get("weight", 2) < 2:
        return named
    bare = not table.header and len(table.columns) > 2
    numeric = bare and re.fullmatch(NUMBER, table.sample(2, 1)[0].replace(",", "."))
    return {"i": 0, "j": 1} | ({"weight": 2} if numeric else named)


LINKS = Schema("edge_list", [("i", "j", "weight"), ("i", "j")], _by_position)


def read_edge_list(
    path: Path, columns: Given, header: bool | None, decimal: str | None, skip_bad_rows: bool
) -> StaticGraph:
    table = _table(Bundle(path).only(None), columns, header, skip_bad_rows)
    roles = assign(table, LINKS, columns)
    ids, ends = read_names(Cells(table, roles["i"], roles["j"]))
    weights = None
    if "weight" in roles:
        (weights,) = table.good(read_numbers(Cells(table, roles["weight"]), decimal))
    one, other = table.good(*ends)
    return StaticGraph(ids, one, other, weights, notes=tuple(table.report.sentences())).simplified()


def _table(file: File, columns: Given, header: bool | None, skip_bad_rows: bool) -> CellTable:
    asked = columns.values() if isinstance(columns, Mapping) else columns or ()
    wanted = {str(name).casefold() for name in asked}

    def names_columns(row: Row) -> bool:
        known = {cell for cell in row if role_of(cell, LINKS.roles) or cell.casefold() in wanted}
        return header is not False and len(known) > 1 and not has_number(row)

    def read(is_header: Callable[[Row], bool]) -> CellTable:
        return read_table(file, Shape(2, is_header, any), ImportReport(skip_bad_rows))

    table = read(names_columns)
    if table.header:  # "a b" may name the columns, or be the first link.
        is_link = header is None and not _ids(table).isdisjoint(table.header[:2])
        return read(lambda row: False) if is_link else table
    first = [table.sample(column, 1)[0] for column in range(len(table.columns))]
    if header is None:
        header = _is_header(table, first)
    return read(lambda row: row == first) if header else table


def _ids(table: CellTable, start: int = 0) -> set[str]:
    return {name for k in (0, 1) for name in table.sample(k, len(table.lines))[start:]}


def _is_header(table: CellTable, first: Row) -> bool:
    if has_number(first) or len(table.lines) == 1 or not _ids(table, 1).isdisjoint(first):
        return False
    if has_number([table.sample(column, 2)[1] for column in range(len(first))]):
        return True
    raise InputError(
        f"{table.name}, line {table.lines[0]}: {', '.join(first)} could name the columns, or be a "
        "link between two devices that have no other. Set `header` to true or false."
    )
