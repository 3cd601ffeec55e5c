"""What the engine asks of whatever carries out a protocol."""

from abc import ABC, abstractmethod
from contextlib import AbstractContextManager, nullcontext

import numpy as np

from devsim.backends.population import Population
from devsim.contacts.network import Block
from devsim.core.arrays import Array
from devsim.learning.minibatches import Steps


class Runner(ABC):
    """Work comes in batches, in which each device's own events are in order of time."""

    def __init__(self, population: Population) -> None:
        self.population = population

    def train(self, steps: Steps) -> None:
        """Take steps, sorted by device and then time, as far as the target for epsilon allows."""
        population = self.population
        if account := population.models.account:
            declined = len(steps) - len(steps := steps[account.affordable(steps)])
            population.decline_steps(declined)
        if steps and (failed := steps[~self._train(steps)]):
            earliest = failed.time.argmin()
            population.diverged(failed.time[earliest], failed.device[earliest])

    def _train(self, steps: Steps) -> Array:
        """Return which left finite weights."""
        return self.population.models.train(steps)

    @abstractmethod
    def merge(self, contacts: Block) -> int:
        """Make an instant exchange at each contact, in order. Return the bytes sent."""

    @abstractmethod
    def hold_round(self) -> int:
        """Give all online devices a server's mean. Return the bytes sent."""

    @property
    def reads_all(self) -> Array:
        """Whether each device reads every model at its contacts, so that none may be ahead."""
        return np.full(self.population.size, False)

    def running(self) -> AbstractContextManager[None]:
        """Return the context in which the methods above are called."""
        return nullcontext()

    def catch_up(self, now: int) -> None:  # noqa: B027
        """Do what is left up to `now`, before something reads the models."""

    def on_impulse(self, device: int) -> None:  # noqa: B027
        """Take note that a device's row was changed from outside."""

    def arrays(self) -> dict[str, Array]:
        """Return whatever state it keeps outside the run's arrays."""
        return {}
