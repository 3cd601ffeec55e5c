"""devsim's own defence, which needs no more than one peer at a time."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Literal

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from devsim.adversaries.defence import Defence, without_common_start
from devsim.protocols.view import Me, Peer

if TYPE_CHECKING:
    from torch import Tensor


class Screen(Defence):
    """A device refuses a model that fails any of three tests.

    Its change from the common start must not point against the device's own, nor be far longer,
    and on some of the device's samples it must not do worse than the start does.
    """

    kind: Literal["screen"] = "screen"
    cosine: float = Field(-0.1, ge=-1, lt=1)
    """The least cosine between the two changes."""
    length: PositiveFloat = 3.0
    """How many times as long as the device's own change the peer's may be."""
    slack: NonNegativeFloat = 0.4
    """The length that is allowed besides, as a share of that of the starting weights."""
    margin: NonNegativeFloat | None = 0.0
    """How far the loss may exceed the start's, as a share of that. Null leaves out this test."""
    samples: PositiveInt = 32
    """How many of its samples a device tests on. They stay the same, so a retry gains nothing."""

    is_replaceable = True

    def problem_with(self, scenario: Any) -> str | None:
        if scenario.learning.privacy and self.margin is not None:
            return (
                "tests models on a device's samples, which learning.privacy does not account for. "
                "Set its margin to null."
            )
        return without_common_start(scenario)

    def trust(self, me: Me, peer: Peer, weights: Tensor) -> float:
        return self.passes(me, me.weights, weights)

    def longest(self, me: Me, own: float) -> float:
        """Return the longest change that passes, given the length of the device's own."""
        if "start's length" not in me.state:
            assert me.common_start is not None
            me.state["start's length"] = float((me.common_start * me.trained).norm())
        return float(self.length * own + self.slack * me.state["start's length"])

    def passes(self, me: Me, own_weights: Tensor, weights: Tensor) -> bool:
        """Whether a device with `own_weights`, and the samples of `me`, accepts `weights`."""
        own, other, between = me.distances(weights, own_weights)
        product = (own * own + other * other - between * between) / 2
        if not other <= self.longest(me, own):
            return False
        if own and other and not product >= self.cosine * own * other:
            return False
        if self.margin is None or not (count := me.sample_count):
            return True
        if me.state.get("found for") != [count, self.samples]:
            assert me.common_start is not None
            losses = [me.quick_loss(me.common_start, self.samples, kind) for kind in (True, False)]
            me.state["start's losses"], me.state["found for"] = losses, [count, self.samples]
        balanced, plain = me.state["start's losses"]
        # Balanced, so that a peer is not blamed for having seen other classes.
        return bool(me.quick_loss(weights, self.samples, True) <= balanced + self.margin * plain)
