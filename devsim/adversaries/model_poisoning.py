"""Attackers that send something other than their model. They leave its buffers as they are."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Literal

from pydantic import PositiveFloat

from devsim.adversaries.attack import Attack
from devsim.protocols.view import Attacker, Me, Peer

if TYPE_CHECKING:
    from torch import Tensor


class PoisonFunction(Attack, ABC):
    """The attack behind `@devsim.attack`."""

    @abstractmethod
    def poison(self, me: Attacker, peer: Peer, weights: Tensor) -> Tensor | Literal[False]: ...


class SignFlip(Attack):
    """It sends w0 - scale (w - w0), where w0 is the common start, or zero if there is none."""

    kind: Literal["sign_flip"] = "sign_flip"
    scale: PositiveFloat = 1.0
    """How much longer the reversed change is than the true one."""

    is_replaceable = True
    uses_seen = False

    def poison(self, me: Attacker, peer: Peer, weights: Tensor) -> Tensor | Literal[False]:
        change = weights - (0 if me.common_start is None else me.common_start)
        return weights.addcmul_(change.mul_(-1 - self.scale), me.trained)


class Noise(Attack):
    """It adds fresh Gaussian noise to each model that it sends."""

    kind: Literal["noise"] = "noise"
    deviation: PositiveFloat = 0.5
    """The standard deviation on each weight."""

    is_replaceable = True
    uses_seen = False

    def poison(self, me: Attacker, peer: Peer, weights: Tensor) -> Tensor | Literal[False]:
        return weights.add_(standard_noise(me).mul_(self.deviation))


def standard_noise(me: Me) -> Tensor:
    """Return a standard normal value for each trained weight. It is drawn a tensor at a time."""
    noise = me.weights.new_empty(len(me.weights))
    for part in me.named(noise).values():
        part.copy_(part.new_empty(part.shape).normal_(generator=me.random))
    return noise.mul_(me.trained)


class Alie(Attack):
    """A little is enough (Baruch, Baruch and Goldberg, arXiv 1902.06156), on whole models.

    Each weight is z standard deviations below its mean over the honest models that the attacker
    knows. Until it knows two, it sends its own.
    """

    kind: Literal["alie"] = "alie"
    z: float = 1.5
    """How many standard deviations."""

    is_replaceable = True

    def poison(self, me: Attacker, peer: Peer, weights: Tensor) -> Tensor | Literal[False]:
        if len(seen := list(me.seen.values())) < 2:
            return weights
        mean, squares = 0 * weights, 0 * weights
        for model in seen:
            mean.add_(model, alpha=1 / len(seen))
        for gap in (model - mean for model in seen):
            squares.addcmul_(gap, gap, value=1 / (len(seen) - 1))
        return mean.addcmul_(squares.sqrt_(), me.trained, value=-self.z)


class FreeRider(Attack):
    """It takes in models and never sends one."""

    kind: Literal["free_rider"] = "free_rider"

    is_replaceable = True
    uses_seen = False

    def poison(self, me: Attacker, peer: Peer, weights: Tensor) -> Tensor | Literal[False]:
        return False
