"""What attackers achieve, and what defences let in."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Literal

import numpy as np
from pydantic import PositiveInt

from devsim.adversaries.attack import Attack
from devsim.adversaries.data_poisoning import Backdoor
from devsim.backends import exposure
from devsim.backends.population import Population
from devsim.core.arrays import Floats
from devsim.core.errors import InputError
from devsim.engine.probe import Probe, Reading
from devsim.learning.data import Samples
from devsim.learning.objectives import Predictions

if TYPE_CHECKING:
    from devsim.learning.task import Task

SAMPLES_FOR_OVERFLOW = 20


class AttackProbe(Probe):
    """Refused and accepted messages, attackers' influence, broken models and backdoor success.

    An attack or a defence always brings this probe. List it only to give it options.
    """

    kind: Literal["attack"] = "attack"
    test_samples: PositiveInt | None = 1000
    """Try a backdoor on at most this many test samples. Null is all of them."""
    backdoor: Attack | None = None
    """Try this backdoor, whether or not anyone plants it. By default those of the attackers."""

    default_points = 20
    runs_on_gpu = True

    def check(self, task: Task) -> None:
        if self.backdoor and not isinstance(self.backdoor, Backdoor):
            raise InputError(
                f"probes.attack.backdoor is '{self.backdoor.kind}', which has no patch."
            )
        if self.backdoor:
            self.backdoor.check(task)

    def read(self, population: Population) -> Iterator[Reading]:
        arrays, counted = population.state.arrays, population.groups.is_counted
        if exposure.MESSAGES in arrays:
            totals = arrays[exposure.MESSAGES][np.append(counted, True)].sum(0)
            yield from _of_messages(totals, population.replaces_models)
        tried = [self.backdoor] if self.backdoor else population.attacks.values
        backdoors = {repr(one): one for one in tried if isinstance(one, Backdoor)}
        for place, backdoor in enumerate(backdoors.values(), 1):
            name = "backdoor_success" + f"_{place}" * (place > 1)
            yield Reading.mean_of(name, self._success(population, backdoor))
        if not population.ever_attacks.any():
            return
        is_attacker = population.groups.is_attacker
        if not np.isnan(influence := arrays.get(exposure.INFLUENCE, np.full(1, np.nan))).any():
            yield Reading.mean_of("attacker_influence", np.where(is_attacker, np.nan, influence))
        models, honest = population.models, np.flatnonzero(counted)
        losses = models.losses(models.task.data.test[:SAMPLES_FOR_OVERFLOW], honest)
        are_finite = models.are_finite(honest) & np.isfinite(losses)
        yield Reading("devices_not_finite", float(np.sum(~are_finite)))

    def _success(self, population: Population, backdoor: Backdoor) -> Floats:
        """Return each device's share of patched samples of other classes that get the target."""
        import torch

        def read(found: Predictions) -> float:
            return float(np.mean(found.predicted == backdoor.target)) * bool(
                np.isfinite(found.loss)
            )

        task = population.models.task
        others = np.flatnonzero(task.data.test.targets != backdoor.target)
        random = population.streams.generator("test set")
        test = task.data.test[others[Samples.places(len(others), self.test_samples, random)]]
        inputs = backdoor.trigger(torch.from_numpy(test.inputs(task.layout.dtype))).numpy()
        patched = Samples(np.ascontiguousarray(inputs), test.targets, are_ids=test.are_ids)
        return np.array(population.models.measure(patched, np.arange(population.size), read))


def _of_messages(totals: Floats, replaces_models: bool) -> Iterator[Reading]:
    """A defence that replaces models neither accepts nor refuses any one of them."""
    shares = {
        "honest_refused": (exposure.HONEST_REFUSED, exposure.HONEST),
        "poisoned_accepted": (exposure.POISONED_ACCEPTED, exposure.POISONED),
    }
    for name, (part, whole) in () if replaces_models else shares.items():
        if totals[whole]:
            yield Reading(name, float(totals[part] / totals[whole]))
    yield Reading("messages_not_finite", float(totals[exposure.NOT_FINITE]))
