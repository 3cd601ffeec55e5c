"""Partitioned gossip: Hegedűs, Danner and Jelasity, J. Parallel Distrib. Comput. 148 (2021)."""

from typing import Literal

from pydantic import Field

from devsim.backends.population import Population
from devsim.contacts.network import Block
from devsim.protocols.pairs import choose
from devsim.protocols.protocol import Protocol


class Partitioned(Protocol):
    """The model is cut into equal parts, and a contact averages one, chosen at random."""

    kind: Literal["partitioned"] = "partitioned"
    parts: int = Field(4, ge=1, le=10_000)
    """How many parts."""

    runs_on_gpu = True

    def exchange_bytes(self, population: Population) -> int:
        return 2 * population.model_bytes // self.parts

    def merge(self, population: Population, contacts: Block) -> None:
        size = population.models.task.layout.size
        chosen = choose(population, "part", contacts, self.parts)
        for part in set(chosen.tolist()):
            start, stop = (size * edge // self.parts for edge in (part, part + 1))
            population.models.mix(contacts[chosen == part], 0.5, 0.5, range(start, stop))
