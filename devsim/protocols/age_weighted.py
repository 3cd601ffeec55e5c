"""Gossip learning: Hegedűs, Danner and Jelasity, J. Parallel Distrib. Comput. 148 (2021).

The limited merge is from Danner, Hegedűs and Jelasity, "Improving gossip learning via limited
model merging", ICCCI 2023.
"""

from typing import Literal

import numpy as np
from pydantic import NonNegativeInt

from devsim.backends.population import Population
from devsim.contacts.network import Block
from devsim.core.arrays import Array, Floats, Indices, Integers, kernel
from devsim.learning.minibatches import Steps
from devsim.protocols.protocol import LinearProtocol


class AgeWeighted(LinearProtocol):
    """Models weigh by their age in training steps, and both then take the larger age."""

    kind: Literal["age_weighted"] = "age_weighted"
    limit: NonNegativeInt | None = None
    """The limited merge: a model older by more than this replaces the other outright."""

    def attach(self, population: Population) -> None:
        population.state.zeros("protocol/age", population.size)

    def train(self, population: Population, steps: Steps) -> Array:
        np.add.at(population.state.arrays["protocol/age"], steps.device, 1)
        return super().train(population, steps)

    def pulls(self, population: Population, contacts: Block) -> tuple[Floats, Floats]:
        limit = np.inf if self.limit is None else float(self.limit)
        pull = _pulls(
            population.state.arrays["protocol/age"], contacts.first, contacts.second, limit
        )
        return pull, 1 - pull


@kernel
def _pulls(age: Integers, first: Indices, second: Indices, limit: float) -> Floats:
    pulls = np.empty(len(first))
    for k in range(len(first)):
        own, peer = age[first[k]], age[second[k]]
        if abs(own - peer) > limit:
            pulls[k] = peer > own
        else:
            pulls[k] = peer / (own + peer) if own + peer else 0.5
        age[first[k]] = age[second[k]] = max(own, peer)
    return pulls
