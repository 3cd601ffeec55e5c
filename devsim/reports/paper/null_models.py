"""Fig. 4: a trace against its null models."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any, Literal

import pandas as pd

from devsim.reports import style
from devsim.reports.paper.drawing import ipr_axes, ipr_band, title
from devsim.reports.results import Results
from devsim.results.statistics import curve
from devsim.scenario.report import Drawing, Plot

if TYPE_CHECKING:
    from matplotlib.figure import Figure

ORIGINAL, BENCHMARK = "original", "link+timeline"

PANELS = {
    "structure": ("topology", "degree", "link"),
    "timing": ("inter_event", "interval", "activity", "weight", "timeline"),
    "both": ("link", "timeline", BENCHMARK),
}
MODELS = tuple(dict.fromkeys([ORIGINAL, *(name for panel in PANELS.values() for name in panel)]))

DECADES_BELOW = 3
"""How far the axes reach under the lowest point of the original."""


class NullModels(Plot):
    """The IPR of each trace against its null models, by what they randomise (Fig. 4)."""

    kind: Literal["null_models"] = "null_models"

    def draw(self, results: Results) -> Iterator[Drawing]:
        curves = curve(results.metrics, "ipr_excess", results.report.confidence)
        models = {
            name: "+".join(variant.settings["contacts"].get("shuffle", ())) or ORIGINAL
            for name, variant in results.variants.items()
        }
        if curves.empty:
            return
        rows = _row_titles(results, models)
        by_row = curves.assign(variant=curves["variant"].map(models)).groupby(
            curves["variant"].map(rows).to_numpy(), sort=False
        )
        yield Drawing(
            "null-models",
            "Mixing on the original contacts and on null models that randomise their structure, "
            "their timing or both. Means over replicates, with confidence bands.",
            null_model_figure({str(row): found for row, found in by_row}),
        )


def _row_titles(results: Results, models: Mapping[str, str]) -> dict[str, str]:
    """Return each variant's labels in the entries of `compare` that do not choose the shuffle."""
    labels = pd.DataFrame([dict(v.labels) for v in results.variants.values()], list(models))
    per_model = labels.groupby(pd.Series(models)).nunique()
    others = labels.loc[:, (per_model > 1).any()]
    return {name: ", ".join(others.loc[name]) for name in models}


def null_model_figure(traces: Mapping[str, pd.DataFrame], level: float | None = None) -> "Figure":
    """Draw three panels for each trace's curves, whose variants are named as in `MODELS`."""
    figure = style.new_figure(style.PAGE, 0.5 + 2.1 * len(traces))
    grid = figure.subplots(len(traces), len(PANELS), sharey="row", squeeze=False)
    for row, (trace, curves) in enumerate(traces.items()):
        slowest = curves.groupby("variant", observed=True)["mean"].min().max()
        lowest = min(slowest, level or 1) / 10**DECADES_BELOW
        for column, (panel, names) in enumerate(PANELS.items()):
            axes = grid[row, column]
            unit = ipr_axes(axes, curves, lowest)
            for name in ORIGINAL, *names:
                if len(found := curves[curves["variant"] == name]):
                    ipr_band(axes, found, name, unit, **_look(name))
            if level:
                axes.axhline(level, color="0.4", linewidth=0.6)
            title(axes, row * len(PANELS) + column, f"{trace}: {panel}" if trace else panel)
            if column:
                axes.set_ylabel("")
            if row == 0 and axes.get_legend_handles_labels()[1]:
                axes.legend(loc="lower left", fontsize=7, labelspacing=0.25)
    return figure


def _look(model: str) -> dict[str, Any]:
    """Keep a model's line the same from panel to panel. The original is solid black."""
    number = MODELS.index(model)
    colours = ["black", *(colour for colour in style.PALETTE if colour != "#000000")]
    return style.line(number) | {"color": colours[number]}
