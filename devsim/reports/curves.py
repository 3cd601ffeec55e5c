"""A metric against time or traffic: a curve for each label, and a panel for each group."""

import math
import textwrap
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from devsim.core.units import time_unit, with_unit
from devsim.engine.probe import MISSING
from devsim.reports import style, text
from devsim.results import statistics
from devsim.results.criteria import COSTS
from devsim.results.grouping import Grouping
from devsim.results.measures import Measure, main_measure
from devsim.results.readings import Readings, floor

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

MOST_PANELS, MOST_CURVES = 12, 22


class Look(NamedTuple):
    label: str
    logarithmic: bool = False
    scale: float = 1.0


LOOKS = {
    "ipr_excess": Look("Excess IPR", True),
    "variance": Look("Variance across devices", True),
    "variance_within": Look("Variance within a model", True),
}
"""The metrics of mixing, in the order in which they are shown."""

_QUALITY = ("accuracy", "accuracy_online", "f1", "rmse", "mae", "perplexity", "loss")
_LEFT_TO_TABLES = {"ipr", "ipr_error", "contacts", "train_steps", "exchanges_started"}


def worth_drawing(results: Readings, measured: Sequence[str]) -> list[str]:
    """Put the metrics in order: the main one, for each group too, and then the others for all."""
    main, usual = main_measure(results), [*_QUALITY, *LOOKS]

    def place(one: Measure) -> tuple[bool, bool, int]:
        is_main = bool(main and one[1:3] == main[1:3])
        return one != main, not is_main, usual.index(one.kind) if one.kind in usual else len(usual)

    shown = [
        one
        for one in (Measure.of(name, results.device_groups) for name in measured)
        if one.name not in _LEFT_TO_TABLES and not one.name.endswith(MISSING)
        if not (one.group and main and place(one)[1])
    ]
    return [one.name for one in sorted(shown, key=place)] or list(measured)


def panels(
    figure: "Figure",
    layout: Grouping,
    height: float = 2.2,
    legend: bool = True,
    width: float | None = None,
) -> Iterator[tuple["Axes", dict[str, str]]]:
    """Size a figure, and yield each panel with its variants by label."""
    groups, legend = list(layout.groups.items())[:MOST_PANELS], legend and len(layout.labels) > 1
    width = width or (style.PAGE if legend or len(groups) > 1 else 5)
    columns = min(2 if len(groups) == 4 else 3, len(groups), max(int(width / 2.3), 1))
    rows, is_beside = math.ceil(len(groups) / columns), len(groups) == 1 and width >= 5
    if is_beside:
        figure.set_size_inches(width, height + 0.8)
    else:
        legend_rows = math.ceil(len(layout.labels[:MOST_CURVES]) / _legend_columns(layout, width))
        figure.set_size_inches(width, rows * height + 0.3 + 0.18 * legend_rows * legend)
    grid = list(figure.subplots(rows, columns, sharex=True, sharey=True, squeeze=False).flat)
    for index in range(len(groups), len(grid)):
        grid[index].remove()
        grid[index - columns].tick_params(labelbottom=True)
    for axes, (group, members) in zip(grid, groups, strict=False):
        axes.set_title(style.literal(group, int(12.5 * width / columns)))
        yield axes, dict(list(members.items())[:MOST_CURVES])
    if legend:
        add_legend(figure, layout, is_beside)


def label_axes(figure: "Figure", x: str, y: str) -> None:
    for axes in figure.axes:
        spec = axes.get_subplotspec()
        axes.set_xlabel(style.literal(x) if axes.xaxis.get_tick_params()["labelbottom"] else "")
        axes.set_ylabel(style.literal(y) if spec and spec.is_first_col() else "")


class Chart:
    """One metric of some variants, against time or a running count."""

    def __init__(self, results: Readings, metric: str, against: str, layout: Grouping) -> None:
        self._look, self._against, self._layout = look_of(results, metric), against, layout
        table = _points(results, metric, against)
        shown = [variant for members in layout.groups.values() for variant in members.values()]
        table = table[table["variant"].isin(shown)]
        if self._look.logarithmic:
            table = for_log_axis(table, _lowest_shown(table, floor(results, metric)))
        self._x_label, x_unit = x_axis(table["x"], against)
        self._table = table = table.assign(x=table["x"] / x_unit)
        table[["mean", "low", "high"]] *= self._look.scale
        self._log_x, self._rows = _spans_decades(table), dict(list(table.groupby("variant")))

    def fill(self, figure: "Figure", width: float | None = None) -> None:
        """Draw a panel for each group."""
        for axes, members in panels(figure, self._layout, width=width):
            for label, variant in members.items():
                self._curve(axes, variant, style.line(self._layout.place(label)))
        self._scale(figure.axes[0])
        fit_to_means(figure.axes[0], self._table["mean"], self._look.logarithmic)
        label_axes(figure, self._x_label, self._look.label)

    def draw_on(self, axes: "Axes") -> None:
        """Draw every curve on a user's axes, in their style and beside what they hold."""
        was_empty, groups = not axes.has_data(), self._layout.groups
        for group, members in groups.items():
            for label, variant in members.items():
                text = f"{label}, {group}" if len(groups) > 1 else label
                # A label keeps its colour from panel to panel, whichever others are shown.
                look = (
                    style.cycled(self._layout.place(label))
                    if was_empty and len(groups) == 1
                    else {}
                )
                self._curve(axes, variant, look | {"label": style.literal(text)})
        if was_empty:
            self._scale(axes)
        axes.set_xlabel(axes.get_xlabel() or style.literal(self._x_label))
        axes.set_ylabel(axes.get_ylabel() or style.literal(self._look.label))
        if len(axes.lines) > 1:
            axes.legend()

    def _curve(self, axes: "Axes", variant: str, look: dict[str, Any]) -> None:
        if (rows := self._rows.get(variant)) is None:
            return
        if self._against != "time" and not rows["x"].any():
            # What sends nothing has no curve against bytes, only a level that it ends at.
            (line,) = axes.plot([], [], **look)
            level = rows["mean"].iloc[-1]
            axes.axhline(level, linewidth=0.8, color=line.get_color(), ls=line.get_linestyle())
            return
        rows = rows[rows["x"] > 0] if self._log_x else rows
        (line,) = axes.plot(
            rows["x"], rows["mean"], **{"marker": "o"} | look if len(rows) <= 5 else look
        )
        band = rows["x"], rows["low"], rows["high"]
        axes.fill_between(*band, color=line.get_color(), alpha=0.16, linewidth=0)

    def _scale(self, axes: "Axes") -> None:
        if self._table["mean"].notna().any():
            axes.set(xscale="log" if self._log_x else axes.get_xscale())
            axes.set(yscale="log" if self._look.logarithmic else axes.get_yscale())


def draw(
    figure: "Figure",
    results: Readings,
    metric: str,
    against: str = "time",
    width: float | None = None,
) -> None:
    Chart(results, metric, against, results.layout).fill(figure, width)


def look_of(results: Readings, metric: str) -> Look:
    values = results.metrics.loc[results.metrics["metric"] == metric, "value"]
    if metric in COSTS:
        unit, size = COSTS[metric].unit_for(values.max())
        return Look(f"{COSTS[metric].words} ({unit})", scale=1 / size)
    if (measure := Measure.of(metric, results.device_groups)).kind in _QUALITY:
        label = with_unit(f"Mean {measure.words}", measure.unit)
        look = Look(textwrap.fill(label, 36), scale=measure.scale)
    elif measure.is_share:
        look = Look(textwrap.fill(with_unit(measure.title, measure.unit), 36), scale=measure.scale)
    else:
        look = LOOKS.get(metric, Look(measure.title, measure.kind in LOOKS))
    wide = values.min() > 0 and values.max() > 100 * values.min()
    return look._replace(logarithmic=look.logarithmic or (wide and not measure.is_share))


def _points(results: Readings, metric: str, against: str) -> pd.DataFrame:
    """Return the metric's curves with `x`: the time, or the mean of another metric at that time."""
    table = statistics.curve(results.metrics, metric, results.report.confidence)
    if against == "time":
        return table.assign(x=table["time"])
    other = statistics.curve(results.metrics, against)[["variant", "time", "mean"]]
    return table.merge(other.rename(columns={"mean": "x"}), on=["variant", "time"])


def _lowest_shown(table: pd.DataFrame, rounding: float) -> float:
    """Cut short the curves that plunge to the rounding floor, if they would flatten the others."""
    least = table.groupby("variant")["mean"].min()
    if (least > rounding).all() or (least <= rounding).all():
        return rounding
    return float(
        max(rounding, min(1e-3 * least[least > rounding].min(), 1e-10 * table["mean"].max()))
    )


def for_log_axis(table: pd.DataFrame, lowest: float) -> pd.DataFrame:
    """Blank what is below the floor, and carry the band over to the log scale, to first order."""
    mean = table["mean"].where(table["mean"] > lowest)
    factor = np.exp(((table["high"] - mean) / mean).clip(upper=100))
    return table.assign(mean=mean, low=mean / factor, high=mean * factor)


def x_axis(values: pd.Series, against: str) -> tuple[str, float]:
    """Return the label of an axis of time or of a count, and the size of its unit."""
    largest = float(np.max(values.to_numpy(), initial=0.0))
    if against == "time":
        unit, size = time_unit(largest)
        return f"Time ({unit})", size
    if against not in COSTS:
        return Measure.of(against, ()).title, 1.0
    unit, size = COSTS[against].unit_for(largest)
    return f"{COSTS[against].words} by all devices ({unit})", size


def _spans_decades(table: pd.DataFrame) -> bool:
    """Whether a linear axis would squeeze some curve, or most readings, into its first tenth."""
    positive = table[table["x"] > 0]
    if positive["x"].nunique() < 5:
        return False
    return bool(positive.groupby("variant")["x"].median().min() < positive["x"].max() / 12)


def fit_to_means(axes: "Axes", means: pd.Series, logarithmic: bool) -> None:
    """Keep the wide bands of few replicates from flattening the curves."""
    forth, back = (np.log, np.exp) if logarithmic else (np.asarray, np.asarray)
    if (finite := means[np.isfinite(means)]).empty:
        return
    low, high = forth(finite.min()), forth(finite.max())
    if high > low:
        bottom, top = axes.get_ylim()
        slack = 0.2 * (high - low)
        axes.set_ylim(max(bottom, float(back(low - slack))), min(top, float(back(high + slack))))


def _legend_columns(layout: Grouping, width: float) -> int:
    widest = max(min(len(text.for_page(label)), 40) for label in layout.labels[:MOST_CURVES])
    return max(1, int(16 * width) // (widest + 10))


def add_legend(figure: "Figure", layout: Grouping, is_beside: bool, markers: str = "") -> None:
    from matplotlib.lines import Line2D

    labels = layout.labels[:MOST_CURVES]
    texts = [style.literal(label, 40, 3) for label in labels]
    lines = [Line2D([], [], **style.line(layout.place(label))) for label in labels]
    for line, label in zip(lines, labels if markers else (), strict=False):
        line.set(linestyle="", marker=markers[layout.place(label) % len(markers)], markersize=6)
    if is_beside:
        figure.legend(lines, texts, loc="outside right upper", ncols=math.ceil(len(texts) / 14))
    else:
        columns = _legend_columns(layout, figure.get_figwidth())
        figure.legend(lines, texts, loc="outside lower center", ncols=columns)
