"""Dates and times of day, in the spellings that programs and spreadsheets write."""

import re
from contextlib import suppress
from datetime import date, datetime

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from devsim.contacts.readers.cells import distinct_and_codes
from devsim.contacts.readers.delimited import Column
from devsim.contacts.readers.table import Cells
from devsim.core.arrays import Array, Integers, Times
from devsim.core.errors import InputError
from devsim.core.time import DAY, HOUR, MINUTE, SECOND

CLOCK = r"\d+:\d\d(:\d\d([.,]\d+)?)?\s*([AaPp][Mm])?"

_PARTS = (
    r"(?i)^(?P<day>.*?)(?:(?:^|T|[\s,]+)(?P<hour>\d{1,4}):(?P<minute>[0-5]\d)"
    r"(?::(?P<second>[0-5]\d)(?:[.,](?P<fraction>\d{1,9})\d*)?)?[\s\x{202f}]*(?P<half>[ap]m)?"
    r"\s*(?P<zone>z|utc|gmt|[-+]\d\d(?::?\d\d)?)?)?$"
)
_LIKE_DATE = re.compile(r".*\d:\d\d.*|\d{1,4}([-/. ])\w{1,9}\1(\d\d|\d{4})|\w+\.? \d+,? \d{4}")
_WEEKDAY = re.compile(r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*", re.I)
_ORDERS = {"dmy": "day first", "mdy": "month first", "ymd": "year first"}
_YEARS = range(1800, 2150)


def looks_like_date(text: str) -> bool:
    return _LIKE_DATE.fullmatch(text[:60]) is not None


def read_dates(cells: Cells, order: str | None) -> Times:
    """Return times since 1970. One with no zone is taken as written, as if it were UTC."""
    kind = cells.values.type
    if not pa.types.is_time(kind):
        target = pa.duration("ns") if pa.types.is_duration(kind) else pa.timestamp("ns")
        with suppress(pa.ArrowInvalid):  # Typed times and plain ISO 8601 need no more than this.
            cells.values[:100].cast(target)
            times = cells.values.cast(target).cast(pa.int64())
            return _without_missing(
                cells, np.asarray(times.fill_null(0)), np.asarray(times.is_null())
            )
    parts = pc.extract_regex(cells.text(), _PARTS)
    part = {field.name: pc.struct_field(parts, field.name).fill_null("") for field in parts.type}
    clock, wrong = _clock(part)
    undated = np.asarray(pc.equal(part["day"], ""))
    if undated.all():
        return _times_of_day(cells, _without_missing(cells, clock, wrong | ~_filled(part["hour"])))
    days, unknown = _days(cells, part["day"], order)
    zoned = _filled(part["zone"])
    wrong |= unknown | (clock >= DAY + SECOND)
    if zoned.any():
        cells.refuse(~zoned & ~wrong, "has no time zone, while other times have one")
    return _without_missing(cells, days * DAY + clock - _zone_offsets(part["zone"]), wrong)


def _without_missing(cells: Cells, times: Times, missing: Array) -> Times:
    if not missing.any():
        return times
    cells.refuse(missing, "is not a date and time, such as 2024-01-31 14:05:00")
    return np.where(missing, times[missing.argmin()], times)


def _filled(text: Column) -> Array:
    return np.asarray(pc.not_equal(text, ""))


def _whole(text: Column) -> Times:
    return np.asarray(pc.utf8_lpad(text, 1, "0").cast(pa.int64()))


def _clock(part: dict[str, Column]) -> tuple[Times, Array]:
    """Return the time since midnight, and which cells have an impossible one."""
    hour, halved = _whole(part["hour"]), _filled(part["half"])
    afternoon = np.asarray(pc.equal(pc.utf8_lower(part["half"]), "pm"))
    clock = (
        np.where(halved, hour % 12 + 12 * afternoon, hour) * HOUR
        + _whole(part["minute"]) * MINUTE
        + _whole(part["second"]) * SECOND
        + _whole(pc.utf8_rpad(part["fraction"], 9, "0"))
    )
    return clock, halved & (hour > 12)


def _zone_offsets(zones: Column) -> Times:
    spelt, codes = distinct_and_codes(zones)
    offsets = []
    for zone in spelt:
        digits = re.sub(r"\D", "", zone).ljust(4, "0")
        offset = int(digits[:2]) * HOUR + int(digits[2:]) * MINUTE
        offsets.append(-offset if zone.startswith("-") else offset)
    return np.array(offsets).take(codes)


def _times_of_day(cells: Cells, clock: Integers) -> Times:
    """Return times that have no date, unless they seem to start again on another day."""
    first = cells.split(clock)[0]
    rows = np.flatnonzero(~cells.table.bad)
    if (back := np.diff(first[rows]) < 0).any():
        raise InputError(
            f"{cells.describe(rows[back.argmax() + 1])} has no date and is earlier than the row "
            "above, so it could be on another day. Add dates, or sort the rows if all share a day."
        )
    return clock


def _days(cells: Cells, text: Column, order: str | None) -> tuple[Times, Array]:
    """Return days since 1970, in the one order that fits the most cells, and which do not fit."""
    spelt, codes = distinct_and_codes(text)
    if len(spelt) > 366 * 100:
        raise InputError(f"{cells.describe(0)} is not a date and time, such as 2024-01-31 14:05.")
    readings = {o: [_day(day, o) for day in spelt] for o in ([order] if order else _ORDERS)}
    fits = {o: sum(day is not None for day in days) for o, days in readings.items()}
    best = [o for o in readings if fits[o] == max(fits.values())]
    if "dmy" in best and all(
        re.fullmatch(r"\d+\.\d+\.\d{4}|\d+-[A-Za-z]+-\d\d|", d) for d in spelt
    ):
        best = ["dmy"]  # No country writes 01.02.2024 or 01-Feb-24 in another order.
    days = readings[best[0]]
    for k, day in enumerate(days):
        if any(readings[other][k] != day for other in best):
            choices = " or ".join(f"{o} ({_ORDERS[o]})" for o in best)
            raise InputError(
                f"{cells.describe(int((codes == k).argmax()))} can be read in more than one way. "
                f"Set `date_order` to {choices}."
            )
    if order is None and any(reading != days for reading in readings.values()):
        cells.table.report.note(f"Dates are read {_ORDERS[best[0]]}.")
    unknown = np.array([day is None for day in days])
    return np.array([day or 0 for day in days])[codes], unknown[codes]


def _day(text: str, order: str) -> int | None:
    """Return days since 1970. `order` applies unless a long year or a month's name settles it."""
    words = " ".join(re.findall(r"\d+|[^\W\d]+", _WEEKDAY.sub("", text)))
    numeric = " ".join(f"%{letter}" for letter in order)
    named = ["%d %b %Y", "%b %d %Y", "%Y %b %d", numeric.replace("m", "b")]
    forms = ["%Y %m %d", numeric.replace("y", "Y"), numeric, *named]
    for form in forms + [form.replace("b", "B") for form in named]:
        with suppress(ValueError):
            if (day := datetime.strptime(words, form).date()).year in _YEARS:
                return (day - date(1970, 1, 1)).days
    return None
