"""An attacker that knows the defence `screen`."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Literal

from devsim.adversaries.attack import Attack
from devsim.adversaries.model_poisoning import standard_noise
from devsim.adversaries.screen import Screen
from devsim.core.errors import InputError
from devsim.protocols.view import Attacker, Peer

if TYPE_CHECKING:
    from torch import Tensor

    from devsim.learning.task import Task

HALVINGS = 4
CAUTION = 0.5
"""The share of the allowed length and angle that it uses, since its victim may have moved."""


class ScreenAware(Attack):
    """It sends as much noise, turned as far against its victim, as it expects `screen` to pass.

    It runs the screen itself, on its own samples and on the victim's model as it last saw it, and
    halves the noise until that passes. Failing that, it sends the common start, which always does.
    """

    kind: Literal["screen_aware"] = "screen_aware"
    screen: Screen = Screen()
    """The settings that it takes its victims to have."""

    is_replaceable = True

    def check(self, task: Task) -> None:
        if task.settings.init.draws_for_each:
            raise InputError(f"The attack '{self.kind}' needs a common start: use init 'shared'.")

    def poison(self, me: Attacker, peer: Peer, weights: Tensor) -> Tensor | Literal[False]:
        start, victim = me.common_start, me.seen.get(peer.id, weights)
        assert start is not None
        if not 0 < (distance := me.distances(victim).other) < math.inf:
            return start
        along, across = (victim - start) * me.trained / distance, standard_noise(me)
        across -= across.dot(along) * along
        cosine = self.screen.cosine - (1 - CAUTION) * min(self.screen.cosine, 0)
        change = cosine * along + math.sqrt(1 - cosine**2) / across.norm() * across
        change *= CAUTION * self.screen.longest(me, distance)
        candidates = (start + change / 2**halvings for halvings in range(HALVINGS))
        return next((one for one in candidates if self.screen.passes(me, victim, one)), start)
