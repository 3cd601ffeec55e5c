"""A sudden change to one device's model (Section IV-B of the paper)."""

import numpy as np
from pydantic import ConfigDict, PositiveFloat

from devsim.contacts.network import Network
from devsim.core.arrays import Floats
from devsim.core.errors import InputError
from devsim.core.settings import Settings
from devsim.core.time import Duration
from devsim.protocols.fleet import Fleet


class Impulse(Settings):
    """It comes after the events of its instant or, at time 0, before everything."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    at: Duration = Duration(0)
    """When."""
    device: str | None = None
    """The id of the device. By default the first."""
    size: PositiveFloat | None = None
    """The norm of the change. By default that of the init's own impulse, or 1 if it is random."""

    def target(self, network: Network) -> int:
        try:
            return 0 if self.device is None else network.ids.index(self.device)
        except ValueError:
            raise InputError(
                f"No device has the id '{self.device}'. The first is '{network.ids[0]}'."
            ) from None

    def strike(self, fleet: Fleet) -> tuple[int, Floats]:
        """Add the init's impulse, or a random one. Return the device and the change."""
        device, task = self.target(fleet.network), fleet.bank.task
        change, size = task.settings.init.impulse(task), self.size
        if change is None:
            change, size = np.zeros(task.layout.size), size or 1.0
            random = fleet.streams.generator("impulse", device, self.at)
            change[: task.layout.parameter_count] = random.normal(size=task.layout.parameter_count)
        if size:
            change = change * (size / np.linalg.norm(change))
        fleet.bank.weights[device] += change
        return device, change
