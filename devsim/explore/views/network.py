"""The devices as a network, coloured by what they know."""

from typing import Any, NamedTuple

import numpy as np
import panel as pn
from bokeh.models import ColumnDataSource, HoverTool, LinearColorMapper
from bokeh.palettes import Plasma256, Viridis256
from bokeh.plotting import figure
from markupsafe import Markup

from devsim.core.arrays import Array
from devsim.explore.branches import Branch, Replay
from devsim.explore.exploration import Exploration
from devsim.explore.views.parts import INK, Errand, Text, card, colour, key, styled

MOST_DRAWN = 5000
MOST_LINKS = 2500
MOST_GROUPS = 11

ACCURACY, SOURCES, INFLUENCE = "accuracy", "models mixed in", "influence of a clicked device"


class Colouring(NamedTuple):
    shares: Array
    """Each device's place on the palette, from 0 to 1."""
    readings: Array
    palette: tuple[str, ...]
    legend: Markup


class NetworkView:
    def __init__(self, exploration: Exploration) -> None:
        self._exploration, network = exploration, exploration.network
        self._drawn = np.sort(np.random.default_rng(0).permutation(network.size)[:MOST_DRAWN])
        self._followed: tuple[Branch, int] | None = None
        self._clicked: int | None = None
        self._spread: Replay | None = None
        self._shown: object = None
        measured = exploration.branches[0].overall
        self._groups = {
            f"attribute: {name}": name
            for name, values in network.attributes.items()
            if len(set(values)) <= MOST_GROUPS
        }
        modes = [ACCURACY] * ("accuracy" in measured) + [SOURCES, INFLUENCE] * ("ipr" in measured)
        self._mode = styled(pn.widgets.Select, options=[*modes, *self._groups], width=210)
        self._title, self._legend, self._errand = Text("heading"), Text("scale"), Errand()
        self._title.view.param.update(align="center", styles={"min-width": "0"})
        plot = styled(pn.pane.Bokeh, self._figure(), sizing_mode="stretch_both", margin=0)
        top = styled(pn.Row, self._title.view, self._mode)
        self.view = card(top, plot, self._legend.view, self._errand.view)

    def _figure(self) -> Any:
        exploration, drawn = self._exploration, self._drawn
        plot: Any = figure(
            tools="pan,wheel_zoom,tap,reset",
            active_scroll="wheel_zoom",
            toolbar_location="right",
            match_aspect=True,
            sizing_mode="stretch_both",
            outline_line_color=None,
            min_border=0,
            name="network",
        )
        plot.toolbar.update(logo=None, autohide=True)
        plot.axis.visible = plot.grid.visible = False
        plot.x_range.range_padding = plot.y_range.range_padding = 0.06
        first, second, rate = exploration.links
        among = np.flatnonzero(np.isin(first, drawn) & np.isin(second, drawn))
        strongest = among[
            np.argsort(-rate[among], kind="stable")[: min(5 * len(drawn), MOST_LINKS)]
        ]
        if len(drawn) < MOST_LINKS:
            plot.segment(**self._ends(first[strongest], second[strongest]), color="#e4e8ee")
        self._meeting = ColumnDataSource(self._ends(first[:0], second[:0]))
        plot.segment("x0", "y0", "x1", "y1", color="#7c8798", alpha=0.5, source=self._meeting)
        x, y = exploration.positions[drawn].T
        blank = np.zeros(len(drawn), np.float32)
        ids = [exploration.network.ids[device] for device in drawn]
        self._devices = ColumnDataSource({"x": x, "y": y, "id": ids, "share": blank, "of": blank})
        self._mapper = LinearColorMapper(palette=Viridis256, low=0, high=1, nan_color="white")
        size = float(np.clip(170 / len(drawn) ** 0.5, 4, 18))
        dots = plot.scatter(
            *"xy",
            size=size,
            fill_color={"field": "share", "transform": self._mapper},
            line_color="#8892a0" if size > 6 else None,
            line_width=0.7,
            source=self._devices,
        )
        dots.nonselection_glyph = dots.selection_glyph = None
        self._ring = ColumnDataSource({"x": [], "y": []})
        plot.scatter(
            *"xy", size=size + 10, color=None, line_color=INK, line_width=2.5, source=self._ring
        )
        plot.toolbar.tools[2].renderers = [dots]
        self._hover = HoverTool(renderers=[dots], visible=False)
        plot.add_tools(self._hover)
        self._devices.selected.on_change("indices", self._click)
        return plot

    def _ends(self, first: Array, second: Array) -> dict[str, Any]:
        points = self._exploration.positions.astype(np.float32)
        return dict(
            zip(("x0", "y0", "x1", "y1"), (*points[first].T, *points[second].T), strict=True)
        )

    def _click(self, attr: str, old: list[int], new: list[int]) -> None:
        if new and INFLUENCE in self._mode.options:
            self._clicked = int(self._drawn[new[0]])
            self._mode.value = INFLUENCE

    def show(self, frame: int, branch: Branch) -> None:
        self._errand.poll()
        mode = self._mode.value
        self._follow(branch if mode == INFLUENCE else None)
        frame = min(frame, branch.frame)
        caught_up = min(frame, self._spread.frame) if self._spread else None
        if (state := (frame, branch, mode, self._spread, caught_up)) == self._shown:
            return
        self._shown = state
        shares, readings, palette, legend = self._colouring(branch, frame)
        online = branch.online[frame]
        self._devices.data.update(
            share=np.where(online, shares, np.nan)[self._drawn].astype(np.float32),
            of=readings[self._drawn].astype(np.float32),
        )
        self._mapper.palette = palette
        self._hover.tooltips = "@id" if mode in self._groups else "@id: @of{0.[0000]}"
        first, second = branch.activity[frame].pairs.T
        self._meeting.data = self._ends(
            *(end[online[first] & online[second]] for end in (first, second))
        )
        away = f" · {np.count_nonzero(~online):,} offline" * (not online.all())
        part = f" · {MOST_DRAWN:,} of {len(online):,} drawn" * (len(online) > MOST_DRAWN)
        self._legend.show(legend + away + part)
        self._title.show(key(colour(branch.colour), branch.name))

    def _follow(self, branch: Branch | None) -> None:
        if branch and self._clicked is None:
            self._clicked = int(
                self._drawn[self._exploration.network.degrees()[self._drawn].argmax()]
            )
        wanted = (branch, self._clicked) if branch and self._clicked is not None else None
        if wanted != self._followed:
            self._followed, self._spread, self._exploration.spread = wanted, None, None
            x, y = self._exploration.positions[list(wanted[1:]) if wanted else []].T
            self._ring.data = {"x": x, "y": y}
            if wanted:
                self._errand.expect(self._exploration.follow(*wanted), "", self._adopt)

    def _adopt(self, spread: Replay) -> None:
        self._spread = spread

    def _colouring(self, branch: Branch, frame: int) -> Colouring:
        network, mode = self._exploration.network, self._mode.value
        size, unknown = network.size, np.full(network.size, np.nan)

        def known(values: Array | None) -> Array:
            return unknown if values is None else values

        if mode in self._groups:
            names, group = np.unique(network.attribute(self._groups[mode]), return_inverse=True)
            palette = tuple(map(colour, range(len(names))))
            legend = Markup(" &ensp;").join(map(key, palette, map(str, names)))
            return Colouring((group + 0.5) / len(names), group, palette, legend)
        if mode == SOURCES:
            sources = 1 / known(branch.each("ipr", frame))
            legend = _scale(Viridis256, "1", f"{size:,} initial models")
            return Colouring(np.log(sources) / np.log(size), sources, Viridis256, legend)
        if mode == INFLUENCE:
            spread = self._spread
            share = known(spread.each("influence", min(frame, spread.frame)) if spread else None)
            source = network.ids[self._clicked or 0]
            legend = _scale(Plasma256, f"Device {source}: none", "10 times an even share")
            return Colouring(
                np.log10(np.maximum(share * size, 1e-3)) / 4 + 0.75, share, Plasma256, legend
            )
        accuracy = known(branch.each("accuracy", frame))
        return Colouring(accuracy, accuracy, Viridis256, _scale(Viridis256, "0", "100% accurate"))


def _scale(palette: tuple[str, ...], low: str, high: str) -> Markup:
    stops = ", ".join(palette[::51])
    return Markup('{}<i style="background:linear-gradient(to right, {})"></i>{}').format(
        low, stops, high
    )
