"""BALANCE: Fang et al., arXiv 2406.10416."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any, Literal

from pydantic import NonNegativeFloat, PositiveFloat

from devsim.adversaries.defence import Defence, without_common_start
from devsim.protocols.view import Me, Peer

if TYPE_CHECKING:
    from torch import Tensor


class Balance(Defence):
    """A device with the model w accepts p if |p - w| <= gamma exp(-kappa t / T) |w|.

    T is the length of the run. If no peer passes, the device stays alone.
    """

    kind: Literal["balance"] = "balance"
    gamma: PositiveFloat = 1.0
    """The allowed distance at the start, over the length of the device's own model.

    The usual 0.3 refuses most honest models on real contacts, where models drift further apart.
    """
    kappa: NonNegativeFloat = 1.0
    """How fast that shrinks."""

    is_replaceable = True

    def problem_with(self, scenario: Any) -> str | None:
        return without_common_start(scenario)

    def trust(self, me: Me, peer: Peer, weights: Tensor) -> float:
        allowed = self.gamma * math.exp(-self.kappa * me.now / (me.end or 1))
        return me.distances(weights).between <= allowed * float((me.weights * me.trained).norm())
