"""DecDiff (Valerio et al., arXiv 2312.04504), as in Eq. 9 of arXiv 2607.03171."""

import math
from typing import Literal

import numpy as np
from pydantic import Field

from devsim.backends.population import Population
from devsim.contacts.network import Block
from devsim.core.arrays import Array, Floats, Indices, Integers, kernel, summing_kernel
from devsim.protocols.pairs import on_gpu, spread
from devsim.protocols.protocol import Protocol


class DecDiff(Protocol):
    """With `d` the way to the mean model, a device moves by `d / (norm(d) + s)`."""

    kind: Literal["decdiff"] = "decdiff"
    s: float = Field(1.0, ge=1)
    """Damping. Close models move by `d / s`."""
    include_self: bool = True
    """Count the device in the mean, as Eq. 9 reads. DecDiff's authors' own code does not."""
    norm: Literal["model", "tensor"] = "model"
    """Take one norm for the model, as Eq. 9 reads, or one a tensor, as the authors' code does."""

    runs_on_gpu = True

    @property
    def has_coefficients(self) -> bool:
        return self.norm == "model"

    @property
    def kernel_coefficient(self) -> float:
        return self._reach / self.s

    @property
    def _reach(self) -> float:
        """The share of the gap to the peer at which the mean lies."""
        return 0.5 if self.include_self else 1.0

    def merge(self, population: Population, contacts: Block) -> None:
        edges = population.models.task.layout.edges
        if self.norm == "model":
            edges = edges[[0, -1]]
        if population.models.gpu:
            pulls = on_gpu(population).approach(
                population.models.tensor, contacts, edges, self.s / self._reach
            )
        else:
            pulls = self._on_cpu(population, contacts, edges)
        population.mix_followers(contacts, pulls, pulls)

    def _on_cpu(self, population: Population, contacts: Block, edges: Integers) -> Floats:
        rows, pulls = population.models.weights, np.empty(len(contacts))

        def approach(which: Array) -> None:
            first, second = contacts.first[which], contacts.second[which]
            pulls[which] = _approach(rows, edges, first, second, self._reach, self.s)

        spread(population, contacts, approach)
        return pulls


@kernel
def _approach(
    rows: Floats, edges: Integers, first: Indices, second: Indices, reach: float, s: float
) -> Floats:
    pulls = np.empty(len(first))
    for k in range(len(first)):
        for part in range(len(edges) - 1):
            own = rows[first[k], edges[part] : edges[part + 1]]
            peer = rows[second[k], edges[part] : edges[part + 1]]
            pulls[k] = reach / (reach * math.sqrt(_squared_distance(own, peer)) + s)
            pull = rows.dtype.type(pulls[k])
            for column in range(len(own)):
                move = pull * (peer[column] - own[column])
                own[column] += move
                peer[column] -= move
    return pulls


@summing_kernel
def _squared_distance(own: Floats, peer: Floats) -> float:
    total = own.dtype.type(0)
    for column in range(len(own)):
        total += (peer[column] - own[column]) ** 2
    return float(total)
