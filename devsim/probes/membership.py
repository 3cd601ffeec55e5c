"""How much a model gives away about which samples its device holds."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Literal

import numpy as np
from pydantic import Field, PositiveInt

from devsim.backends.population import Population
from devsim.core.arrays import Array, Floats
from devsim.engine.probe import Probe, Reading
from devsim.learning.data import Samples
from devsim.learning.objectives import Predictions
from devsim.learning.partitions import ByOwner

if TYPE_CHECKING:
    from devsim.learning.task import Task

Losses = tuple[Floats, Array]
"""Each sample's loss, and its class. Samples that have no one class all have the same."""


class Membership(Probe):
    """Membership inference by loss (Yeom et al., arXiv 1709.01604) on each device's model.

    A member is set against non-members of its own class, so the attack gains nothing from the
    device's mix of labels. They are the samples that `partition.test` keeps back, if any, or else
    the test set. Under the partition `owner` they are the device's own. By chance,
    `membership_auc` is 0.5, and `membership_tpr` equals `false_positives`.
    """

    kind: Literal["membership"] = "membership"
    members: PositiveInt | None = 500
    """Try at most this many of a device's training samples. Null is all of them."""
    test_samples: PositiveInt | None = 2000
    """And at most this many non-members."""
    false_positives: float = Field(0.01, gt=0, lt=1)
    """The rate of false positives at which the rate of true ones is read."""

    default_points = 20
    runs_on_gpu = True

    def samples_scored(self, task: Task) -> int:
        members, others = int(task.holdings.size.mean()), len(task.data.test)
        return min(members, self.members or members) + min(others, self.test_samples or others)

    def read(self, population: Population) -> Iterator[Reading]:
        models, task, devices = population.models, population.models.task, range(population.size)
        random = population.streams.generator("membership")

        def losses(found: Predictions) -> Losses | None:
            assert found.whole
            return task.objective.sample_losses(*found.whole) if np.isfinite(found.loss) else None

        def some(held: Array, most: int | None) -> Array:
            return held[Samples.places(len(held), most, random)]

        now = max(population.now, 0)
        members = [some(task.holdings.of(device, now), self.members) for device in devices]
        own = task.own("test")
        if own and isinstance(task.settings.partition, ByOwner):
            places = [some(own[1].of(device), self.test_samples) for device in devices]
            outside = models.measure_own(own[0], places, losses, True)
        else:
            test = own[0][np.sort(own[1].pool)] if own else task.data.test
            test = test.some(self.test_samples, population.streams.generator("test set"))
            outside = models.measure(test, np.array(devices), losses, True)
        inside = models.measure_own(task.data.train, members, losses, True)
        scores = [
            inference(one, other, self.false_positives) if one and other else (np.nan, np.nan)
            for one, other in zip(inside, outside, strict=True)
        ]
        for name, values in zip(("auc", "tpr"), np.array(scores).T, strict=True):
            yield Reading.mean_of(f"membership_{name}", values)


def inference(members: Losses, others: Losses, false_positives: float) -> tuple[float, float]:
    """Return the AUC and the true-positive rate of calling a sample with a low loss a member.

    The threshold is a rank among the non-members of a class, with ties broken at random, so the
    rate of false positives is exact. A class with too few to resolve that rate has no true one.
    """
    areas, caught = [], []
    for label in np.intersect1d(members[1], others[1]):
        own, known = members[0][members[1] == label], np.sort(others[0][others[1] == label])
        lower = known.searchsorted(own, "left")
        tied = known.searchsorted(own, "right") - lower
        areas += [*(1 - (lower + tied / 2) / len(known))]
        if (allowed := false_positives * (len(known) + 1)) >= 1:
            caught += [*((allowed - lower) / (tied + 1)).clip(0, 1)]
    return float(np.mean(areas or np.nan)), float(np.mean(caught or np.nan))
