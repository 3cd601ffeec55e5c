"""How well each device's model does on the test set."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Literal

import numpy as np
from pydantic import PositiveInt

from devsim.backends.population import Population
from devsim.core.arrays import Times
from devsim.core.errors import DivergedError
from devsim.core.time import readable
from devsim.engine.probe import Probe, Reading
from devsim.engine.readings import default_readings

if TYPE_CHECKING:
    from devsim.learning.task import Task


class Accuracy(Probe):
    """`accuracy`, from 0 to 1, and `loss`, the mean cross-entropy. Both are means over devices.

    Where devices can be offline, `accuracy_online` is the mean over those that are not.
    """

    kind: Literal["accuracy"] = "accuracy"
    test_samples: PositiveInt | None = None
    """Use this many test samples, the same at every reading. By default all."""

    default_points = 20  # Under `log_from`.
    runs_on_gpu = True

    def default_times(self, end: int, round_interval: int | None) -> Times:
        return default_readings(end, round_interval)

    def samples_scored(self, task: "Task") -> int:
        return len(task.data.test[: self.test_samples])

    def read(self, population: Population) -> Iterator[Reading]:
        models = population.models
        samples = models.task.data.test.some(
            self.test_samples, population.streams.generator("test set")
        )
        scores = models.scores(samples, np.arange(population.size))
        for device in np.flatnonzero(~np.isfinite(scores[:, 1])).tolist():
            raise DivergedError(
                f"The loss of device {population.network.ids[device]} stopped being finite at "
                f"{readable(max(population.now, 0))}: its outputs overflow or are NaN. "
                "Lower learning.optimizer.lr or the initial gain."
            )
        yield Reading.mean_of("accuracy", scores[:, 0])
        yield Reading.mean_of("loss", scores[:, 1])
        if population.counts_online and population.online.any():
            yield Reading("accuracy_online", float(scores[population.online, 0].mean()))
