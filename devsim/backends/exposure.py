"""What each device has been sent and has let in, for the probe `attack`."""

import zlib

import numpy as np

from devsim.core.state import State

MESSAGES, INFLUENCE = "attacks/messages", "attacks/influence"

HONEST, HONEST_REFUSED, POISONED, POISONED_ACCEPTED, NOT_FINITE = range(5)
"""The columns of MESSAGES. A model that is trusted in part counts in part."""


class Exposure:
    """Each device has a row of its own, so threads need no lock. The last row is the server's."""

    def __init__(self, state: State, devices: int, has_mixing_weights: bool, rules: str) -> None:
        """Shares start afresh when `rules`, which describes attacks and defences, changes."""
        self._messages = state.zeros(MESSAGES, (devices + 1, 5), np.float64)
        digest = zlib.crc32(rules.encode())
        if (counted_under := state.zeros("attacks/rules", 1))[0] != digest:
            self._messages[:, :NOT_FINITE], counted_under[0] = 0, digest
        self.influence = state.zeros(INFLUENCE, devices, np.float64)
        """The share of each model that attackers have sent. It is NaN once that is unknown."""
        if not has_mixing_weights:
            self.influence[:] = np.nan

    def count(self, device: int, is_poisoned: bool, trust: float, is_finite: bool) -> None:
        own = self._messages[device]
        own[POISONED if is_poisoned else HONEST] += 1
        own[POISONED_ACCEPTED if is_poisoned else HONEST_REFUSED] += (
            trust if is_poisoned else 1 - trust
        )
        own[NOT_FINITE] += not is_finite

    def count_at_server(self, is_finite: bool) -> None:
        self._messages[-1, NOT_FINITE] += not is_finite

    def move(self, device: int, toward: float, weight: float) -> None:
        self.influence[device] += weight * (toward - self.influence[device])
