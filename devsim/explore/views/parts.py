"""What the views share: their look, text that stays text, and the wait for slow work."""

import math
from collections.abc import Callable
from concurrent.futures import Future
from pathlib import Path
from typing import Any

import numpy as np
import panel as pn
from bokeh.models import BasicTicker, ColumnDataSource, FixedTicker, Range1d
from bokeh.plotting import figure
from markupsafe import Markup

from devsim.explore.branches import explained
from devsim.reports.style import PALETTE

SHEET = Path(__file__).with_name("style.css").read_text(encoding="utf-8")
INK, MUTED, FAINT = "#1c2430", "#66707f", "#e9ecf1"
DECADES_BELOW = 3
"""How far a log axis reaches under the original curve, which a faster one would else flatten."""


def styled(kind: Any, *children: Any, **options: Any) -> Any:
    """Return a Panel component in the page's style. It fills the width unless it is given one."""
    sizing = {} if "width" in options else {"sizing_mode": "stretch_width"}
    margin = 0 if issubclass(kind, pn.layout.Panel) else (3, 0)
    return kind(*children, **{"stylesheets": [SHEET], "margin": margin, **sizing, **options})


def card(*children: Any, **options: Any) -> Any:
    defaults = {"css_classes": ["card"], "margin": 4, "sizing_mode": "stretch_both"}
    return styled(pn.Column, *children, **(defaults | options))


class Text:
    """A piece of the page that escapes all but `Markup`, and takes no room while it is empty."""

    def __init__(self, role: str, text: str = "", **options: Any) -> None:
        self._role = role
        self.view = styled(pn.pane.HTML, disable_math=True, **options)
        self.show(text)

    def show(self, text: str, role: str = "") -> None:
        html = str(Markup('<div class="{}">{}</div>').format(role or self._role, text))
        self.view.param.update(object=html, visible=bool(text))


def colour(index: int) -> str:
    return PALETTE[index % len(PALETTE)]


def key(colour: str, label: str) -> Markup:
    """Return an entry of a legend."""
    return Markup('<span class="key" style="background:{}"></span>{}').format(colour, label)


class Chart:
    """Curves against time, all in one glyph so that a change is one message."""

    def __init__(self, title: str, x_range: Range1d, *, log: bool = False, **options: Any) -> None:
        self._is_logarithmic = log
        plot: Any = figure(
            title=title,
            x_range=x_range,
            y_range=Range1d(start=0.1, end=1),
            y_axis_type="log" if log else "linear",
            tools="",
            toolbar_location=None,
            sizing_mode="stretch_both",
            min_border_left=48,
            min_border_right=14,
            min_border_bottom=8,
            outline_line_color=None,
            **options,
        )
        self.figure = plot
        self.figure.title.update(text_font_size="12.5px", text_color=INK, standoff=3)
        self.figure.grid.grid_line_color = FAINT
        self.figure.yaxis.ticker = FixedTicker() if log else BasicTicker(desired_num_ticks=4)
        for axis in self.figure.axis:
            axis.update(
                axis_line_color=None,
                major_tick_line_color=None,
                minor_tick_line_color=None,
                major_label_text_color=MUTED,
                major_label_standoff=0,
                axis_label_text_color=MUTED,
                axis_label_text_font_style="normal",
                axis_label_text_font_size="12px",
                axis_label_standoff=2,
            )
        self._source = ColumnDataSource({"xs": [], "ys": [], "colour": []})
        self.figure.multi_line("xs", "ys", color="colour", line_width=2.2, source=self._source)
        self.view = styled(pn.pane.Bokeh, self.figure, sizing_mode="stretch_both", margin=0)

    def draw(self, curves: list[tuple[Any, Any, str]], *shown: float) -> None:
        """Replace the curves, each of which is x, y and a colour. The axis includes `shown`."""
        values = np.concatenate([shown, *(y for _, y, _ in curves)])
        if len(values := values[np.isfinite(values)]):
            low, high = values.min(), values.max()
            if self._is_logarithmic:  # Down to a whole decade, so that the axis seldom moves.
                low, high = 10 ** np.floor(np.log10(min(low, high / 5))) / 1.3, high * 1.3
                decades = range(math.floor(math.log10(high)), math.floor(math.log10(low)), -1)
                self.figure.yaxis.ticker.ticks = [
                    10.0**d for d in decades[:: len(decades) // 5 + 1]
                ]
            else:
                low, high = low - (high - low) / 20, high + (high - low) / 20
            self.figure.y_range.update(start=float(low), end=float(high))
        names = ("xs", "ys", "colour")
        self._source.data = {name: [curve[k] for curve in curves] for k, name in enumerate(names)}


class Errand:
    """Slow work that a view is waiting for. A newer request takes the place of an older one."""

    def __init__(self) -> None:
        self._note, self._error = Text("note"), Text("error")
        self.view = styled(pn.Column, self._note.view, self._error.view)
        self.has_failed = False
        self._awaited: tuple[Future[Any], Callable[[Any], object]] | None = None

    def expect(self, future: "Future[Any]", doing: str, then: Callable[[Any], object]) -> None:
        self._awaited = future, then
        self.say(doing)

    def say(self, note: str = "", error: str = "") -> None:
        self._note.show(note)
        self._error.show(error)
        self.has_failed = bool(error)

    def poll(self) -> None:
        if self._awaited and self._awaited[0].done():
            (future, then), self._awaited = self._awaited, None
            self.say()
            if not future.cancelled():
                if error := future.exception():
                    self.say(error=explained(error))
                else:
                    then(future.result())
