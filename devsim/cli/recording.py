"""The options that every command that reads a trace shares."""

import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

from devsim.core.errors import InputError

_OPTIONS = {
    "Reading": {
        "format": "table (default), one, haggle, cabspotting, positions, sumo, kth or wifi.",
        "columns": "Each column's role in order, as in t,i,j (_ skips one), or t=when,i=a,j=b.",
        "member": "Which file of an archive or folder to read.",
        "time_unit": "What 1 means in numeric times, such as ms. Seconds by default.",
        "date_order": "dmy, mdy or ymd, where the dates leave it open.",
        "decimal": "point or comma, where the numbers leave it open.",
        "skip_bad_rows": "Drop and count malformed rows, rather than stop.",
    },
    "Making contacts": {
        "ping": "Intervals: time between the contacts of one interval (20s).",
        "radius": "Positions: radio range in metres (100).",
        "coordinates": "Positions: whether x and y are metres or degrees.",
        "interpolate": "Positions: fill gaps up to this long between fixes.",
        "bin": "A pair meets at most once a bin (60s for positions, 1h for Wi-Fi).",
        "session": "Wi-Fi: how long a client stays after a row (20min).",
    },
    "Choosing": {
        "start": "A time as in the file, a date, or a time after the file's first (2d).",
        "end": "The window's last instant, written like --start.",
        "devices": "Keep only these ids, as in 3,5,8.",
        "without": "Leave out these ids.",
        "attributes": "A table with a row for each device.",
        "attribute_names": "Names for its columns after the id, if it has no header.",
        "where": "Keep devices by attribute, as in class=PC,MP. May be repeated.",
        "core": "Keep the largest group of devices that all reach each other.",
    },
}
_TYPES = {"skip_bad_rows": bool, "core": bool, "where": list[str] | None}
_TRACE = typer.Argument(metavar="TRACE", help="A file or folder, or a name from `trace list`.")


def reads_trace(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command TRACE and the reading options. Its first parameter gets the `Recorded`."""
    keyword = functools.partial(inspect.Parameter, kind=inspect.Parameter.KEYWORD_ONLY)
    shared = [
        keyword(
            name,
            default=False if _TYPES.get(name) is bool else None,
            annotation=Annotated[
                _TYPES.get(name, str | None),
                typer.Option(_flag(name), help=text, rich_help_panel=panel, show_default=False),
            ],
        )
        for panel, options in _OPTIONS.items()
        for name, text in options.items()
    ]
    trace = inspect.Parameter(
        "trace", inspect.Parameter.POSITIONAL_OR_KEYWORD, annotation=Annotated[str, _TRACE]
    )

    @functools.wraps(command)
    def run(trace: str, **arguments: Any) -> None:
        keys = {option.name: value for option in shared if (value := arguments.pop(option.name))}
        command(_source(trace, keys), **arguments)

    parameters = [trace, *list(inspect.signature(command).parameters.values())[1:], *shared]
    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run


def _flag(key: object) -> str:
    return "--" + str(key).replace("_", "-")


def _source(trace: str, keys: dict[str, Any]) -> object:
    from pydantic import ValidationError

    from devsim.contacts.catalogue import entries
    from devsim.contacts.recorded import Recorded

    is_file = Path(trace).expanduser().exists()
    if not is_file and trace not in entries():
        raise InputError(f"{trace} is neither a file nor a name from `devsim trace list`.")
    if "where" in keys:
        keys["where"] = dict(condition.partition("=")[::2] for condition in keys["where"])
    try:
        return Recorded.model_validate({"path" if is_file else "name": trace, **keys})
    except ValidationError as error:
        first = error.errors()[0]
        message = first["msg"].removeprefix("Value error, ")
        raise InputError(f"{_flag(first['loc'][0])}: {message}") from None
