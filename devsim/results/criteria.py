"""What variants are judged by: one score for each run."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from devsim.core.arrays import Floats
from devsim.core.time import SECOND, readable
from devsim.engine.readings import closing_window
from devsim.results import style
from devsim.results.curves import floor
from devsim.results.scores import (
    RUN,
    Crossing,
    closing_mean,
    crossing,
    each_run,
    per_success,
    worst_tenth,
)

if TYPE_CHECKING:
    from devsim.results.results import Results


@dataclass(frozen=True)
class Criterion:
    name: str
    title: str
    unit: str
    scores: pd.Series
    """By variant and replicate, in `unit`, for the runs that finished."""
    higher_is_better: bool = False
    unit_of_differences: str = ""
    crossings: pd.DataFrame | None = None
    """For a race to a target: whether each run `reached` it; its `earliest` and `latest` score."""


def finished(results: "Results", table: pd.DataFrame) -> pd.DataFrame:
    """Return the rows of the runs that did not diverge."""
    runs = results.runs
    diverged = pd.MultiIndex.from_frame(runs.loc[runs["status"] == "diverged", RUN])
    return table[~pd.MultiIndex.from_frame(table[RUN]).isin(diverged)] if len(diverged) else table


def last_readings(table: pd.DataFrame) -> pd.DataFrame:
    """Return the rows of each run's last reading of each metric."""
    return table[table["time"] == table.groupby([*RUN, "metric"])["time"].transform("max")]


def window_of(results: "Results") -> int:
    """Return the length of the closing window, which no finished run is shorter than."""
    shortest = round(_shortest(finished(results, results.metrics)) * SECOND)
    return min(results.report.window or closing_window(shortest), shortest)


def _shortest(rows: pd.DataFrame) -> float:
    return float(rows.groupby(RUN)["time"].max().min())


def criteria(results: "Results") -> Iterator[Criterion]:
    """Yield the criteria that the readings allow, the one to lead with first."""
    metrics = finished(results, results.metrics)
    last = last_readings(metrics)

    def final(metric: str) -> pd.Series:
        return last[last["metric"] == metric].set_index(RUN)["value"]

    if len(accuracy := metrics[metrics["metric"] == "accuracy"]):
        window = window_of(results)

        def in_percent(name: str, title: str, scores: pd.Series) -> Criterion:
            return Criterion(name, title, "%", 100 * scores, True, "points")

        def closing(rows: pd.DataFrame) -> pd.Series:
            return each_run(
                rows, lambda _, time, values: closing_mean(time, values, window / SECOND)
            )

        over, means = f"over the last {readable(window)}", closing(accuracy)
        yield in_percent("closing_accuracy", f"Accuracy {over}", means)
        yield in_percent("final_accuracy", "Final accuracy", final("accuracy"))
        if len(devices := finished(results, results.devices.query("metric == 'accuracy'"))):
            title = f"Accuracy of the worst tenth of devices {over}"
            yield in_percent("worst_tenth", title, closing(worst_tenth(devices)))
        target = results.report.target_accuracy or _usual_target(means, results.runs)
        yield from _races(accuracy, metrics[metrics["metric"] == "bytes"], target)
    elif len(excess := final("ipr_excess")):
        # Replicates differ by factors, so the logarithm is what is near to normal.
        lowest = floor(results, "ipr_excess")
        title = "Final excess IPR" + f", counted as at least {lowest:g}" * bool(
            excess.min() < lowest
        )
        yield Criterion("final_ipr_excess", title, "log10", np.log10(excess.clip(lower=lowest)))


def _usual_target(accuracy: pd.Series, runs: pd.DataFrame) -> float:
    """The lucky survivors of a variant that diverged or failed do not set the target."""
    means = accuracy.groupby("variant").mean()
    troubled = runs.loc[runs["status"].isin(["diverged", "failed"]), "variant"]
    sound = means[~means.index.isin(troubled)]
    return max(math.floor(90 * (sound if len(sound) else means).max()), 1) / 100


def _races(accuracy: pd.DataFrame, traffic: pd.DataFrame, target: float) -> Iterator[Criterion]:
    goal, horizon = f"{100 * target:g}% accuracy", _shortest(accuracy)
    found = each_run(accuracy, lambda _, time, values: crossing(time, values, target, horizon))
    times = pd.DataFrame(found.tolist(), found.index)
    unit, length = style.time_unit(
        times.loc[times["reached"], "value"].max() if times["reached"].any() else horizon
    )
    yield _race("time_to_target", f"Time to {goal}", unit, length, times)

    def sent(run: tuple[str, int], time: Floats, count: Floats) -> Crossing:
        *moments, reached = found[run]
        return Crossing._make([*np.interp(moments, time, count), reached])

    # Bytes are counted whenever any probe reads. Other probes' readings must not move the score.
    if len(traffic := traffic.merge(accuracy[[*RUN, "time"]])):
        counts = each_run(traffic, sent)
        spent = pd.DataFrame(counts.tolist(), counts.index)
        for column in _AMOUNTS:
            spent[column] = per_success(spent[column], spent["reached"])
        unit, size = style.byte_unit(spent["value"].where(spent["reached"], 0).max())
        yield _race("bytes_to_target", f"Bytes sent to reach {goal}", unit, size, spent)


_AMOUNTS = ["value", "earliest", "latest"]


def _race(name: str, title: str, unit: str, size: float, crossings: pd.DataFrame) -> Criterion:
    scaled = crossings.assign(**{column: crossings[column] / size for column in _AMOUNTS})
    return Criterion(name, title, unit, scaled.pop("value"), crossings=scaled)
