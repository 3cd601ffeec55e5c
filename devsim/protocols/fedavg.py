"""The server baseline: FedAvg (McMahan et al., arXiv 1602.05629)."""

from typing import Literal

import numpy as np

from devsim.backends.population import Population
from devsim.core.time import HOUR, Duration, Interval
from devsim.protocols.isolated import Contactless


class FedAvg(Contactless):
    """A server gives all online devices their mean model, weighted by numbers of samples.

    All start from the server's model, whatever the init. Its link is ideal: the bytes are counted,
    but take no time or energy and are never lost.
    """

    kind: Literal["fedavg"] = "fedavg"
    every: Interval = Duration(HOUR)
    """The time between rounds."""

    starts_from_one_model = True

    @property
    def round_interval(self) -> int:
        return self.every

    def hold_round(self, population: Population) -> None:
        devices = np.flatnonzero(population.online)
        sizes = (
            population.models.task.holdings.size
            if population.has_models
            else np.ones(population.size)
        )
        if total := sizes[devices].sum():
            population.pool(devices, sizes[devices] / total)
            if population.has_models:
                population.counter("bytes")[0] += 2 * len(devices) * population.model_bytes
