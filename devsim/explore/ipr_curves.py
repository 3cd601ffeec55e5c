"""IPR curves that are quick enough to follow a slider."""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from devsim.contacts.network import Network, Source
from devsim.contacts.shuffles import shuffled
from devsim.contacts.trace import Trace
from devsim.core.arrays import Floats
from devsim.core.streams import Streams
from devsim.core.time import SECOND
from devsim.diffusion.ipr import SKETCH_COLUMNS, crossing, ipr_readings
from devsim.reports.paper.null_models import ORIGINAL

DEVICES, DEGREE, LENGTH = 4096, 10, 20
"""Of the generated network. Its unit of time is the mean wait between a link's contacts."""

EXACT_UP_TO = 512
READINGS = 120


class Curve(NamedTuple):
    seconds: Floats
    excess: Floats

    def faster_than(self, other: "Curve") -> float | None:
        """Return the ratio of the times that the two take to where the less mixed one ends."""
        level = max(self.excess[-1], other.excess[-1], 1e-9) * (1 + 1e-9)
        own, others = (crossing(curve.seconds, curve.excess, level) for curve in (self, other))
        return others / own if own and others else None


class Shape(NamedTuple):
    """The knobs of the paper's Fig. 3. `gamma` takes precedence over `alpha`."""

    dimension: int = 2
    temperature: float = 0.0
    gamma: float | None = None
    alpha: float = 0.0
    rewired: bool = False

    def contacts(self) -> dict[str, Any]:
        timing: dict[str, Any] = {"kind": "poisson"}
        if self.gamma:
            timing = {"kind": "power_law", "gamma": self.gamma}
        elif self.alpha:
            timing = {"kind": "hawkes", "alpha": self.alpha}
        graph = {
            "kind": "geometric",
            "nodes": DEVICES,
            "mean_degree": DEGREE,
            "dimension": self.dimension,
            "temperature": self.temperature,
            "largest_component": True,
        }
        shuffle = ["degree"] * self.rewired
        return {"kind": "synthetic", "graph": graph, "timing": timing, "shuffle": shuffle}


@lru_cache(maxsize=256)
def generated_curve(shape: Shape) -> Curve:
    return _curve(Source.parse(shape.contacts()).build(Streams(0), LENGTH * SECOND), Streams(0))


def null_model_curve(network: Network, model: str, seed: int) -> Curve:
    """Return one realisation of a model such as `link` or `link+timeline`."""
    streams = Streams(seed)
    if model != ORIGINAL:
        network = shuffled(Trace.of(network), model.split("+"), streams)
    return _curve(network, streams)


def _curve(network: Network, streams: Streams) -> Curve:
    early = np.geomspace(network.end / 1000, network.end, READINGS // 2, endpoint=False)
    even = np.linspace(0, network.end, READINGS, endpoint=False)
    times = np.union1d(np.append(early, even).astype(np.int64), [network.end])
    columns = None if network.size <= EXACT_UP_TO else SKETCH_COLUMNS
    readings = ipr_readings(network, times, columns=columns, streams=streams)
    return Curve(times / SECOND, np.array([reading.excess for reading in readings]))
