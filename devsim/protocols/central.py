"""The upper baseline: all the data in one place."""

from typing import Literal

import numpy as np

from devsim.backends.population import Population
from devsim.core.arrays import Array
from devsim.learning.minibatches import Steps
from devsim.learning.partitions import Holdings
from devsim.protocols.isolated import Contactless


class Central(Contactless):
    """One model takes a step on the pooled data whenever any device would. All devices show it."""

    kind: Literal["central"] = "central"
    needs_models = True
    starts_from_one_model = True

    @property
    def has_coefficients(self) -> bool:
        return False

    def attach(self, population: Population) -> None:
        self._show(population)

    def train(self, population: Population, steps: Steps) -> Array:
        sampler = population.models.task.sampler
        pooled = sampler._replace(holdings=Holdings.in_common(sampler.holdings.pool, 1))
        order = np.argsort(steps.time, kind="stable")
        own = Steps(steps.time, 0 * steps.device, steps.number * population.size + steps.device)
        finite = np.empty(len(steps), np.bool_)
        finite[order] = population.models.train(own[order], pooled)
        self._show(population)
        return finite

    def _show(self, population: Population) -> None:
        for array in (population.models.weights, population.models.rows.counters):
            array[1:] = array[0]
