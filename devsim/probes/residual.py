"""How well diffusion predicts the models after an impulse (Figs. 2 and 6 of the paper)."""

from collections.abc import Iterator
from typing import Literal

import numpy as np
from pydantic import PositiveInt

from devsim.backends.population import Population
from devsim.core.arrays import Floats, on_host
from devsim.core.errors import InputError
from devsim.core.streams import Streams
from devsim.engine.impulse import Impulse
from devsim.engine.probe import Probe, Reading
from devsim.learning.minibatches import Steps
from devsim.probes.forecast import Forecast


class Residual(Probe):
    """The distance from each model to four predictions of it, over the norm of the impulse.

    From the models just after the impulse, `residual_empirical` follows the contacts that
    happened, and `residual_kernel` the Laplacian kernel. Adding each later training step as a
    further impulse gives `residual_superposed` under the kernel, and `residual_realised`, which
    is only rounding error, under the contacts. There are no readings before the impulse.
    """

    kind: Literal["residual"] = "residual"
    coordinates: PositiveInt | Literal["all"] = 16
    """How many parameters, drawn at random, make up the fingerprint on which norms are taken."""
    seed: int = 0
    """Draws the fingerprint, which is the same in every replicate."""

    needs_mixing_weights = True
    needs_impulse = True
    runs_on_gpu = True

    def memory(self, devices: int, parameters: int) -> int:
        return 4 * 8 * devices * self.width(parameters)

    def width(self, parameters: int) -> int:
        return parameters if self.coordinates == "all" else min(self.coordinates, parameters)

    def attach(self, population: Population, impulse: Impulse | None) -> None:
        assert impulse is not None
        population.models.watchers.append(_Predictions(self, population, impulse.at).add_steps)

    def on_impulse(self, population: Population, device: int, change: Floats) -> None:
        _Predictions(self, population).start(change, max(population.now, 0))

    def read(self, population: Population) -> Iterator[Reading]:
        for name, residuals in _Predictions(self, population).residuals(population.now):
            yield Reading.mean_of(f"residual_{name}", residuals)


class _Predictions:
    """A view of the probe's arrays in the run's state."""

    def __init__(self, probe: Residual, population: Population, since: int = 0) -> None:
        count = population.models.task.layout.parameter_count
        width = probe.width(count)
        random = Streams(probe.seed).generator("fingerprint")
        task, drawn = population.models.task, np.sort(random.choice(count, width, replace=False))
        self._columns = (
            drawn if task.layout.is_packed else task.packed.columns_in(task.layout)[drawn]
        )
        self._weights = population.models.weights
        name, shape = (
            f"residual on {width} coordinates of seed {probe.seed}",
            (population.size, width),
        )
        self._empirical = population.follow(name, lambda: np.zeros(shape), since)
        self._realised = population.follow(f"{name}/realised", lambda: np.zeros(shape), since)
        self._kernel = Forecast(population, f"{name}/kernel", width)
        self._superposed = Forecast(population, f"{name}/superposed", width)
        self._norm = population.state.zeros(f"{name}/norm", 1, np.float64)

    def start(self, impulse: Floats, time: int) -> None:
        self._norm[0] = np.linalg.norm(impulse[self._columns])
        if not self._norm[0]:
            raise InputError(
                f"The impulse is zero on all {len(self._columns)} coordinates of the fingerprint. "
                "Raise probes.residual.coordinates."
            )
        self._empirical[:] = self._realised[:] = on_host(self._weights[:, self._columns])
        self._kernel.start(self._empirical, time)
        self._superposed.start(self._empirical, time)

    def add_steps(self, steps: Steps, changes: Floats) -> None:
        seen = changes[:, self._columns]
        moved = seen.any(axis=1)
        if self._norm[0] and moved.any():
            self._realised[steps.device] += seen
            if self._superposed.is_running:
                self._superposed.add(steps.time[moved], steps.device[moved], seen[moved])

    def residuals(self, time: int) -> Iterator[tuple[str, Floats]]:
        if not self._norm[0]:
            return
        predictions = {"empirical": self._empirical, "realised": self._realised}
        if self._kernel.is_running:
            predictions |= {
                "kernel": self._kernel.at(time),
                "superposed": self._superposed.at(time),
            }
        actual = on_host(self._weights[:, self._columns])
        for name, predicted in predictions.items():
            yield name, np.linalg.norm(actual - predicted, axis=1) / self._norm[0]
