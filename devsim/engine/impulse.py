"""A sudden change to one device's model (Section IV-B of the paper)."""

import numpy as np
from pydantic import ConfigDict, PositiveFloat

from devsim.backends.population import Population
from devsim.contacts.network import Network
from devsim.core.arrays import Floats
from devsim.core.settings import Settings
from devsim.core.time import Duration


class Perturbation(Settings):
    """The change that the init defines, such as `pretrained`'s, or else a random one."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    device: str | None = None
    """The id of the device. By default the first."""
    size: PositiveFloat | None = None
    """The norm of the change. By default that of the init's own impulse, or 1 if it is random."""

    def target(self, network: Network) -> int:
        return 0 if self.device is None else network.index_of(self.device)

    def apply(self, population: Population) -> tuple[int, Floats]:
        """Add the init's impulse, or a random one. Return the device and the change."""
        device, task = self.target(population.network), population.models.task
        change, size = task.settings.init.impulse(task.laid_out(is_packed=True)), self.size
        if change is None:
            change, size = np.zeros(task.layout.size), size or 1.0
            random = population.streams.generator("impulse", device, max(population.now, 0))
            change[: task.layout.parameter_count] = random.normal(size=task.layout.parameter_count)
        if size:
            change = change * (size / np.linalg.norm(change))
        change = population.models.from_packed(change)
        population.models.weights[device] += population.models.put(change)
        return device, change


class Impulse(Perturbation):
    """The one that probes follow. It comes after its instant's events or, at 0, before them."""

    at: Duration = Duration(0)
    """When."""
