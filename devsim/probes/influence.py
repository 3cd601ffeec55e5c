"""How much of one device's initial model each model holds."""

from collections.abc import Iterator
from typing import Literal

import numpy as np
from pydantic import ConfigDict

from devsim.backends.population import Population
from devsim.core.arrays import Floats
from devsim.engine.impulse import Impulse
from devsim.engine.probe import Probe, Reading
from devsim.probes.forecast import Forecast


class Influence(Probe):
    """`influence` is the share of the source's initial model in each model (Eq. 3).

    `influence_kernel` is what Eq. 14 predicts for it, under a protocol that has a kernel.
    """

    model_config = ConfigDict(coerce_numbers_to_str=True)

    kind: Literal["influence"] = "influence"
    source: str | None = None
    """The id of the device to follow. By default the first."""

    needs_models = False
    needs_mixing_weights = True

    def attach(self, population: Population, impulse: Impulse | None) -> None:
        shares, forecast = self._state(population)
        if population.now < 0:
            forecast.start(shares, 0)

    def read(self, population: Population) -> Iterator[Reading]:
        shares, forecast = self._state(population)
        yield Reading.mean_of("influence", shares[:, 0])
        if forecast.is_running:
            yield Reading.mean_of("influence_kernel", forecast.at(population.now)[:, 0])

    def _state(self, population: Population) -> tuple[Floats, Forecast]:
        source = 0 if self.source is None else population.network.index_of(self.source)
        name = f"influence of {population.network.ids[source]}"
        shares = population.follow(name, lambda: np.eye(population.size, 1, -source))
        return shares, Forecast(population, name, 1)
