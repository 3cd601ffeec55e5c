"""Group averaging: Eq. 6 of Badie-Modiri et al., arXiv 2607.03171."""

from typing import Literal

from devsim.backends.population import Population
from devsim.contacts.network import Block
from devsim.diffusion.groups import as_exchanges
from devsim.protocols.protocol import Protocol


class Group(Protocol):
    """Devices that an instant's contacts connect, directly or not, all take their mean."""

    kind: Literal["group"] = "group"
    needs_models = False
    takes_whole_instants = True
    runs_on_gpu = True

    @property
    def has_coefficients(self) -> bool:
        return True

    def merge(self, population: Population, contacts: Block) -> None:
        population.mix(*as_exchanges(contacts, population.size))
