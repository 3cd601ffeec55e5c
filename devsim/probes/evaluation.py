"""How well each device's model does on samples that it was not trained on."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Annotated, Literal

import numpy as np
from pydantic import PositiveInt

from devsim.backends.population import Population
from devsim.core.arrays import Floats, Times
from devsim.core.errors import DivergedError, InputError
from devsim.core.settings import OneOrMore
from devsim.core.time import readable
from devsim.engine.probe import Probe, Reading
from devsim.engine.readings import default_readings
from devsim.learning.data import Samples
from devsim.learning.metrics import Metric
from devsim.learning.objectives import Predictions

if TYPE_CHECKING:
    from devsim.learning.task import Task

USUAL = {"classes": ("f1",), "labels": ("f1",), "values": ("rmse", "mae")}


class Scoring(Probe):
    test_samples: PositiveInt | None = None
    """Score each device on at most this many samples, the same at every reading. By default all."""

    default_points = 20  # Under `log_from`.
    runs_on_gpu = True

    def metrics_for(self, task: Task) -> Sequence[Metric]:
        """Return all that it records."""
        raise NotImplementedError

    def default_times(self, end: int, round_interval: int | None) -> Times:
        return default_readings(end, round_interval)

    def samples_scored(self, task: Task) -> int:
        total = 0
        for split in {metric.split for metric in self.metrics_for(task)}:
            own = task.own(_purpose(split)) if split != "test" else None
            count = own[1].size.sum() if own else len(task.data.test)
            count //= task.devices if split.startswith("own") else 1
            total += min(count, self.test_samples or count)
        return total

    def check(self, task: Task) -> None:
        for metric in self.metrics_for(task):
            purpose, objective = _purpose(metric.split), task.objective
            if objective.kind not in metric.needs:
                raise InputError(
                    f"The metric '{metric.name}' needs {' or '.join(metric.needs)} as targets, and "
                    f"the loss '{task.settings.loss.kind}' has {objective.kind}. Use the probe "
                    f"`evaluation` with a metric such as {USUAL[objective.kind][0]}."
                )
            if metric.split != "test" and task.own(purpose) is None:
                raise InputError(
                    f"The metric '{metric.name}' needs {purpose} samples of each device's own. Set "
                    f"learning.partition.{purpose} to the share to keep for that, such as 0.2."
                )

    def read(self, population: Population) -> Iterator[Reading]:
        metrics = self.metrics_for(population.models.task)
        for split in dict.fromkeys(metric.split for metric in metrics):
            own = [metric for metric in metrics if metric.split == split]
            for metric, values in zip(own, self._scores(population, own).T, strict=True):
                yield Reading.mean_of(metric.name, values)

    def _scores(self, population: Population, metrics: Sequence[Metric]) -> Floats:
        """Return devices x metrics, all of one split."""
        models, task, split = population.models, population.models.task, metrics[0].split
        whole, nothing = any(metric.needs_outputs for metric in metrics), [np.nan] * len(metrics)

        def read(found: Predictions) -> list[float] | None:
            if not found.targets.size:
                return nothing
            return [metric.of(found) for metric in metrics] if np.isfinite(found.loss) else None

        own = task.own(_purpose(split)) if split != "test" else None
        random = population.streams.generator("test set")
        if own and split.startswith("own"):
            places = [own[1].of(device) for device in range(population.size)]
            places = [one[Samples.places(len(one), self.test_samples, random)] for one in places]
            found = models.measure_own(source := own[0], places, read, whole)
            found = [one if len(held) else nothing for one, held in zip(found, places, strict=True)]
        else:
            samples = own[0][np.sort(own[1].pool)] if own else task.data.test
            source = samples.some(self.test_samples, random)
            places = [np.arange(len(source))] * population.size
            found = models.measure(source, np.arange(population.size), read, whole)
        if None in found and population.now >= population.attacked_since:
            found = [  # An attack that breaks a model leaves one that knows nothing.
                one or read(task.objective.knowing_nothing(source.targets[held], whole))
                for one, held in zip(found, places, strict=True)
            ]
        if None in found:
            raise DivergedError(
                f"The loss of device {population.network.ids[found.index(None)]} stopped being "
                f"finite at {readable(max(population.now, 0))}: its outputs overflow or are NaN. "
                "Lower learning.optimizer.lr or the initial gain."
            )
        return np.array(found)


def _purpose(split: str) -> str:
    return "validation" if split.endswith("validation") else "test"


class Accuracy(Scoring):
    """`accuracy`, from 0 to 1, and `loss`, the mean cross-entropy. Both are means over devices.

    Where devices can be offline, `accuracy_online` is the mean over those that are not.
    """

    kind: Literal["accuracy"] = "accuracy"

    def metrics_for(self, task: Task) -> Sequence[Metric]:
        return Metric.parse("accuracy"), Metric.parse("loss")

    def read(self, population: Population) -> Iterator[Reading]:
        accuracy, loss = super().read(population)
        yield from (accuracy, loss)
        counted = population.online & population.groups.is_counted
        if population.counts_online and counted.any() and accuracy.devices is not None:
            yield Reading("accuracy_online", float(accuracy.devices[counted].mean()))


class Evaluation(Scoring):
    """Any metrics, as means over devices.

    Where devices have test samples of their own, each metric is also read on those, as `own_`.
    """

    kind: Literal["evaluation"] = "evaluation"
    metrics: Annotated[tuple[Metric, ...], OneOrMore] = ()
    """By default `rmse` and `mae` in regression, and otherwise `f1`."""

    def metrics_for(self, task: Task) -> Sequence[Metric]:
        metrics = [*(self.metrics or map(Metric.parse, USUAL[task.objective.kind]))]
        if task.own("test"):
            metrics += [
                one.model_copy(update={"split": "own"}) for one in metrics if one.split == "test"
            ]
        return [*{metric.name: metric for metric in metrics}.values()]
