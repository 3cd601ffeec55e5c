"""The mixing view: switches and sliders that redraw the IPR curve."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import panel as pn
from bokeh.models import Range1d
from markupsafe import Markup

from devsim.core.time import SECOND
from devsim.core.units import time_unit
from devsim.explore.exploration import Exploration
from devsim.explore.ipr_curves import (
    DEVICES,
    LENGTH,
    Curve,
    Shape,
    generated_curve,
    null_model_curve,
)
from devsim.explore.views.parts import (
    DECADES_BELOW,
    INK,
    Chart,
    Errand,
    Text,
    card,
    colour,
    key,
    styled,
)
from devsim.explore.worker import Worker
from devsim.reports.paper.null_models import BENCHMARK, MODELS, ORIGINAL

GAMMAS = {
    "off": None,
    **{f"\N{GREEK SMALL LETTER GAMMA} = {g}": g for g in (2.5, 2.3, 2.2, 2.1, 2.05)},
}

_IN_THE_CORNER = {"position": "absolute", "top": "60px", "right": "24px"}

Lines = Mapping[str, tuple[Curve, str]]
"""Curves and their colours, by name. The first is the one that the others are set against."""


class Comparison:
    """A chart of IPR curves, whose legend says how much faster each mixes than the first."""

    def __init__(self, title: str, end: float, unit: tuple[str, float], worker: Worker) -> None:
        self._seconds, self._worker = unit[1], worker
        self._chart = Chart(
            "Excess IPR: lower is better mixed",
            Range1d(start=0, end=end / self._seconds),
            log=True,
            x_axis_label=f"Time ({unit[0]})",
        )
        self._legend, self.errand = Text("legend", width=330, styles=_IN_THE_CORNER), Errand()
        self._waiting: Any = None
        heading = Text("heading", title).view
        self.view = card(heading, self._chart.view, self._legend.view, self.errand.view)

    def request(self, lines: Any) -> None:
        """Draw what the function `lines` returns. A request that has not started is dropped."""
        if self._waiting:
            self._waiting.cancel()
        self._waiting = self._worker.submit(lines)
        self.errand.expect(self._waiting, "", self._draw)

    def _draw(self, lines: Lines) -> None:
        reference = next(iter(lines.values()))[0]
        floor = max(reference.excess[-1] / 10**DECADES_BELOW, 1e-12)
        self._chart.draw(
            [
                (
                    curve.seconds / self._seconds,
                    np.where(curve.excess > floor, curve.excess, np.nan),
                    hue,
                )
                for curve, hue in lines.values()
            ]
        )
        rows = Markup().join(
            Markup("<tr><td>{}</td><td>{}</td></tr>").format(
                key(hue, name), _pace(curve, reference)
            )
            for name, (curve, hue) in lines.items()
        )
        self._legend.show(Markup("<table>{}</table>").format(rows))


def _pace(curve: Curve, reference: Curve) -> str:
    ratio = None if curve is reference else curve.faster_than(reference)
    if ratio is None:
        return ""
    return f"{max(ratio, 1 / ratio):.1f} times {'faster' if ratio >= 1 else 'slower'}"


class MixingView:
    """Averaging alone, on the scenario's contacts and on a generated network."""

    def __init__(self, exploration: Exploration, worker: Worker) -> None:
        self._network, self._seed = exploration.network, exploration.scenario.seed
        self._curves: dict[str, Curve] = {}
        end = self._network.end / SECOND
        self._own = Comparison("These contacts, against null models", end, time_unit(end), worker)
        self._generated = Comparison(
            f"{DEVICES:,} devices on a sphere",
            LENGTH,
            ("mean gaps between a link's contacts", 1),
            worker,
        )
        self._switches = styled(
            pn.widgets.CheckBoxGroup, options=list(MODELS[1:]), value=[BENCHMARK]
        )
        self._switches.param.watch(lambda _: self._switch(), "value")
        sliders = pn.widgets
        self._dimension = styled(sliders.IntSlider, label="Dimension", start=1, end=9, value=2)
        self._temperature = styled(sliders.FloatSlider, label="Temperature", end=2, step=0.05)
        self._gamma = styled(sliders.DiscreteSlider, label="Burstiness", options=GAMMAS, value=None)
        self._alpha = styled(sliders.FloatSlider, label="Self-excitation", end=0.95, step=0.05)
        knobs = (self._dimension, self._temperature, self._gamma, self._alpha)
        for knob in knobs:
            knob.margin = 3 if knob is self._gamma else 6  # That one applies its margin twice.
            knob.param.watch(self._slide, "value")
        self.controls = styled(
            pn.Column,
            Text("heading", "Null models").view,
            Text("note", "Each randomises one aspect of the contacts.").view,
            self._switches,
            Text("heading", "Generated network", margin=(16, 0, 3, 0)).view,
            *knobs,
            Text("note", "Links are bursty or self-exciting, never both.").view,
        )
        self.view = styled(pn.Row, self._own.view, self._generated.view, sizing_mode="stretch_both")
        self._switch()
        self._reshape()

    def tick(self) -> None:
        self._own.errand.poll()
        self._generated.errand.poll()

    def _switch(self) -> None:
        chosen = [model for model in MODELS if model in (ORIGINAL, *self._switches.value)]

        def lines() -> Lines:
            for model in set(chosen) - set(self._curves):
                self._curves[model] = null_model_curve(self._network, model, self._seed)
            # The original is drawn in black, which is also the palette's seventh colour.
            hues = dict(zip(MODELS, [INK, *map(colour, (0, 2, 3, 4, 5, 7, 8, 9, 1))], strict=True))
            return {model: (self._curves[model], hues[model]) for model in chosen}

        self._own.request(lines)

    def _slide(self, event: Any) -> None:
        if event.new and event.obj is self._gamma:
            self._alpha.value = 0
        if event.new and event.obj is self._alpha:
            self._gamma.value = None
        self._reshape()

    def _reshape(self) -> None:
        temperature, alpha = round(self._temperature.value, 2), round(self._alpha.value, 2)
        shapes = {
            "2-D, Poisson": (Shape(), INK),
            "no space, Poisson": (Shape(rewired=True), "#aab4c2"),
            "your settings": (
                Shape(self._dimension.value, temperature, self._gamma.value, alpha),
                colour(1),
            ),
        }
        self._generated.request(
            lambda: {name: (generated_curve(shape), hue) for name, (shape, hue) in shapes.items()}
        )
