"""What each device is doing and has spent, in a run whose links, power or time are limited."""

import math
from typing import Any

import numpy as np

from devsim.backends.population import ONLINE, Population
from devsim.core.arrays import Array
from devsim.core.devices import ByDevice
from devsim.engine.conditions import Conditions


class Status:
    """Views of the run's arrays, which are quicker than arrays to use a number at a time."""

    def __init__(self, each: ByDevice[Conditions], population: Population, away: Array) -> None:
        self._population, self._counts_energy = population, each.any(lambda own: own.energy)

        def column(name: str, start: object) -> Any:
            make = lambda: np.full(population.size, start)  # noqa: E731
            return population.state.get_or_create(f"links/{name}", make).data

        self.peer = column("peer", -1)
        """Whom each device is exchanging with, or -1. The lower of the two has the next four."""
        self.began, self.finish = column("began", 0), column("finish", 0)
        self.parting, self.size = column("parting", 0), column("size", -1)
        self.step_end, self.step_number = column("step end", -1), column("step number", 0)
        """When the step that it is taking ends, or -1; and which step that is."""
        self.has_merged, self.spent = column("has_merged", False), column("spent", 0.0)
        self.away = away
        """Whether an intervention keeps each offline."""
        self.online: Any = population.online.data
        population.online[:] = ~away
        self._counts_online = (
            bool(each.any(lambda own: own.churn) or away.any()) or population.counts_online
        )
        budgets = each.array(lambda own: (own.energy and own.energy.budget) or math.inf)
        self._budgets = (budgets * (1 + 1e-12)).data  # So that 3 x 0.1 fits in 0.3.

    def can_pay(self, cost: float, device: int) -> bool:
        return bool(self.spent[device] + cost <= self._budgets[device])

    def note_round(self) -> None:
        np.asarray(self.has_merged)[self._population.online] = True

    def record(self) -> None:
        population = self._population
        if self._counts_energy:
            population.counter("energy")[0] = np.sum(self.spent)
        if self._counts_online:
            population.counter(ONLINE)[0] = np.sum(population.online & population.groups.is_counted)
