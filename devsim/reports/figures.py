"""The figures of a report."""

import logging
from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from devsim.core.units import with_unit
from devsim.reports import curves, style
from devsim.reports.results import Results
from devsim.reports.tables import is_informative
from devsim.results.criteria import COSTS, finished, last_readings
from devsim.results.front import front
from devsim.results.measures import Measure, main_measure
from devsim.results.ranking import Ranking
from devsim.scenario.report import Drawing

log = logging.getLogger(__name__)

MOST_METRICS = 24
MARKERS = "osD^vP<>Xph*"
"""One more than there are colours, so that no two variants share both."""


def lead(results: Results) -> Iterator[Drawing]:
    """Yield the main figure for a full page and for one column. Call within `style.styled()`."""
    for metric in _drawn(results)[:1]:
        yield _curves(results, metric, "time", style.PAGE)
        yield _curves(results, metric, "time", style.COLUMN)._replace(name=f"{metric}_column")


def of_leaderboard(board: Ranking) -> Drawing:
    """Draw a row for each label, with the best at the top, and a mark for each group."""
    groups = dict(list(board.table.groupby("group", sort=False)))
    labels = next(iter(groups.values()))["label"].tolist()
    figure = style.new_figure(5.5, 0.9 + 0.19 * len(labels))
    axes = figure.subplots()
    for index, (group, rows) in enumerate(groups.items()):
        rows = rows.set_index("label").loc[labels]
        half = (rows["high"] - rows["mean"]).where(rows["replicates"] > 2, 0)
        places = np.arange(len(labels)) + 0.4 * (index + 0.5) / len(groups) - 0.2
        axes.errorbar(
            rows["mean"], places, xerr=half, fmt=MARKERS[index % len(MARKERS)], markersize=5,
            fillstyle="none" if index else "full", elinewidth=0.7, label=style.literal(group),
        )  # fmt: skip
    axes.set_yticks(range(len(labels)), [style.literal(label, 40, 1) for label in labels])
    axes.set_ylim(len(labels) - 0.4, -0.6)
    axes.set_xlabel(style.literal(with_unit(board.criterion.heading, board.criterion.unit)))
    figure.legend(loc="outside upper center", ncols=min(len(groups), 4))
    return Drawing("leaderboard", f"{board.criterion.title}.", figure)


def _drawn(results: Results) -> list[str]:
    largest = results.metrics["value"].abs().groupby(results.metrics["metric"], sort=False).max()
    return curves.worth_drawing(results, list(largest.index[largest > 0]))[:MOST_METRICS]


def drawings(results: Results, rankings: Mapping[str, Ranking]) -> Iterator[Drawing]:
    """Yield the scenario's own figures, and then the usual ones that follow the lead."""
    for plot in results.report.figures:
        try:
            main = main_measure(results)
            names = dict.fromkeys([main.name if main else "", *plot.device_metrics])
            devices = pd.concat(map(results.device_readings, names), ignore_index=True)
            yield from plot.draw(replace(results, device_source=devices))
        except Exception as error:
            log.warning("The figure '%s' could not be drawn: %r", plot.kind, error)
    drawn = _drawn(results)
    for ranking in [one for one in rankings.values() if _with_intervals(one)][:1]:
        yield _differences(results, ranking)
    if (main := main_measure(results)) and main.name in drawn:
        for cost in (name for name in COSTS if name in drawn and name != main.name):
            yield _curves(results, main.name, cost)
            if rankings and len(results.layout.labels) > 1:
                yield from _front(results, next(iter(rankings.values())), cost)
        yield from _of_devices(results, main)
    for metric in drawn[1:]:
        yield _curves(results, metric, "time")


def _with_intervals(ranking: Ranking) -> list[str]:
    rows, unit = ranking.table.itertuples(), ranking.criterion.unit
    return [row.variant for row in rows if is_informative(row, unit)]


def _curves(results: Results, metric: str, against: str, width: float | None = None) -> Drawing:
    figure = style.new_figure()
    curves.draw(figure, results, metric, against, width)
    caption = f"{' '.join(figure.axes[0].get_ylabel().split())} against {against}."
    if results.metrics["replicate"].nunique() > 1:
        level = f"{100 * results.report.confidence:g}%"
        caption += f" Lines are means over replicates, with {level} confidence bands."
    if against == "bytes":
        caption += " A level line is the final value of a variant that sends nothing."
    recorded = set(results.metrics.loc[results.metrics["metric"] == metric, "variant"])
    if missing := results.metrics["variant"].nunique() - len(recorded):
        caption += f" It is not recorded in {missing} of the variants, which have no line."
    name = metric if against == "time" else f"{metric}_by_{against}"
    return Drawing(name, caption + _left_out(results), figure)


def _front(results: Results, ranking: Ranking, cost: str) -> Iterator[Drawing]:
    if (table := front(results, ranking, cost)).empty:
        return
    label, unit = curves.x_axis(table["cost"], cost)
    table, paid = table.assign(x=table["cost"] / unit), table.loc[table["cost"] > 0, "cost"] / unit
    figure, runs = style.new_figure(), ranking.table.set_index("variant")["replicates"]
    is_alone = len(results.layout.groups) == 1
    width = style.COLUMN if is_alone else style.PAGE
    height = 2.2 + 0.1 * len(results.layout.labels) * is_alone  # The legend goes below.
    for axes, members in curves.panels(figure, results.layout, height, False, width):
        own = table[table["variant"].isin(list(members.values()))].sort_values("x")
        best = own[own["on_front"]]
        axes.step(best["x"], best["mean"], where="post", color="0.6", linewidth=0.8)
        for row in own.itertuples():
            place = results.layout.place(row.label)
            look = {"color": style.line(place)["color"], "fmt": MARKERS[place % len(MARKERS)]}
            fill = "full" if row.on_front else "none"
            half = row.high - row.mean if runs[row.variant] > 2 else 0
            axes.errorbar(
                row.x, row.mean, half, markersize=6, fillstyle=fill, elinewidth=0.7, **look
            )
    if paid.max() > 30 * paid.min():
        figure.axes[0].set_xscale("symlog", linthresh=10 ** np.floor(np.log10(paid.min())))
    curves.add_legend(figure, results.layout, False, MARKERS)
    curves.label_axes(figure, label, with_unit(ranking.criterion.heading, ranking.criterion.unit))
    caption = (
        f"{ranking.criterion.title} against all the {COSTS[cost].words.lower()}. Filled marks are "
        "the front: by the means, no other variant is better for as little."
    )
    yield Drawing(f"front_{cost}", caption + _left_out(results), figure)


def _of_devices(results: Results, main: Measure) -> Iterator[Drawing]:
    rows = finished(results, results.device_readings(main.name))
    by_variant = dict(list(last_readings(rows).dropna().groupby("variant")["value"]))
    if not by_variant:
        return
    figure = style.new_figure()
    for axes, members in curves.panels(figure, results.layout):
        for index, variant in enumerate(members.values()):
            if variant in by_variant:
                axes.ecdf(main.scale * by_variant[variant].to_numpy(), **style.line(index))
    label = with_unit(f"A device's final {main.words}", main.unit)
    curves.label_axes(figure, label, "Share of devices at or below")
    caption = f"How final {main.words} is spread over devices, with all replicates pooled."
    yield Drawing(f"{main.name}_of_devices", caption + _left_out(results), figure)


def _differences(results: Results, ranking: Ranking) -> Drawing:
    layout, criterion = results.layout, ranking.criterion
    labels, rows = layout.labels[: curves.MOST_CURVES], ranking.table.set_index("variant")
    figure, bounded = style.new_figure(), _with_intervals(ranking)
    for axes, members in curves.panels(figure, layout, 0.6 + 0.2 * len(labels), legend=False):
        axes.axvline(0, color="black", linewidth=0.6)
        for index, variant in enumerate(members.values()):
            row, colour = rows.loc[variant], style.line(index)["color"]
            if row["verdict"] == "reference":
                axes.plot(0, index, "D", color=colour, markerfacecolor="white")
            else:
                half = row["difference_high"] - row["difference"] if variant in bounded else 0
                axes.errorbar(row["difference"], index, xerr=half, fmt="o", color=colour, capsize=2)
        ticks = [style.literal(label, 40, 1) for label in labels]
        axes.set_yticks(range(len(labels)), ticks)
        axes.set_ylim(len(labels) - 0.5, -0.5)
    curves.label_axes(
        figure, with_unit("Difference", criterion.unit_of_differences or criterion.unit), ""
    )
    caption = (
        f"{criterion.title}: paired differences from the reference (the open diamond), with "
        "corrected intervals. One that crosses zero is within noise, as is a point that has none."
    )
    return Drawing(f"{criterion.name}_differences", caption + _left_out(results), figure)


def _left_out(results: Results) -> str:
    layout = results.layout
    if len(layout.groups) <= curves.MOST_PANELS and len(layout.labels) <= curves.MOST_CURVES:
        return ""
    return (
        f" At most {curves.MOST_PANELS} groups of {curves.MOST_CURVES} variants are drawn; "
        "the tables have all."
    )
