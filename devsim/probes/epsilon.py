"""The privacy that DP-SGD has spent."""

from collections.abc import Iterator
from typing import Literal

import numpy as np

from devsim.backends.population import Population
from devsim.engine.probe import Probe, Reading


class Epsilon(Probe):
    """`epsilon` is the largest of any honest device, so that it holds for every one of them.

    `learning.privacy` always brings this probe. List it only to say when it reads. Without
    privacy it records nothing.
    """

    kind: Literal["epsilon"] = "epsilon"

    default_points = 20
    runs_on_gpu = True

    def read(self, population: Population) -> Iterator[Reading]:
        if not population.models.account:
            return
        counted, epsilons = ~population.ever_attacks, population.models.account.epsilons()
        yield Reading(
            "epsilon", float(epsilons[counted].max()), np.where(counted, epsilons, np.nan)
        )
