"""Fig. 3: chosen IPR curves, side by side."""

import math
from collections.abc import Iterator
from typing import Literal

from pydantic import ConfigDict, Field

from devsim.core.settings import Settings
from devsim.reports import style
from devsim.reports.paper.drawing import ipr_axes, ipr_band, title
from devsim.reports.results import Results
from devsim.results.statistics import curve
from devsim.scenario.report import Drawing, Plot

BASELINES = (
    {"color": "black", "linestyle": "--"},
    {"color": "0.5", "linestyle": (0, (5, 1.5, 1, 1.5))},
    {"color": "0.3", "linestyle": ":"},
)


class Panel(Settings):
    """One pair of axes."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    title: str
    """Its heading."""
    curves: dict[str, str]
    """Each legend entry, with the name of the variant that it shows."""
    baselines: dict[str, str] = Field({}, max_length=len(BASELINES))
    """The same, drawn in black and grey."""


class IprPanels(Plot):
    """Panels of IPR curves on log axes (Fig. 3)."""

    kind: Literal["ipr_panels"] = "ipr_panels"
    panels: tuple[Panel, ...] = Field(min_length=1, max_length=12)
    """The panels, two to a row."""

    def draw(self, results: Results) -> Iterator[Drawing]:
        curves = curve(results.metrics, "ipr_excess", results.report.confidence)
        if curves.empty:
            return
        rows, columns = math.ceil(len(self.panels) / 2), min(len(self.panels), 2)
        figure, missing = style.new_figure(style.PAGE, 2.7 * rows), []
        for number, panel in enumerate(self.panels):
            axes = figure.add_subplot(rows, columns, number + 1)
            entries = [*panel.curves.items(), *panel.baselines.items()]
            looks = [*({"color": style.line(k)["color"]} for k in range(len(panel.curves)))]
            shown = curves[curves["variant"].isin([name for _, name in entries])]
            unit = ipr_axes(axes, shown if len(shown) else curves, lowest=1e-6)
            for (label, name), look in zip(entries, [*looks, *BASELINES], strict=False):
                if len(found := shown[shown["variant"] == name]):
                    ipr_band(axes, found, label, unit, **look)
                else:
                    missing.append(name)
            title(axes, number, panel.title)
            if len(shown):
                axes.legend(loc="lower left", labelspacing=0.3)
        caption = "The decay of the IPR. Means over replicates, with confidence bands."
        if missing:
            caption += f" There are no readings of: {', '.join(dict.fromkeys(missing))}."
        yield Drawing("ipr-panels", caption, figure)
