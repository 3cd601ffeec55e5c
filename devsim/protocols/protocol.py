"""What every protocol provides, and the two usual ways to write one."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from devsim.backends.population import Population
from devsim.contacts.network import Block
from devsim.core.arrays import Array
from devsim.core.settings import Component
from devsim.diffusion.merging import Pull
from devsim.learning.minibatches import Steps
from devsim.protocols.pairs import on_gpu, spread

if TYPE_CHECKING:
    from torch import Tensor


class Protocol(Component, ABC):
    """What two devices do when they meet.

    Calls come in batches. Each device sees its own steps and contacts in order of time, but
    different devices may be at different times. Keep what changes in `population.state`.
    """

    default_kind = "average"

    needs_models: ClassVar[bool] = True
    """Whether it is refused in a run without learning."""
    uses_contacts: ClassVar[bool] = True
    takes_whole_instants: ClassVar[bool] = False
    """Whether all the contacts of an instant must come in one call to `merge`."""
    starts_from_one_model: ClassVar[bool] = False
    """Whether all devices start equal, whatever the init."""
    runs_on_gpu: ClassVar[bool] = False
    """Whether it works when rows are tensors, as on a GPU."""

    @property
    def has_coefficients(self) -> bool:
        """Whether each merge is a weighted mean of whole models, which influence can follow."""
        return False

    @property
    def kernel_coefficient(self) -> float | None:
        """The c of the diffusion kernel exp(-c L t), if the rule has one."""
        return None

    @property
    def round_interval(self) -> int | None:
        """The time between calls to `hold_round`, for a protocol that has rounds."""
        return None

    @property
    def merges(self) -> bool:
        """Whether a device ever takes in other models, at contacts or in rounds."""
        return self.uses_contacts or bool(self.round_interval)

    @property
    def extra_rows(self) -> int:
        """How many more copies of a model each device keeps, for the estimate of memory."""
        return 0

    def attach(self, population: Population) -> None:
        """Claim state. Called whenever a run is built, resumed or forked."""

    def exchange_bytes(self, population: Population) -> int:
        """Return what one exchange sends, in both directions together."""
        return 2 * population.model_bytes

    def train(self, population: Population, steps: Steps) -> Array:
        """Take steps, sorted by device and then time. Return which left finite weights."""
        return population.models.train(steps)

    @abstractmethod
    def merge(self, population: Population, contacts: Block) -> None:
        """Apply contacts in order. Both ends use what they held before the contact."""

    def hold_round(self, population: Population) -> None:
        """Act on all online devices at once. For them it counts as a merge."""

    def on_impulse(self, population: Population, device: int) -> None:
        """Take note that an impulse has just changed a device's model."""


class LinearProtocol(Protocol):
    """A protocol that only decides how far each device moves toward its peer."""

    needs_models = False
    runs_on_gpu = True

    @property
    def has_coefficients(self) -> bool:
        return True

    @abstractmethod
    def pulls(self, population: Population, contacts: Block) -> tuple[Pull, Pull]:
        """Return the peer's weight for the first and for the second device of each contact."""

    def merge(self, population: Population, contacts: Block) -> None:
        population.mix(contacts, *self.pulls(population, contacts))


class PairProtocol(Protocol):
    """A protocol that changes two rows of the store itself, a contact at a time."""

    @abstractmethod
    def exchange(self, population: Population, first: int, second: int, time: int) -> None:
        """Merge two devices. Other threads may be merging other devices meanwhile."""

    def exchanged(self, population: Population, pairs: Tensor, ends: Tensor) -> Tensor:
        """For a GPU: return new weights for `pairs`, a copy of the rows of the devices `ends`.

        `ends` is contacts x 2, and holds no device twice. Set `runs_on_gpu` along with this.
        """
        raise NotImplementedError

    def merge(self, population: Population, contacts: Block) -> None:
        if population.models.gpu:
            rows = population.models.tensor
            for _, ends in on_gpu(population).rounds(rows, contacts):
                rows[ends] = self.exchanged(population, rows[ends], ends)
            return

        def exchange_each(which: Array) -> None:
            share = contacts[which]
            for first, second, time in np.stack(
                [share.first, share.second, share.time], 1
            ).tolist():
                self.exchange(population, first, second, time)

        spread(population, contacts, exchange_each)
