"""What the paper does not plot: the time to an accuracy against the time to mix."""

from collections.abc import Iterator
from typing import Any, Literal

import numpy as np
import pandas as pd
from pydantic import Field

from devsim.core.units import time_unit
from devsim.diffusion import ipr
from devsim.reports import curves, style
from devsim.reports.results import Results
from devsim.results import scores
from devsim.scenario.report import Drawing, Plot

MARKERS = "os^vDP"


class Prediction(Plot):
    """Each run's time to an accuracy against its time to mix."""

    kind: Literal["prediction"] = "prediction"
    ipr_excess: float = Field(0.02, gt=0, lt=1)
    """The IPR - 1/N that counts as mixed."""
    accuracy: float = Field(0.8, gt=0, le=1)
    """The mean accuracy to reach."""

    def times(self, results: Results) -> pd.DataFrame:
        """Return each run's seconds to `mix` and to `learn`: NaN where it does not get there."""
        found = {}
        for run, rows in results.metrics.sort_values("time").groupby(scores.RUN):
            mixed, learnt = (
                rows.loc[rows["metric"] == metric, ["time", "value"]].to_numpy().T
                for metric in ("ipr_excess", "accuracy")
            )
            learning = scores.crossing(learnt[0], learnt[1], self.accuracy, np.inf)
            found[run] = (
                ipr.crossing(mixed[0], mixed[1], self.ipr_excess),
                learning.value if learning.reached else np.nan,
            )
        index = pd.MultiIndex.from_tuples(list(found), names=scores.RUN)
        return pd.DataFrame(list(found.values()), index, ["mix", "learn"], float)

    def draw(self, results: Results) -> Iterator[Drawing]:
        every = self.times(results)
        times = every[(every > 0).all(axis=1)]
        if times.empty:
            return
        name, unit = time_unit(times.median().min())
        figure = style.new_figure()
        for axes, variants in curves.panels(figure, results.layout, height=2.9, legend=False):
            _scatter(axes, times / unit, variants)
        figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside right upper")
        curves.label_axes(
            figure,
            f"time to an IPR - 1/N of {self.ipr_excess:g} ({name})",
            f"time to {self.accuracy:.0%} accuracy ({name})",
        )
        caption = (
            "A point for each run, with Spearman's rank correlation and the slope on log axes, "
            f"which is 1 if learning takes time in proportion to mixing. {len(every) - len(times)} "
            f"of {len(every)} runs are left out because they do not cross both levels."
        )
        yield Drawing("prediction", caption, figure)


def _scatter(axes: Any, times: pd.DataFrame, variants: dict[str, str]) -> None:
    from matplotlib.ticker import LogLocator, NullFormatter, ScalarFormatter

    names = times.index.get_level_values("variant")
    for k, (label, variant) in enumerate(variants.items()):
        look = style.line(k) | {"linestyle": "", "marker": MARKERS[k % len(MARKERS)]}
        own = times[names == variant]
        axes.plot(own["mix"], own["learn"], label=style.literal(label), markersize=5, **look)
    axes.set(xscale="log", yscale="log")
    for axis in axes.xaxis, axes.yaxis:
        axis.set(
            major_locator=LogLocator(subs=(1, 2, 5)),
            major_formatter=ScalarFormatter(),
            minor_formatter=NullFormatter(),
        )
    shown = np.log(times[names.isin(variants.values())])
    if shown.nunique().min() > 2:
        slope = np.polyfit(shown["mix"], shown["learn"], 1)[0]
        fit = f"rank correlation {shown.corr('spearman').iloc[0, 1]:.2f}, slope {slope:.2f}"
        axes.set_title(f"{axes.get_title()}\n{fit}".strip())
