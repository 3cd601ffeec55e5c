"""Partitioned gossip: Hegedűs, Danner and Jelasity, J. Parallel Distrib. Comput. 148 (2021)."""

from typing import Literal

from pydantic import Field

from devsim.contacts.network import Block
from devsim.protocols.fleet import Fleet
from devsim.protocols.pairs import choose
from devsim.protocols.protocol import Protocol


class Partitioned(Protocol):
    """The model is cut into equal parts, and a contact averages one, chosen at random."""

    kind: Literal["partitioned"] = "partitioned"
    parts: int = Field(4, ge=1, le=10_000)
    """How many parts."""

    runs_on_gpu = True

    def exchange_bytes(self, fleet: Fleet) -> int:
        return 2 * fleet.model_bytes // self.parts

    def merge(self, fleet: Fleet, contacts: Block) -> None:
        size = fleet.bank.task.layout.size
        chosen = choose(fleet, "part", contacts, self.parts)
        for part in set(chosen.tolist()):
            start, stop = (size * edge // self.parts for edge in (part, part + 1))
            fleet.bank.mix(contacts[chosen == part], 0.5, 0.5, range(start, stop))
