"""What the views of one run have in common, made when a hook first asks for it."""

from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from devsim.backends.population import Population
from devsim.core.arrays import Floats
from devsim.learning.holdings import arrived


class Shared:
    def __init__(self, population: Population) -> None:
        self.population = population
        models = population.models if population.has_models else None
        self.place = models.hardware.place if models else torch.device("cpu")
        self.slots = models.task.layout.tensors if models else []
        self.frozen = models.task.layout.frozen if models else []
        self.is_packed = bool(models and models.task.layout.is_packed)
        self._is_timed = models and len(models.task.holdings.arrivals) and not models.account

    def sample_count(self, device: int, time: int) -> int:
        if self._is_timed:
            return arrived(self.population.models.task.holdings, device, time)
        return self._counts[device]

    @cached_property
    def _counts(self) -> list[int]:
        return [*map(int, self.population.sample_counts(np.arange(self.population.size), 0))]

    @cached_property
    def origin(self) -> Tensor:
        """The parameters from which distances are taken."""
        start = 0 * self.trained if self.common_start is None else self.common_start
        return start[: self.population.models.task.layout.parameter_count]

    @cached_property
    def sent_places(self) -> Tensor:
        """The columns of a row that are not frozen."""
        spans = self.population.models.task.layout.shared
        return torch.cat([torch.arange(s.start, s.stop, device=self.place) for s in spans])

    @cached_property
    def trained(self) -> Tensor:
        layout = self.population.models.task.layout
        mask = np.zeros(layout.size, layout.dtype)
        for slot in layout.trained:
            mask[slot.columns] = 1
        return self._read_only(mask)

    @cached_property
    def common_start(self) -> Tensor | None:
        start = self.population.models.common_start
        return None if start is None else self._read_only(start)

    def _read_only(self, values: Floats) -> Tensor:
        with torch.inference_mode():  # torch refuses to change such a tensor afterwards.
            return torch.tensor(values, device=self.place)
