"""Pairwise averaging: Eq. 2 of Badie-Modiri et al., arXiv 2607.03171."""

from typing import Literal

from pydantic import Field

from devsim.backends.population import Population
from devsim.contacts.network import Block
from devsim.protocols.pairs import is_repeat
from devsim.protocols.protocol import LinearProtocol


class Average(LinearProtocol):
    """Each device moves toward the other by a fixed share of the gap."""

    kind: Literal["average"] = "average"
    weight: float = Field(0.5, gt=0, le=1)
    """The peer's weight."""

    @property
    def kernel_coefficient(self) -> float:
        return self.weight

    def pulls(self, population: Population, contacts: Block) -> tuple[float, float]:
        return self.weight, self.weight

    def merge(self, population: Population, contacts: Block) -> None:
        if self.weight == 0.5 and population.has_models:
            # Two models that have just become equal stay so. Most real contacts are such repeats.
            contacts = contacts[~is_repeat(contacts.first, contacts.second, population.size)]
        super().merge(population, contacts)
