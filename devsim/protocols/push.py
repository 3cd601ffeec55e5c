"""One-way gossip, and push-sum (Kempe, Dobra and Gehrke, FOCS 2003)."""

from abc import abstractmethod
from typing import Literal

import numpy as np
from pydantic import Field

from devsim.backends.population import Population
from devsim.contacts.network import Block
from devsim.core.arrays import Array, Floats, Indices, kernel
from devsim.protocols.pairs import choose
from devsim.protocols.protocol import LinearProtocol


class OneWay(LinearProtocol):
    """One device of the pair, chosen at random, sends its model, and only the other changes."""

    def exchange_bytes(self, population: Population) -> int:
        return population.model_bytes

    def pulls(self, population: Population, contacts: Block) -> tuple[Floats, Floats]:
        first_sends = choose(population, "sender", contacts, 2) == 0
        senders = np.where(first_sends, contacts.first, contacts.second)
        pull = self.receivers_pull(population, senders, contacts.first + contacts.second - senders)
        return pull * ~first_sends, pull * first_sends

    @abstractmethod
    def receivers_pull(
        self, population: Population, senders: Indices, receivers: Indices
    ) -> Array: ...


class Push(OneWay):
    """One device, chosen at random, sends; the other moves toward it. The mean drifts."""

    kind: Literal["push"] = "push"
    weight: float = Field(0.5, gt=0, le=1)
    """The sender's weight."""

    def receivers_pull(self, population: Population, senders: Indices, receivers: Indices) -> Array:
        return np.full(len(senders), self.weight)


class PushSum(OneWay):
    """As `push`, but half the sender's mass goes along, so that the mean by mass is conserved.

    A device holds, and trains, its sum divided by its mass.
    """

    kind: Literal["push_sum"] = "push_sum"

    def attach(self, population: Population) -> None:
        population.state.get_or_create("protocol/mass", lambda: np.ones(population.size))

    def receivers_pull(self, population: Population, senders: Indices, receivers: Indices) -> Array:
        return _pass_mass(population.state.arrays["protocol/mass"], senders, receivers)


@kernel
def _pass_mass(mass: Floats, senders: Indices, receivers: Indices) -> Floats:
    pulls = np.empty(len(senders))
    for k in range(len(senders)):
        mass[senders[k]] /= 2
        mass[receivers[k]] += mass[senders[k]]
        pulls[k] = mass[senders[k]] / mass[receivers[k]]
    return pulls
