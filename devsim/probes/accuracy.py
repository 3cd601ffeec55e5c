"""How well each device's model does on the test set."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Literal

import numpy as np
from pydantic import PositiveInt

from devsim.engine.probe import Probe, Reading
from devsim.protocols.fleet import Fleet

if TYPE_CHECKING:
    from devsim.learning.task import Task


class Accuracy(Probe):
    """`accuracy`, from 0 to 1, and `loss`, the mean cross-entropy. Both are means over devices."""

    kind: Literal["accuracy"] = "accuracy"
    test_samples: PositiveInt | None = None
    """Use this many test samples, the same at every reading. By default all."""

    default_points = 20
    runs_on_gpu = True

    def samples_scored(self, task: "Task") -> int:
        return len(task.data.test[: self.test_samples])

    def read(self, fleet: Fleet) -> Iterator[Reading]:
        bank = fleet.bank
        samples = bank.task.data.test.some(self.test_samples, fleet.streams.generator("test set"))
        scores = bank.scores(samples, np.arange(fleet.size))
        yield Reading.mean_of("accuracy", scores[:, 0])
        yield Reading.mean_of("loss", scores[:, 1])
