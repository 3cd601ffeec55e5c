"""How slowly a trace mixes, and which of its heterogeneities is to blame (Section V-C)."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from devsim.contacts.shuffles import shuffled
from devsim.contacts.trace import Trace
from devsim.core.arrays import Floats, Indices, Times
from devsim.core.errors import InputError
from devsim.core.streams import Streams
from devsim.core.threads import Threads
from devsim.core.time import SECOND
from devsim.diffusion.ipr import crossing, ipr_readings
from devsim.diffusion.spreading import influences, widest
from devsim.reports.paper.drawing import IPR_FLOOR
from devsim.reports.paper.null_models import MODELS, ORIGINAL
from devsim.results.statistics import curve

READINGS = 80
"""Evenly spaced, and as many again log-spaced for the null models, which are done early."""

SPREADERS = 5

MIXED = 1e-9
"""The lowest default threshold, for a trace that mixes all the way to rounding error."""


class Question(NamedTuple):
    replicates: int = 10
    """Realisations of each null model, and orders of the original's ties."""
    seed: int = 0
    threshold: float | None = None
    """The IPR - 1/N that counts as mixed. By default the value at which the original ends."""

    def check(self, trace: Trace) -> None:
        if not trace.end:
            raise InputError("All contacts are at one instant. Check which column holds the time.")
        if self.threshold is not None and not IPR_FLOOR <= self.threshold < 1 - 1 / trace.size:
            raise InputError(
                f"The threshold must lie between {IPR_FLOOR} and 1 - 1/N, the value before any "
                f"contact, and {self.threshold} does not."
            )


@dataclass(frozen=True, eq=False)
class Mixing:
    """A trace against its null models."""

    trace: Trace
    threshold: float
    """The IPR - 1/N at which a network counts as mixed."""
    metrics: pd.DataFrame
    """Each realisation's `ipr_excess`, in the columns of `Results.metrics`. It is 0 once a
    realisation has mixed beyond what any figure shows."""
    models: pd.DataFrame
    """By null model: the `seconds` that the mean curve takes to the threshold, how many times
    `faster` than the original that is, the `earliest` and `latest` seconds within the curve's 95%
    band (all NaN where the threshold is not reached), and the curve's `final` value."""
    devices: pd.DataFrame
    """By id, worst first, when the original reaches the threshold or else ends: each model's
    effective number of `sources`, its `share` of the excess, and its `contacts` and `peers`."""
    devices_at: int
    """That time, in nanoseconds."""
    spreading: pd.DataFrame
    """By id: the influence that each device would have on the other models if it attacked `alone`,
    and its `contacts` and `peers`. The first few are those that `widest_influence` selects, and
    have the influence of each `together` with those above it."""


def compare_with_null_models(
    trace: Trace,
    question: Question,
    jobs: int = 1,
    progress: Callable[[float], None] = lambda _: None,
) -> Mixing:
    """Run averaging alone on the trace and on each of its null models."""
    question.check(trace)
    replicates, seed, threshold = question
    times = _times(trace)
    runs = list(itertools.product(MODELS, range(replicates)))
    excess, done = np.zeros((len(runs), len(times))), itertools.count(1)

    def realise(number: int) -> None:
        model, replicate = runs[number]
        _fill_curve(excess[number], trace, model, times, Streams(seed, replicate))
        progress(next(done) / len(runs))

    Threads(jobs).run(realise, range(len(runs)))
    index = pd.MultiIndex.from_product(
        [MODELS, range(replicates), times / SECOND], names=["variant", "replicate", "time"]
    )
    metrics = pd.DataFrame({"metric": "ipr_excess", "value": excess.ravel()}, index).reset_index()
    original = excess[:replicates].mean(axis=0)
    # Contacts that change nothing still round, so the level is a hair above the last value.
    threshold = threshold or max(original[-1] * (1 + 1e-9), MIXED)
    at = int(min([trace.end, *times[original <= threshold]]))
    streams = [Streams(seed, k) for k in range(replicates)]
    models, spreading = times_to_mix(metrics, threshold), _spreading(trace.with_ties(streams[0]))
    return Mixing(trace, threshold, metrics, models, _lagging(trace, at, streams), at, spreading)


def _times(trace: Trace) -> Times:
    # From when a tenth of the devices would have had a contact, at a steady rate.
    first = max(trace.end * min(trace.size / (20 * len(trace.contacts)), 0.01), 1)
    spaced = np.geomspace(first, trace.end, READINGS), np.linspace(0, trace.end, READINGS)
    inner = np.concatenate([times[:-1] for times in spaced]).astype(np.int64)
    return np.union1d(inner, [trace.end])


def _fill_curve(out: Floats, trace: Trace, model: str, times: Times, streams: Streams) -> None:
    network = shuffled(trace, () if model == ORIGINAL else model.split("+"), streams)
    for k, reading in enumerate(ipr_readings(network.with_ties(streams), times, streams=streams)):
        out[k] = reading.excess
        if out[k] < IPR_FLOOR / 100:
            return


def times_to_mix(metrics: pd.DataFrame, threshold: float) -> pd.DataFrame:
    """Return `Mixing.models` for the variants of a table of readings. The first is the original."""

    def row(points: pd.DataFrame) -> list[float | None]:
        time, *lines = points[["time", "mean", "low", "high"]].to_numpy().T
        return [*(crossing(time, line, threshold) for line in lines), lines[0][-1]]

    curves = curve(metrics, "ipr_excess")
    names = pd.Index(metrics["variant"].unique(), name="model")
    rows = [row(curves[curves["variant"] == name]) for name in names]
    table = pd.DataFrame(rows, names, ["seconds", "earliest", "latest", "final"], float)
    return table.assign(faster=table["seconds"].iloc[0] / table["seconds"])


def _lagging(trace: Trace, at: int, replicates: list[Streams]) -> pd.DataFrame:
    excess = np.zeros(trace.size)
    for streams in replicates:
        (reading,) = ipr_readings(trace.with_ties(streams), [at], streams=streams)
        excess += reading.devices / len(replicates)
    sources, share = 1 / (excess + 1 / trace.size), excess / (excess.sum() or 1)
    devices = _by_device(trace.ending_at(at), sources=sources, share=share)
    return devices.sort_values("share", ascending=False, kind="stable")


def _spreading(trace: Trace) -> pd.DataFrame:
    everyone, together = np.arange(trace.size), np.full(trace.size, np.nan)
    chosen = widest(trace, everyone >= 0, min(SPREADERS, trace.size - 1))
    for k, device in enumerate(chosen):
        (together[device],) = influences(trace, chosen[k : k + 1], chosen[:k])
    alone = influences(trace, everyone, chosen[:0])
    order = np.append(chosen, [k for k in np.argsort(-alone, kind="stable") if k not in chosen])
    return _by_device(trace, alone=alone, together=together).iloc[order]


def _by_device(trace: Trace, **columns: Floats) -> pd.DataFrame:
    """Return a row for each device, with its contacts and peers too."""

    def count(first: Indices, second: Indices) -> Times:
        return np.bincount(np.append(first, second), minlength=trace.size)

    return pd.DataFrame(columns, pd.Index(trace.ids, name="device")).assign(
        contacts=count(trace.contacts.first, trace.contacts.second), peers=count(*trace.links()[:2])
    )
