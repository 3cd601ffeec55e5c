"""The lower baseline: no communication."""

from typing import Literal

from devsim.backends.population import Population
from devsim.contacts.network import Block
from devsim.protocols.protocol import Protocol


class Contactless(Protocol):
    """A baseline in which contacts are counted and otherwise ignored."""

    uses_contacts = False
    needs_models = False
    runs_on_gpu = True

    @property
    def has_coefficients(self) -> bool:
        return True

    def merge(self, population: Population, contacts: Block) -> None:
        """Contacts change nothing."""


class Isolated(Contactless):
    """Each device learns from its own data alone."""

    kind: Literal["isolated"] = "isolated"
