"""A trace as CSV, as Parquet, or as the connection events of the ONE simulator."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet

from devsim.contacts.network import Block
from devsim.contacts.readers.intervals import merged
from devsim.contacts.trace import Trace, in_order
from devsim.core.arrays import Times
from devsim.core.places import replacing
from devsim.core.text import inert
from devsim.core.time import SECOND


def write_csv(trace: Trace, origin: int, path: Path) -> None:
    """Write the rows of `_table`. A name that ends in .gz, .bz2 or .zst is compressed."""
    _write_text(_table(trace, origin, [*map(inert, trace.ids)]), path)


def write_parquet(trace: Trace, origin: int, path: Path) -> None:
    with replacing(path) as partial:
        pyarrow.parquet.write_table(_table(trace, origin, trace.ids), partial)


def write_one(trace: Trace, path: Path, hosts: Path) -> None:
    """Write CONN events timed from 0, and to `hosts` the device that each host number stands for.

    A contact with no duration lasts for the trace's resolution, or a second if it has none.
    """
    contacts = trace.contacts
    if contacts.until is None:
        contacts = replace(contacts, until=contacts.time + (trace.resolution or SECOND))
    spans = _spans(contacts)
    assert spans.until is not None
    time = np.concatenate([spans.time, spans.until])
    order = np.argsort(time, kind="stable")
    span = order % len(spans)
    events = {
        "time": _seconds(time[order]),
        "event": pa.repeat("CONN", len(time)),
        "i": spans.first[span],
        "j": spans.second[span],
        "state": pc.if_else(order < len(spans), "up", "down"),
    }
    _write_text(pa.table(events), path, include_header=False, delimiter=" ", quoting_style="none")
    _write_text(pa.table({"host": np.arange(trace.size), "id": [*map(inert, trace.ids)]}), hosts)


def _table(trace: Trace, origin: int, ids: Sequence[str]) -> Any:
    """Return time_s, i, j or, for intervals, start_s, end_s, i, j, on the recording's clock."""
    rows = trace.contacts if trace.contacts.until is None else _spans(trace.contacts)
    times = (
        {"time_s": rows.time} if rows.until is None else {"start_s": rows.time, "end_s": rows.until}
    )
    names = pa.array(ids, pa.string())
    columns = {name: _seconds(time + origin) for name, time in times.items()}
    return pa.table(columns | {"i": names.take(rows.first), "j": names.take(rows.second)})


def _spans(contacts: Block) -> Block:
    return in_order(merged(contacts))


def _seconds(time: Times) -> Any:
    whole, rest = np.divmod(time, SECOND)
    return whole + rest / SECOND if rest.any() else whole


def _write_text(table: Any, path: Path, **options: object) -> None:
    with replacing(path) as partial, pa.output_stream(partial) as stream:
        pyarrow.csv.write_csv(table, stream, pyarrow.csv.WriteOptions(**options))
