"""A run's log as tidy tables."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from devsim.core.time import SECOND
from devsim.engine.log import Log


def tidy(log: Log, variant: str, replicate: int, ids: Sequence[str] | None = None) -> pd.DataFrame:
    """Return the overall readings or, given the devices' ids, theirs."""
    series = log.series("overall" if ids is None else "devices")
    each = 1 if ids is None else len(ids)
    time = np.concatenate([[], *(times.repeat(each) / SECOND for times, _ in series.values())])
    metric = np.arange(len(series)).repeat([values.size for _, values in series.values()])
    columns: dict[str, Any] = {
        "variant": _text([variant], np.zeros(len(time), int)),
        "replicate": np.full(len(time), replicate),
        "time": time,
    }
    if ids is not None:
        columns["device"] = _text(ids if series else [], np.arange(len(time)) % each)
    columns["metric"] = _text(list(series), metric)
    columns["value"] = np.concatenate([[], *(values.ravel() for _, values in series.values())])
    return pd.DataFrame(columns)


def _text(names: Sequence[str], which: np.ndarray) -> Any:
    return pd.array(list(names), dtype="str").take(which)
