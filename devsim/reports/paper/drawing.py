"""What the paper's figures share."""

from collections.abc import Iterable, Iterator
from string import ascii_lowercase
from typing import Any

import pandas as pd

from devsim.core.units import time_unit
from devsim.reports import style
from devsim.reports.curves import for_log_axis

IPR_FLOOR = 1e-12
"""Figures stop here, above the rounding error of a float32 sketch."""


def band(axes: Any, curve: pd.DataFrame, label: str, unit: float = 1, **look: Any) -> None:
    """Draw the `mean` of a curve against its `time`, shaded from `low` to `high`."""
    time = curve["time"] / unit
    (line,) = axes.plot(time, curve["mean"], label=style.literal(label), **look)
    axes.fill_between(time, curve["low"], curve["high"], color=line.get_color(), alpha=0.2, lw=0)


def time_axis(axes: Any, last: float) -> float:
    """Label the time axis of a run that lasts `last` seconds, and return the unit's seconds."""
    name, unit = time_unit(last)
    axes.set_xlabel(f"time ({name})")
    return unit


def ipr_axes(axes: Any, curves: pd.DataFrame, lowest: float = IPR_FLOOR) -> float:
    """Set up log axes that hold the IPR `curves` down to `lowest`, and return the time unit."""
    unit = time_axis(axes, curves["time"].max())
    times = curves["time"][curves["time"] > 0] / unit
    bottom = max(curves["mean"].min() / 2, lowest, IPR_FLOOR)
    axes.set(xscale="log", yscale="log", ylabel=r"IPR $-\ 1/N$", ylim=(bottom, 1.5))
    if times.nunique() > 1:
        axes.set_xlim(times.min(), times.max())
    return unit


def ipr_band(axes: Any, curve: pd.DataFrame, label: str, unit: float, **look: Any) -> None:
    """Draw what log axes can show of an IPR curve."""
    band(axes, for_log_axis(curve[curve["time"] > 0], IPR_FLOOR / 100), label, unit, **look)


def title(axes: Any, number: int, text: str) -> None:
    letter = ascii_lowercase[number % len(ascii_lowercase)]
    axes.set_title(f"({letter}) {style.literal(text)}", loc="left")


def having(table: pd.DataFrame, metrics: Iterable[str]) -> Iterator[tuple[str, pd.DataFrame]]:
    """Yield each variant that read some of `metrics`, with those readings."""
    readings = table[table["metric"].isin(list(metrics))]
    for variant, rows in readings.groupby("variant", sort=False, observed=True):
        yield str(variant), rows


def named(stem: str, number: int) -> str:
    """Return the file name of a figure that is drawn once for each variant."""
    return f"{stem}-{number + 1}" if number else stem
