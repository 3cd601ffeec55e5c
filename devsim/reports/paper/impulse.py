"""Figs. 2 and 6: how far the models stray from what diffusion predicts after an impulse."""

from collections.abc import Iterator
from typing import Any, ClassVar, Literal

import pandas as pd

from devsim.reports import style
from devsim.reports.paper.drawing import band, having, named, time_axis, title
from devsim.reports.results import Results
from devsim.results.statistics import curve
from devsim.scenario.report import Drawing, Plot

PREDICTIONS = {
    "residual_empirical": "impulse, real contacts",
    "residual_kernel": "impulse, kernel",
    "residual_superposed": "impulse and steps, kernel",
}
"""In this order the house colours are the paper's: blue, orange and green."""

RESIDUAL = r"residual / $\|\delta\|$"


class Residuals(Plot):
    """The mean residual of each prediction (Fig. 2), and their spread over devices (Fig. 6)."""

    kind: Literal["residuals"] = "residuals"
    device_metrics: ClassVar[tuple[str, ...]] = tuple(PREDICTIONS)
    spread: bool = False
    """Draw Fig. 6 instead of Fig. 2."""

    def draw(self, results: Results) -> Iterator[Drawing]:
        for number, (variant, metrics) in enumerate(having(results.metrics, PREDICTIONS)):
            runs = f"({variant}, {metrics['replicate'].nunique()} runs)"
            if self.spread:
                yield from _spread(results, variant, runs, named("residual-spread", number))
                continue
            figure = style.new_figure(style.COLUMN * 1.3, 2.8)
            axes = figure.subplots()
            _three(axes, {m: curve(metrics, m, results.report.confidence) for m in PREDICTIONS})
            caption = (
                "The distance from a device's parameters to three predictions of them, over the "
                f"norm of the impulse: the mean over devices, with its confidence band {runs}."
            )
            yield Drawing(named("residuals", number), caption, figure)


def _spread(results: Results, variant: str, runs: str, name: str) -> Iterator[Drawing]:
    readings = dict(having(results.devices, PREDICTIONS)).get(variant)
    if readings is None:
        return
    figure = style.new_figure(style.PAGE, 2.8)
    steps, quartiles, last = figure.subplots(1, 3)
    _steps(steps, results.metrics[results.metrics["variant"] == variant])
    by_metric = {metric: readings[readings["metric"] == metric] for metric in PREDICTIONS}
    _three(quartiles, {metric: _quartiles(rows) for metric, rows in by_metric.items()}, False)
    for k, (metric, rows) in enumerate(by_metric.items()):
        if len(final := rows["value"][rows["time"] == rows["time"].max()]):
            last.ecdf(final, label=PREDICTIONS[metric], **style.line(k))
    scale = "log" if last.dataLim.xmin > 0 else "linear"
    last.set(xlabel=RESIDUAL, ylabel="share of devices below", xscale=scale)
    figure.legend(*last.get_legend_handles_labels(), loc="outside lower center", ncols=3)
    for k, text in enumerate(["training steps kept", "median and quartiles", "at the end"]):
        title(figure.axes[k], k, text)
    caption = (
        "(a) The training steps kept so far, a line for each run. (b) The residuals of all devices "
        f"in all runs. (c) Their distribution at the last reading {runs}."
    )
    yield Drawing(name, caption, figure)


def _three(axes: Any, curves: dict[str, pd.DataFrame], legend: bool = True) -> None:
    drawn = {metric: found for metric, found in curves.items() if len(found)}
    unit = time_axis(axes, max(found["time"].max() for found in drawn.values()))
    for k, (metric, label) in enumerate(PREDICTIONS.items()):
        if metric in drawn:
            band(axes, drawn[metric], label, unit, **style.line(k))
    axes.set(ylabel=RESIDUAL, ylim=(0, None), xmargin=0)
    if legend:
        axes.legend()


def _quartiles(readings: pd.DataFrame) -> pd.DataFrame:
    by_time = readings.groupby("time")["value"]
    shares = {"low": 0.25, "mean": 0.5, "high": 0.75}
    return pd.DataFrame({name: by_time.quantile(q) for name, q in shares.items()}).reset_index()


def _steps(axes: Any, metrics: pd.DataFrame) -> None:
    judged = (metrics["metric"] == "accepted_steps").any()
    counts = metrics[metrics["metric"] == ("accepted_steps" if judged else "train_steps")]
    unit = time_axis(axes, counts["time"].max())
    for _, run in counts.groupby("replicate"):
        axes.plot(run["time"] / unit, run["value"], color="0.3", linewidth=0.6, alpha=0.6)
    axes.set(ylabel="steps, all devices", ylim=(0, None), xmargin=0)
