"""How much privacy each device has spent."""

import numpy as np

from devsim.core.arrays import Array, Floats
from devsim.core.state import State
from devsim.learning.minibatches import Sampler, Steps, sampling_rate
from devsim.learning.privacy import Privacy


class Account:
    """Counts each noisy gradient as it is computed, whatever then becomes of it."""

    def __init__(self, privacy: Privacy, sampler: Sampler, state: State) -> None:
        self._privacy = privacy
        self.gradients = state.zeros("models/private gradients", len(sampler.holdings.size))
        self.draw_from(sampler)

    def draw_from(self, sampler: Sampler) -> None:
        """Set the holders of the samples: the devices, or one that has all of theirs."""
        self._rates = [sampling_rate(sampler, k) for k in range(len(sampler.holdings.size))]
        most = {rate: self._privacy.most_steps(rate) for rate in set(self._rates)}
        self._most = np.array([most[rate] for rate in self._rates])

    def next_draw(self, device: int) -> int:
        """Return the number of a device's next minibatch and noise, which must never repeat."""
        return int(self.gradients[device])

    def can_pay(self, device: int) -> bool:
        return bool(self.gradients[device] < self._most[device])

    def affordable(self, steps: Steps) -> Array:
        """Return which of these steps stay within the target. They are sorted by device."""
        if len(self._rates) == 1:
            turns = steps.time.argsort(kind="stable").argsort()
            return np.asarray(self.gradients[0] + turns < self._most[0])
        return np.asarray(self.gradients[steps.device] + steps.turns() < self._most[steps.device])

    def epsilons(self) -> Floats:
        """Return each device's."""
        spent = [*map(self._privacy.spent, self._rates, self.gradients.tolist())]
        return np.array(np.broadcast_to(spent, len(self.gradients)))
