"""Tables given from Python. They become Parquet, so that they are read as any file is."""

import hashlib
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.parquet

from devsim.core.errors import InputError
from devsim.core.places import cache, replacing


def stored(data: Any) -> Path:
    """Save a table in the cache, under a name that its content decides."""
    buffer = as_parquet(data)
    path = cache("data") / f"data-{hashlib.sha256(buffer).hexdigest()[:20]}.parquet"
    with replacing(path) as partial:
        partial.write_bytes(buffer)
    return path


def as_parquet(data: Any) -> bytes:
    content = pa.BufferOutputStream()
    pyarrow.parquet.write_table(_as_table(data), content)
    return bytes(content.getvalue())


def _as_table(data: Any) -> Any:
    try:
        frame = _as_frame(data)
        if any(frame.index.names) or isinstance(frame.index, pd.DatetimeIndex):
            frame = frame.reset_index(names=[name or "time" for name in frame.index.names])
        columns = [
            pa.array(column.astype("string") if column.dtype == object else column)
            for _, column in frame.items()
        ]
        return pa.table(columns, names=[str(name) for name in frame.columns])
    except (ValueError, TypeError, pa.ArrowException) as error:
        raise InputError(
            f"`data` is not a table ({error}). Give a DataFrame, a dict of columns, a tuple of "
            "arrays (t, i, j), or a list of rows."
        ) from None


def _as_frame(data: Any) -> Any:
    if isinstance(data, tuple) and len(data) == 3:
        return pd.DataFrame(dict(zip("tij", map(pd.array, data), strict=True)))
    if isinstance(data, tuple):
        return pd.DataFrame(dict(enumerate(map(pd.array, data))))
    return pd.DataFrame(data)
