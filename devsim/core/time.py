"""Simulated time: integer nanoseconds from the start of the run."""

import re
from datetime import timedelta
from decimal import Decimal
from numbers import Real
from typing import Annotated, Any, Self

from pydantic import AfterValidator
from pydantic_core import core_schema

from devsim.core.errors import InputError, suggest

SECOND = 10**9
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
DAY = 24 * HOUR
WEEK = 7 * DAY
YEAR = 365 * DAY + 6 * HOUR

LONGEST = 100 * YEAR
"""The longest window. Twice this still fits in int64, so a time plus a wait never overflows."""

NEVER = 2**63 - 1
"""Later than any event."""

UNITS = {
    name: length
    for length, names in {
        1: "ns nanosecond nanoseconds",
        10**3: "us µs microsecond microseconds",
        10**6: "ms millisecond milliseconds",
        SECOND: "s sec secs second seconds",
        MINUTE: "min m mins minute minutes",
        HOUR: "h hr hrs hour hours",
        DAY: "d day days",
        WEEK: "w week weeks",
        YEAR: "y year years",
    }.items()
    for name in names.split()
}

_TERM = re.compile(r"\s*((?:\d{1,30}(?:\.\d{0,30})?|\.\d{1,30})(?:e[+-]?\d{1,3})?)\s*([a-zµ]*)")


class Duration(int):
    """A length of time in nanoseconds, written by users as `30min`, `1h30min` or bare seconds."""

    @classmethod
    def parse(cls, value: object) -> Self:
        """Read what a user wrote. A plain number is seconds; a `Duration` is kept as it is."""
        if isinstance(value, cls):
            return value
        if isinstance(value, timedelta):
            value = value.total_seconds()
        length = _add_terms(str(value)) if isinstance(value, str | Real) else None
        if length is None:
            raise InputError(
                f"{value!r} is not a length of time. "
                "Write seconds, or a number and a unit such as 30min, 4h or 2d."
            )
        if length > LONGEST:
            raise InputError(f"{value} is longer than the limit of 100 years. Check its unit.")
        return cls(round(length))

    def __str__(self) -> str:
        """Return the exact length, in a form that `parse` reads back."""
        for unit in ("d", "h", "min"):
            if self and self % UNITS[unit] == 0:
                return f"{self // UNITS[unit]}{unit}"
        return f"{Decimal(int(self)).scaleb(-9).normalize():f}s"

    @classmethod
    def __get_pydantic_core_schema__(cls, *_: Any) -> core_schema.CoreSchema:
        return core_schema.no_info_plain_validator_function(
            cls.parse,
            serialization=core_schema.plain_serializer_function_ser_schema(
                str, info_arg=False, return_schema=core_schema.str_schema()
            ),
        )

    @classmethod
    def __get_pydantic_json_schema__(cls, *_: Any) -> dict[str, Any]:
        return {"title": "time", "type": ["string", "number"], "minimum": 0}


def _add_terms(text: str) -> Decimal | None:
    text = text.strip().lower()
    total, position = Decimal(0), 0
    while term := _TERM.match(text, position):
        number, unit = term.groups()
        if not unit and term.span() != (0, len(text)):
            return None  # In "1h30" the 30 could be minutes or seconds.
        if unit and unit not in UNITS:
            raise InputError(f"'{unit}' is not a unit of time. {suggest(unit, UNITS)}")
        total += Decimal(number) * UNITS[unit or "s"]
        position = term.end()
    return total if text and position == len(text) else None


def _positive(duration: Duration) -> Duration:
    if duration == 0:
        raise InputError("This length of time must be at least one nanosecond.")
    return duration


Interval = Annotated[Duration, AfterValidator(_positive)]
"""A `Duration` above zero."""


def readable(time: int) -> str:
    """Return a time rounded for people, such as `8.46 d`."""
    for unit in ("d", "h", "min"):
        if time >= 2 * UNITS[unit]:
            return f"{time / UNITS[unit]:.4g} {unit}"
    return f"{time / SECOND:.4g} s"
