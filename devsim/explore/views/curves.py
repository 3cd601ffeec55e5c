"""The branches' curves over a strip of contact activity, and their values at the cursor."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from bokeh.models import ColumnDataSource, Range1d
from markupsafe import Markup

from devsim.core.arrays import Array
from devsim.core.time import SECOND
from devsim.core.units import time_unit
from devsim.explore.branches import Branch
from devsim.explore.exploration import Exploration
from devsim.explore.views.parts import DECADES_BELOW, INK, MUTED, Chart, Text, card, colour, key

FLOOR = 1e-14
"""Below this, a logarithmic axis would show rounding error."""


class Metric(NamedTuple):
    name: str
    header: str
    title: str
    is_logarithmic: bool = True

    def drawn(self, values: Array) -> Array:
        return np.where(values > FLOOR, values, np.nan) if self.is_logarithmic else 100 * values

    def cell(self, value: float | None, parents: float | None) -> Markup:
        if value is None:
            return Markup("&ndash;")
        if self.is_logarithmic:
            return Markup("{:.2e}").format(value)
        gain = "" if parents is None else f" {100 * (value - parents):+.1f}"
        return Markup("{:.1%}<small>{}</small>").format(value, gain)


METRICS = (
    Metric("accuracy", "Accuracy", "Mean accuracy (%)", is_logarithmic=False),
    Metric("ipr_excess", "Excess IPR", "Excess IPR: lower is better mixed"),
    Metric("variance", "Variance", "Variance across devices"),
)


class Curves:
    def __init__(self, exploration: Exploration) -> None:
        self._exploration = exploration
        unit, seconds = time_unit(exploration.network.end / SECOND)
        self._unit = seconds * SECOND
        self._x = exploration.times / self._unit
        span = Range1d(start=0, end=self._x[-1])
        self._metrics = [m for m in METRICS if m.name in exploration.branches[0].overall]
        self._charts = [Chart(m.title, span, log=m.is_logarithmic) for m in self._metrics]
        is_ratio = not self._metrics or self._metrics[0].is_logarithmic
        title = "IPR as a multiple of the parent's" if is_ratio else "Accuracy gained by each fork"
        self._difference = Chart(title + " (points)" * (not is_ratio), span, log=is_ratio)
        self._difference.figure.hspan([int(is_ratio)], color=MUTED)
        self._difference.view.visible = False
        self._level = (1,) if is_ratio else (-1, 1)
        strip = Chart("Contacts", span, x_axis_label=f"Time ({unit})")
        strip.view.param.update(sizing_mode="stretch_width", height=104)
        strip.figure.y_range.start = 0
        strip.figure.yaxis.visible = strip.figure.ygrid.visible = False
        self._activity = ColumnDataSource({"left": [], "right": [], "top": []})
        strip.figure.quad(
            "left", "right", "top", 0, color="#aab4c2", line_width=0.5, source=self._activity
        )
        self._cursor = ColumnDataSource({"x": [0]})
        self._forks = ColumnDataSource({"x": [], "colour": []})
        charts = [*self._charts[:1], self._difference, *self._charts[1:], strip]
        for chart in charts:
            chart.figure.xaxis.visible = chart is strip
            chart.figure.vspan("x", color="colour", line_dash="dotted", source=self._forks)
            chart.figure.vspan("x", color=INK, alpha=0.6, source=self._cursor)
        self._table = Text("branches")
        self.table = card(self._table.view, sizing_mode="stretch_width")
        self.view = card(*(chart.view for chart in charts))
        self._drawn: object = None
        self._surveyed: object = None

    def show(self, frame: int, selected: Branch) -> None:
        branches = self._exploration.branches
        if (state := [(branch, branch.frame) for branch in branches]) != self._drawn:
            self._drawn = state
            self._draw(branches)
        if selected.activity is not self._surveyed:
            self._surveyed = selected.activity
            tops = np.array([frame.contacts for frame in selected.activity[1:]], float)
            self._activity.data = {
                "left": self._x[:-1],
                "right": self._x[1:],
                "top": tops / (tops.max() or 1),
            }
        self._cursor.data = {"x": [self._x[frame]]}
        header = Markup().join(Markup("<th>{}</th>").format(m.header) for m in self._metrics)
        rows = Markup().join(self._row(branch, frame) for branch in branches)
        self._table.show(Markup("<table><tr><th>Branch</th>{}</tr>{}</table>").format(header, rows))

    def _draw(self, branches: Sequence[Branch]) -> None:
        for metric, chart in zip(self._metrics, self._charts, strict=True):
            own = [(b, self._since_fork(b, metric)) for b in reversed(branches)]
            curves = [(t / self._unit, metric.drawn(v), colour(b.colour)) for b, (t, v) in own]
            if metric.is_logarithmic:
                floor = np.nanmin(curves[-1][1], initial=1) / 10**DECADES_BELOW
                chart.draw([(x, np.where(y > floor, y, np.nan), hue) for x, y, hue in curves])
            else:
                chart.draw(curves, 0, 100)
        forks = [branch for branch in branches if branch.parent and self._metrics]
        gaps = [self._against_parent(fork, self._metrics[0]) for fork in forks]
        self._difference.draw(gaps, *self._level)
        self._difference.view.visible = bool(forks)
        self._forks.data = {
            "x": [self._x[fork.start] for fork in forks],
            "colour": [colour(fork.colour) for fork in forks],
        }

    def _since_fork(self, branch: Branch, metric: Metric) -> tuple[Array, Array]:
        times, values = branch.overall.get(metric.name, (np.empty(0), np.empty(0)))
        first = max(int(times.searchsorted(branch.times[branch.start], "right")) - 1, 0)
        return times[first:], values[first:]

    def _against_parent(self, fork: Branch, metric: Metric) -> tuple[Array, Array, str]:
        assert fork.parent
        times, values = self._since_fork(fork, metric)
        theirs = fork.parent.overall[metric.name]
        times, own, other = np.intersect1d(times, theirs[0], return_indices=True)
        new, old = metric.drawn(values[own]), metric.drawn(theirs[1][other])
        gap = new / old if metric.is_logarithmic else new - old
        return times / self._unit, gap, colour(fork.colour)

    def _row(self, branch: Branch, frame: int) -> Markup:
        parent = branch.parent if frame >= branch.start else None
        cells = Markup().join(
            Markup("<td>{}</td>").format(
                m.cell(branch.mean(m.name, frame), parent.mean(m.name, frame) if parent else None)
            )
            for m in self._metrics
        )
        label = key(colour(branch.colour), branch.name)
        row = Markup('<tr><td title="{}">{}</td>{}</tr>').format(branch.name, label, cells)
        failure = Markup('<tr><td class="error" colspan="{}">{}</td></tr>')
        return row + failure.format(len(self._metrics) + 1, branch.failure) * bool(branch.failure)
