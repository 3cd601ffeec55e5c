"""A first look at a trace: when it is active, and how uneven its devices, links and gaps are."""

from pathlib import Path
from typing import Any

import numpy as np

from devsim.contacts.statistics import link_gaps
from devsim.contacts.trace import Trace
from devsim.core.arrays import Array
from devsim.core.places import replacing
from devsim.core.time import SECOND
from devsim.core.units import time_unit
from devsim.reports import style

_BINS = 300


def save_trace_figure(trace: Trace, title: str, path: Path) -> None:
    with style.styled():
        figure = style.new_figure(height=4.2)
        figure.suptitle(style.literal(title))
        axes: Any = figure.subplot_mosaic("AAA;BCD")
        _activity(axes["A"], trace)
        degree = trace.degrees()
        width = degree.max() // 30 + 1
        axes["B"].hist(degree, np.arange(0, degree.max() + 1 + width, width))
        axes["B"].set(xlabel="Neighbours", ylabel="Devices")
        axes["B"].locator_params(integer=True)
        weights = np.unique(trace.pairs(), return_counts=True)[1]
        _tail(axes["C"], weights, "Contacts of a link")
        _tail(axes["D"], link_gaps(trace), "Gap on a link (s)")
        with replacing(path) as partial:
            figure.savefig(partial)


def _activity(axes: Any, trace: Trace) -> None:
    # A bin of whole clock steps: any other would hold one more or one less, and show stripes.
    step = trace.resolution or 1
    width = (trace.end // (_BINS * step) + 1) * step
    counts = np.bincount(trace.contacts.time // width, minlength=trace.end // width + 1)
    unit, length = time_unit(trace.end / SECOND)
    edges = np.arange(len(counts) + 1) * (width / SECOND / length)
    axes.stairs(counts * (60 * SECOND / width), edges, fill=True)
    axes.set(xlabel=f"Time ({unit})", ylabel="Contacts a minute", xlim=(0, edges[-1]))


def _tail(axes: Any, values: Array, label: str) -> None:
    axes.set(xlabel=label, ylabel="Share at least as large")
    if len(values := np.sort(values[values > 0])):
        marks = np.geomspace(values[0], values[-1], 200)
        axes.loglog(marks, 1 - np.searchsorted(values, marks) / len(values))
