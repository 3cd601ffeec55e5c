"""How much busier some links are than others."""

from abc import ABC, abstractmethod
from typing import Literal

import numpy as np
from pydantic import Field

from devsim.contacts.graphs import StaticGraph
from devsim.core.arrays import Floats
from devsim.core.errors import InputError
from devsim.core.settings import Component


class Rates(Component, ABC):
    """The links' rates relative to each other. Their mean is always `1 / mean_interval`."""

    @abstractmethod
    def relative(self, graph: StaticGraph, random: np.random.Generator) -> Floats:
        """Return a positive number for each link, on any scale."""


class Equal(Rates):
    """All links are equally busy."""

    kind: Literal["equal"] = "equal"

    def relative(self, graph: StaticGraph, random: np.random.Generator) -> Floats:
        return np.ones(len(graph.first))


class Lognormal(Rates):
    """Each link's rate is drawn from a log-normal distribution."""

    kind: Literal["lognormal"] = "lognormal"

    sigma: float = Field(1, ge=0, le=10)
    """The standard deviation of the rate's natural logarithm."""

    def relative(self, graph: StaticGraph, random: np.random.Generator) -> Floats:
        return random.lognormal(0, self.sigma, len(graph.first))


class Weights(Rates):
    """Each link's rate is in proportion to its weight in an edge list or a NetworkX graph."""

    kind: Literal["weights"] = "weights"

    def relative(self, graph: StaticGraph, random: np.random.Generator) -> Floats:
        if graph.weights is None:
            raise InputError(
                "The timing has rates: weights, but the graph has no weights. "
                "Use an edge list with a weight column, or other rates."
            )
        if (wrong := ~((graph.weights > 0) & np.isfinite(graph.weights))).any():
            link = wrong.argmax()
            raise InputError(
                f"A weight is {graph.weights[link]:g}, on the link between "
                f"'{graph.ids[graph.first[link]]}' and '{graph.ids[graph.second[link]]}', but a "
                "rate must be above 0. Correct the weight or remove the link."
            )
        return graph.weights
