"""What variants are judged by: one score for each run."""

import math
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from devsim.core.arrays import Floats
from devsim.core.time import SECOND, readable
from devsim.core.units import byte_unit, energy_unit, time_unit
from devsim.engine.readings import closing_window
from devsim.results.measures import HARMS, Measure, higher_is_better, main_measure
from devsim.results.readings import Readings, floor
from devsim.results.scores import (
    RUN,
    Crossing,
    closing_mean,
    crossing,
    cut_at,
    each_run,
    per_success,
    worst_tenth,
)


class Cost(NamedTuple):
    """A running count that quality can be set against."""

    words: str
    unit_for: Callable[[float], tuple[str, float]]


COSTS = {"bytes": Cost("Bytes sent", byte_unit), "energy": Cost("Energy spent", energy_unit)}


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
    """For a race to a target: whether each run `reached` it; its `earliest` and `latest` score;
    and the `least` that the run itself can have needed."""
    heading: str = ""
    """A short title, if it has a column in the summary."""


def judged_runs(results: Readings) -> pd.DataFrame:
    """Return the runs. One that was still sound at `report.until` counts as finished."""
    runs, until = results.runs, results.report.until
    if not until or runs.empty:
        return runs
    ends = runs.join(results.metrics.groupby(RUN)["time"].max(), on=RUN)["time"]
    was_sound = (runs["status"] == "diverged") & (ends >= until / SECOND)
    return runs.assign(status=runs["status"].mask(was_sound, "finished"))


def finished(results: Readings, table: pd.DataFrame) -> pd.DataFrame:
    """Return the rows of the runs that did not diverge, as far as they are judged."""
    runs, until = judged_runs(results), results.report.until
    table = cut_at(table, until / SECOND) if until else table
    diverged = pd.MultiIndex.from_frame(runs.loc[runs["status"] == "diverged", RUN])
    return table[~pd.MultiIndex.from_frame(table[RUN]).isin(diverged)] if len(diverged) else table


def last_readings(table: pd.DataFrame) -> pd.DataFrame:
    """Return the rows of each run's last reading of each metric."""
    return table[table["time"] == table.groupby([*RUN, "metric"])["time"].transform("max")]


def closing_means(results: Readings, rows: pd.DataFrame) -> pd.Series:
    """Return each run's mean of one metric over its closing window."""

    def mean(_: object, time: Floats, values: Floats) -> float:
        return closing_mean(time, values, window_of(results, time[-1]) / SECOND)

    return each_run(rows, mean)


def window_of(results: Readings, seconds: float) -> int:
    """Return the length of the closing window of a run that lasts so long."""
    end = round(seconds * SECOND)
    return min(results.report.window or closing_window(end), end)


def criteria(results: Readings) -> Iterator[Criterion]:
    """Yield the criteria that the readings allow, the one to lead with first."""
    metrics = finished(results, results.metrics)
    last = last_readings(metrics)

    def final(metric: str) -> pd.Series:
        return last[last["metric"] == metric].set_index(RUN)["value"]

    if measure := main_measure(results):
        rows, higher = (
            metrics[metrics["metric"] == measure.name],
            higher_is_better(results, measure),
        )
        if len(rows):
            yield from _of_quality(results, measure, higher, rows, final(measure.name))
    elif len(excess := final("ipr_excess")):
        # Replicates differ by factors, so the logarithm is what is near to normal.
        lowest = floor(results, "ipr_excess")
        title = "Final excess IPR" + f", counted as at least {lowest:g}" * bool(
            excess.min() < lowest
        )
        scores = np.log10(excess.clip(lower=lowest))
        yield Criterion("final_ipr_excess", title, "log10", scores, heading="Final excess IPR")


def _of_quality(
    results: Readings, measure: Measure, higher: bool, rows: pd.DataFrame, final: pd.Series
) -> Iterator[Criterion]:
    def shown(name: str, title: str, scores: pd.Series, heading: str = "") -> Criterion:
        points = "points" * measure.is_share
        return Criterion(
            name, title, measure.unit, measure.scale * scores, higher, points, None, heading
        )

    ends, means = rows.groupby(RUN)["time"].max(), closing_means(results, rows)
    first, *others = {readable(window_of(results, end)) for end in ends.unique()}
    over = "over each run's closing window" if others else f"over the last {first}"
    if (until := results.report.until) and until / SECOND < results.metrics["time"].max():
        over += f" before {readable(until)}"
    name = re.sub(r"\W", "_", measure.name)[:100]  # Tables are saved under it.
    yield shown(f"closing_{name}", f"{measure.title} {over}", means, measure.title)
    yield shown(f"final_{name}", f"Final {measure.words}", final)
    if len(devices := finished(results, results.device_readings(measure.name))):
        worst = closing_means(results, worst_tenth(devices, higher))
        yield shown(
            "worst_tenth",
            f"{measure.title} of the worst tenth of devices {over}",
            worst,
            "Worst tenth",
        )
    report = results.report
    target = report.target_accuracy if measure.kind == "accuracy" else None
    target = report.target if report.target is not None else target
    if target is None:
        target = _usual_target(measure, higher, means, rows, judged_runs(results))
    if target is None:
        return
    costs = finished(results, results.metrics[results.metrics["metric"].isin(list(COSTS))])
    level = f"{measure.scale * target:g}{measure.unit}"
    goal = f"{level} {measure.words}" if measure.is_share else f"{measure.words} {level}"
    sign = 1 if higher else -1
    rising = rows.assign(value=sign * rows["value"])
    yield from _races(rising, costs, sign * target, goal, level, _horizons(results, ends))


def _usual_target(
    measure: Measure, higher: bool, closing: pd.Series, rows: pd.DataFrame, runs: pd.DataFrame
) -> float | None:
    """Return None if nothing improved. Lucky survivors of a variant that diverged do not count."""
    means = closing.groupby("variant").mean()
    troubled = runs.loc[runs["status"].isin(["diverged", "failed"]), "variant"]
    sound = means[~means.index.isin(troubled)] if not means.index.isin(troubled).all() else means
    if measure.kind in HARMS:
        return None
    if measure.is_share and higher:
        return max(math.floor(90 * sound.max()), 1) / 100
    best = sound.idxmax() if higher else sound.idxmin()
    start = rows[rows["variant"] == best].groupby("time")["value"].mean().iloc[0]
    has_improved = sound[best] > start if higher else sound[best] < start
    return float(f"{0.1 * start + 0.9 * sound[best]:.4g}") if has_improved else None


def _horizons(results: Readings, ends: pd.Series) -> dict[str, float]:
    """Return for each variant the length of its group's longest run, which a miss counts as."""
    longest = ends.groupby("variant").max()
    groups = [list(members.values()) for members in results.layout.groups.values()]
    return {variant: longest.reindex(group).max() for group in groups for variant in group}


def _races(
    rising: pd.DataFrame,
    costs: pd.DataFrame,
    target: float,
    goal: str,
    level: str,
    horizons: dict[str, float],
) -> Iterator[Criterion]:
    found = each_run(rising, lambda run, t, values: crossing(t, values, target, horizons[run[0]]))
    times = pd.DataFrame(found.tolist(), found.index).eval("least = earliest")
    unit, length = time_unit(
        times.loc[times["reached"], "value"].max()
        if times["reached"].any()
        else times["value"].max()
    )
    yield _race("time_to_target", f"Time to {goal}", f"Time to {level}", unit, length, times)

    def sent(run: tuple[str, int], time: Floats, count: Floats) -> Crossing:
        *moments, reached = found[run]
        return Crossing._make([*np.interp(moments, time, count), reached])

    # Costs are counted whenever any probe reads. Other probes' readings must not move the score.
    for metric, rows in costs.merge(rising[[*RUN, "time"]]).groupby("metric"):
        counts, (words, unit_for) = each_run(rows, sent), COSTS[metric]
        spent = pd.DataFrame(counts.tolist(), counts.index).eval("least = earliest")
        for column in _AMOUNTS[:3]:
            spent[column] = per_success(spent[column], spent["reached"])
        unit, size = unit_for(spent["value"].where(spent["reached"], 0).max())
        heading = f"{metric.capitalize()} to {level}"
        yield _race(f"{metric}_to_target", f"{words} to reach {goal}", heading, unit, size, spent)


_AMOUNTS = ["value", "earliest", "latest", "least"]


def _race(
    name: str, title: str, heading: str, unit: str, size: float, crossings: pd.DataFrame
) -> Criterion:
    scaled = crossings.assign(**{column: crossings[column] / size for column in _AMOUNTS})
    return Criterion(name, title, unit, scaled.pop("value"), crossings=scaled, heading=heading)
