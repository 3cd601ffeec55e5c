"""The roles in a contact table whose header does not give them, if only one reading fits."""

import re
from itertools import combinations

import numpy as np

from devsim.contacts.readers.cells import GROUPED
from devsim.contacts.readers.dates import CLOCK, looks_like_date
from devsim.contacts.readers.roles import Roles, advice
from devsim.contacts.readers.table import CellTable
from devsim.contacts.readers.times import unix_unit
from devsim.core.errors import InputError

_ROWS = 5000
_WIDEST = 24
_MOSTLY = 0.9
"""One bad cell should be reported with its line, not change what its column is taken for."""


class _Profile:
    """What a sample of one column looks like."""

    def __init__(self, table: CellTable, column: int) -> None:
        rows = np.linspace(0, len(table.lines) - 1, min(_ROWS, len(table.lines))).astype(int)
        self.cells = [str(cell).strip() for cell in table.columns[column].take(rows).to_pylist()]
        numbers = [_number(cell) for cell in self.cells]
        known = np.array([number for number in numbers if number is not None])
        enough = min(_MOSTLY * len(rows), max(len(rows) - 1, 1))
        self.values = {c if n is None else n for c, n in zip(self.cells, numbers, strict=True)}
        self.numeric = len(known) >= enough
        self.dated = not self.numeric and sum(map(_is_date, self.cells)) >= enough
        self.stamped = self.dated or (self.numeric and bool(unix_unit(known.min(), known.max())))
        self.sorted = self.numeric and bool((np.diff(known) >= 0).all())
        self.can_be_id = not self.dated and not (self.numeric and (known % 1).any())
        self.can_be_id &= any(self.cells)


def _number(cell: str) -> float | None:
    try:
        return number if np.isfinite(number := float(_digits(cell))) else None
    except ValueError:
        return None


def _digits(cell: str) -> str:
    return re.sub(r"\D", "", cell) if GROUPED.fullmatch(cell) else cell.replace(",", ".")


def _is_date(cell: str) -> bool:
    return looks_like_date(cell) and not re.fullmatch(r"(\w\w:){5}\w\w", cell)


def infer_contacts(table: CellTable, named: Roles) -> Roles:
    """Return t, i and j. The two ids share values, and the time is stamped, sorted or varied."""
    if konect := _konect(table):
        return konect
    if table.sample(1, 1) == ["CONN"]:
        raise InputError(f"{table.name} holds the ONE's CONN events. Set `format` to one.")
    if len(table.columns) > _WIDEST or {"end", "duration"} & set(named):
        return named
    columns = [_Profile(table, k) for k in range(len(table.columns))]
    dates = {
        k + 1: k
        for k, column in enumerate(columns[:-1])
        if column.dated and re.fullmatch(CLOCK, columns[k + 1].cells[0])
    }
    time = named.get("t", named.get("start", named.get("date")))
    ids = {named[role] for role in "ij" if role in named}
    readings = [
        {"t": t, "i": i, "j": j}
        for i, j in _pairs(columns, ids, time)
        for t in ([time] if time is not None else _times(columns, i, j))
        if t not in dates.values() or time is not None
    ]
    stamped = [roles for roles in readings if columns[roles["t"]].stamped]
    readings = stamped or readings
    if len(readings) > 1:
        choices = " or ".join(_spell(roles, len(columns)) for roles in readings[:6])
        raise InputError(
            f"The columns of {table.name} can be read in more than one way: {choices}. "
            + advice(table, ("t", "i", "j"))
            + " For intervals the roles are i, j, start and end."
        )
    if not readings or not (time is not None or _is_time(columns, **readings[0])):
        return named
    date = dates.get(readings[0]["t"], named.get("date"))
    return readings[0] | ({} if date is None else {"date": date})


def _konect(table: CellTable) -> Roles | None:
    above = table.layout.above if table.layout else []
    if not above or not (kind := re.match(rb"%\s*(sym|asym|bip)\b", above[0])):
        return None
    if kind[1] == b"bip" or len(table.columns) != 4:
        raise InputError(
            f"{table.name} is a KONECT network that is bipartite or has no times, so its rows are "
            "not contacts between devices. Set `columns` to read it all the same."
        )
    return {"i": 0, "j": 1, "t": 3}


def _pairs(columns: list[_Profile], named: set[int], time: int | None) -> list[tuple[int, int]]:
    """Return the pairs of columns that could be the two devices."""
    if len(named) == 2:
        return [(min(named), max(named))]
    if _is_sociopatterns(columns) and not named and time in (None, 0):
        return [(1, 2)]
    free = [k for k, column in enumerate(columns) if column.can_be_id and k != time]
    overlap = {
        (i, j): _overlap(columns[i], columns[j])
        for i, j in combinations(free, 2)
        if named <= {i, j} and np.mean(np.equal(columns[i].cells, columns[j].cells)) <= 0.5
    }
    alike = [(i, j) for i, j in overlap if columns[i].numeric == columns[j].numeric]
    if kindred := [pair for pair in overlap if overlap[pair] >= 0.2]:
        # Two columns of groups share values too. The devices would then be the more varied pair.
        most = max(len(columns[i].values | columns[j].values) for i, j in kindred)
        finer = [pair for pair in alike if min(len(columns[k].values) for k in pair) > most]
        return kindred + finer
    if len(columns[0].cells) < 20:  # Too few rows for a device to show on both sides.
        return alike
    sharing = [pair for pair in alike if overlap[pair]]
    return sharing if len(columns) == 3 or not sharing else alike


def _overlap(one: _Profile, other: _Profile) -> float:
    return len(one.values & other.values) / len(one.values | other.values)


def _is_sociopatterns(columns: list[_Profile]) -> bool:
    """Return whether these are `t i j Ci Cj`, in which the last two give each device's group."""
    filled = [column for column in columns if any(column.cells)]
    if [column.numeric for column in filled] != [True, True, True, False, False]:
        return False
    ids, groups = columns[1].cells + columns[2].cells, columns[3].cells + columns[4].cells
    return _MOSTLY * len(set(zip(ids, groups, strict=True))) <= len(set(ids)) > len(set(groups))


def _times(columns: list[_Profile], i: int, j: int) -> list[int]:
    others = [k for k, c in enumerate(columns) if k not in (i, j) and (c.numeric or c.dated)]
    return [k for k in others if len(columns[k].values) > 1 or columns[k].stamped] or others


def _is_time(columns: list[_Profile], t: int, i: int, j: int) -> bool:
    """Return whether there is a reason to think column `t` a time, rather than a weight."""
    time, devices = columns[t], columns[i].values | columns[j].values
    return time.stamped or (time.sorted and len(time.values) > 1) or len(time.values) > len(devices)


def _spell(roles: Roles, width: int) -> str:
    by_column = {column: role for role, column in roles.items()}
    return ",".join(by_column.get(k, "_") for k in range(width))
