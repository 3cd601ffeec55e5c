"""The weights that devices start from."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Literal

from pydantic import PositiveFloat

from devsim.core.arrays import Floats
from devsim.core.settings import Component, Seed

if TYPE_CHECKING:
    from devsim.learning.task import Task


class Init(Component, ABC):
    """An initialisation."""

    seed: Seed = None

    @abstractmethod
    def fill(self, rows: Floats, task: Task) -> None:
        """Write each device's starting weights into its row."""

    def impulse(self, task: Task) -> Floats | None:
        """Return the change that an impulse makes to a row, if this initialisation defines one."""
        return None

    def draw(self, task: Task, device: int) -> Floats:
        """Return the row that the model's constructor draws for a device."""
        key = task.streams.pinned(self.seed).key("init", device)
        return task.layout.row_of(task.new_module(key))


class Independent(Init):
    """Each device draws its own weights."""

    kind: Literal["independent"] = "independent"

    def fill(self, rows: Floats, task: Task) -> None:
        for device, row in enumerate(rows):
            row[:] = self.draw(task, device)


class Shared(Init):
    """All devices start from the same weights."""

    kind: Literal["shared"] = "shared"

    def fill(self, rows: Floats, task: Task) -> None:
        rows[:] = self.draw(task, 0)


class Gain(Independent):
    """Independent weights, scaled up to undo the shrinking that averaging them causes."""

    kind: Literal["gain"] = "gain"  # type: ignore[assignment]
    gain: PositiveFloat | None = None
    """The factor on randomly drawn weights, not biases. By default, sqrt(devices)."""

    def fill(self, rows: Floats, task: Task) -> None:
        super().fill(rows, task)
        drawn = self.draw(task, 0) != self.draw(task, 1)
        for slot in task.layout.parameters:
            if "bias" not in slot.name.rpartition(".")[2] and drawn[slot.columns].any():
                rows[:, slot.columns] *= self.gain or math.sqrt(task.devices)
