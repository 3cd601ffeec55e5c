"""Opportunistic federated learning: Lee, Zheng, Hua, Vikalo and Julien, arXiv 2103.13266."""

from typing import Any, Literal

from pydantic import Field, PositiveInt

from devsim.core.time import MINUTE, SECOND, Duration, Interval
from devsim.protocols.at_contacts import TrainsAtContacts
from devsim.protocols.protocol import Message
from devsim.protocols.view import Me, Peer


class Opportunistic(TrainsAtContacts):
    """Models are never merged. A peer whose labels suit the goal gives a gradient on its data.

    The goal is all classes alike. A contact is one round: a step by the peer's gradient,
    and then one on own data. Devices do not train on their clocks.
    """

    kind: Literal["opportunistic"] = "opportunistic"
    similarity: float = Field(0.2, ge=0, le=1)
    """The least overlap of a peer's labels with the goal: the sum of the lesser of their shares."""
    rounds: PositiveInt = 3
    """The most rounds in one encounter."""
    pause: Interval = Duration(10 * MINUTE)
    """The time without a contact after which two devices begin a new encounter."""

    reads_counts = True

    def problem_with(self, scenario: Any) -> str | None:
        if self.similarity and scenario.learning.loss.targets != "classes":
            return "chooses peers by their classes. For other targets, set its similarity to 0."
        return super().problem_with(scenario)

    def setup(self, me: Me) -> None:
        me.state["encounters"] = {}  # By peer: the last time, the contacts, and whether it suits.

    def wants(self, me: Me, peer: Peer) -> bool:
        last, contacts, suits = me.state["encounters"].get(peer.id, (me.now, 0, True))
        if me.now - last > self.pause / SECOND:
            contacts, suits = 0, True
        me.state["encounters"][peer.id] = [me.now, contacts + 1, suits]
        return bool(contacts < self.rounds)

    def send(self, me: Me, peer: Peer) -> Message | None:
        return {"weights": me.weights} if me.state["encounters"][peer.id][2] else None

    def reply(self, me: Me, peer: Peer, message: Message) -> Message | None:
        if not me.sample_count or (self.similarity and _overlap(me) < self.similarity - 1e-9):
            return {"unsuited": 1}
        return {"gradient": me.gradient_at(message["weights"])}

    def receive(self, me: Me, peer: Peer, message: Message) -> None:
        if "unsuited" in message:
            me.state["encounters"][peer.id][2] = False
        else:
            me.take_step(message["gradient"])
            me.take_step()


def _overlap(me: Me) -> float:
    counts = me.class_counts
    return float((counts / counts.sum()).clamp(max=1 / len(counts)).sum())
