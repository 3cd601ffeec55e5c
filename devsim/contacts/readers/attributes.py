"""What is known of the devices, from a table with a row for each."""

from collections.abc import Sequence

from devsim.contacts.readers.cells import read_names
from devsim.contacts.readers.files import Bundle
from devsim.contacts.readers.layout import Row, Shape, has_number
from devsim.contacts.readers.options import Recording
from devsim.contacts.readers.report import ImportReport
from devsim.contacts.readers.roles import role_of
from devsim.contacts.readers.table import Cells, CellTable, read_table
from devsim.core.errors import InputError


def read_attributes(
    options: Recording, ids: Sequence[str], report: ImportReport
) -> dict[str, list[str]]:
    """Return each attribute's value for each of `ids`: empty for a device that has no row."""
    assert options.attributes is not None
    devices = set(ids)

    def is_data(row: Row) -> bool:
        return row[0] in devices or has_number(row[:1])

    def is_header(row: Row) -> bool:
        return devices.isdisjoint(row) and any(map(_names_id, row))

    file = Bundle(options.attributes).only(None)
    table = read_table(file, Shape(2, is_header, is_data), ImportReport())
    keys = [k for k, name in enumerate(table.header or ()) if _names_id(name)] or [0]
    size = len(table.lines)
    key = max(keys, key=lambda k: len(devices.intersection(table.sample(k, size))))
    others = [k for k in range(len(table.columns)) if k != key]
    values = list(zip(*(table.sample(k, size) for k in others), strict=True))
    cells = Cells(table, key)
    names, (codes,) = read_names(cells)
    rows: dict[str, tuple[str, ...]] = {}
    for row, code in enumerate(codes):
        if rows.setdefault(names[code], values[row]) != values[row]:
            raise InputError(f"{cells.describe(row)} has another, different row. Keep one.")
    if devices.isdisjoint(rows):
        raise InputError(
            f"No id in {table.title(key)} of {table.name} is a device of the trace, whose ids are "
            f"like '{ids[0]}'. Put the ids in the first column, or name their column 'id'."
        )
    titles = _titles(table, others, options.attribute_names)
    report.note(
        f"Attributes from {table.name}: {', '.join(titles)}. Devices without a row: "
        f"{len(devices.difference(rows)):,}. Rows of other devices: {len(rows.keys() - devices):,}."
    )
    return {
        title: [rows[name][k] if name in rows else "" for name in ids]
        for k, title in enumerate(titles)
    }


def _names_id(cell: str) -> bool:
    return cell.lower() == "index" or role_of(cell, ["id"]) is not None


def _titles(table: CellTable, columns: list[int], given: Sequence[str]) -> Sequence[str]:
    if given and len(given) != len(columns):
        raise InputError(
            f"`attribute_names` has {len(given)} names, but {table.name} has {len(columns)} "
            "columns besides the id. Name each."
        )
    header = table.header or [""] * len(table.columns)
    titles = given or [header[k] or f"column{k + 1}" for k in columns]
    if len(set(titles)) < len(titles):
        raise InputError(f"Two columns of {table.name} share a name. Set `attribute_names`.")
    return titles
