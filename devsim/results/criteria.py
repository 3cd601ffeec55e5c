"""What variants are judged by: one score for each run."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from devsim.results import style
from devsim.results.curves import floor

if TYPE_CHECKING:
    from devsim.results.results import Results

RUN = ["variant", "replicate"]
NEVER = math.inf
"""The score of a run that does not reach the target."""


@dataclass(frozen=True)
class Criterion:
    name: str
    title: str
    unit: str
    scores: pd.Series
    """By variant and replicate, in `unit`, for the runs that finished."""
    higher_is_better: bool = False
    unit_of_differences: str = ""


def finished(results: "Results", table: pd.DataFrame) -> pd.DataFrame:
    """Return the rows of the runs that did not diverge."""
    runs = results.runs
    diverged = pd.MultiIndex.from_frame(runs.loc[runs["status"] == "diverged", RUN])
    return table[~pd.MultiIndex.from_frame(table[RUN]).isin(diverged)] if len(diverged) else table


def last_readings(table: pd.DataFrame) -> pd.DataFrame:
    """Return the rows of each run's last reading of each metric."""
    return table[table["time"] == table.groupby([*RUN, "metric"])["time"].transform("max")]


def criteria(results: "Results") -> Iterator[Criterion]:
    metrics = finished(results, results.metrics)
    last = last_readings(metrics)

    def final(metric: str) -> pd.Series:
        return last[last["metric"] == metric].set_index(RUN)["value"]

    if len(accuracy := final("accuracy")):
        yield Criterion("final_accuracy", "Final accuracy", "%", 100 * accuracy, True, "points")
        if len(worst := 100 * _worst_tenth(results)):
            title = "Final accuracy of the worst tenth of devices"
            yield Criterion("worst_tenth", title, "%", worst, True, "points")
        yield from _races(metrics, results.report.target_accuracy or _usual_target(accuracy))
    elif len(excess := final("ipr_excess")):
        # Replicates differ by factors, so the logarithm is what is near to normal.
        lowest = floor(results, "ipr_excess")
        title = "Final excess IPR" + f", counted as at least {lowest:g}" * bool(
            excess.min() < lowest
        )
        yield Criterion("final_ipr_excess", title, "log10", np.log10(excess.clip(lower=lowest)))


def _usual_target(accuracy: pd.Series) -> float:
    return max(math.floor(90 * accuracy.groupby("variant").mean().max()), 1) / 100


def _worst_tenth(results: "Results") -> pd.Series:
    rows = results.devices[results.devices["metric"] == "accuracy"]
    by_run = last_readings(finished(results, rows)).groupby(RUN)["value"]
    return by_run.agg(lambda values: values.nsmallest(math.ceil(len(values) / 10)).mean())


def _races(metrics: pd.DataFrame, target: float) -> Iterator[Criterion]:
    goal = f"{100 * target:g}% accuracy"
    times = _each_run(metrics, "accuracy", lambda _, t, values: crossing(t, values, target))
    unit, length = style.time_unit(_largest(times) or metrics["time"].max())
    yield Criterion("time_to_target", f"Time to {goal}", unit, times / length)

    def sent(run: tuple[str, int], time: np.ndarray, count: np.ndarray) -> float:
        reached = times.get(run, np.nan)
        return NEVER if reached == NEVER else float(np.interp(reached, time, count))

    if len(traffic := _each_run(metrics, "bytes", sent).dropna()):
        unit, size = style.byte_unit(_largest(traffic))
        yield Criterion("bytes_to_target", f"Bytes sent to reach {goal}", unit, traffic / size)


def crossing(time: np.ndarray, values: np.ndarray, target: float) -> float:
    """Return when `values` first reach `target`, on a straight line between readings."""
    above = np.flatnonzero(values >= target)
    if not len(above):
        return NEVER
    around = slice(max(above[0] - 1, 0), above[0] + 1)
    return float(np.interp(target, values[around], time[around]))


def _each_run(
    metrics: pd.DataFrame,
    metric: str,
    score: Callable[[tuple[str, int], np.ndarray, np.ndarray], float],
) -> pd.Series:
    rows = metrics[metrics["metric"] == metric].sort_values("time")
    time, values = rows["time"].to_numpy(), rows["value"].to_numpy()
    runs = rows.groupby(RUN).indices
    scores = [score(run, time[which], values[which]) for run, which in runs.items()]
    return pd.Series(scores, pd.MultiIndex.from_tuples(list(runs), names=RUN), dtype=float)


def _largest(scores: pd.Series) -> float:
    return float(np.max(scores[np.isfinite(scores)].to_numpy(), initial=0.0))
