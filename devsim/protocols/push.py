"""One-way gossip, and push-sum (Kempe, Dobra and Gehrke, FOCS 2003)."""

from typing import Literal

from pydantic import Field

from devsim.protocols.protocol import Message, Protocol
from devsim.protocols.view import Me, Peer


class Push(Protocol):
    """One device, chosen at random, sends; the other moves toward it. The mean drifts."""

    kind: Literal["push"] = "push"
    weight: float = Field(0.5, gt=0, le=1)
    """The sender's weight."""

    def send(self, me: Me, peer: Peer) -> Message | None:
        return {"weights": me.weights} if me.wins_toss() else None

    def mixing_weight(self, me: Me, peer: Peer, message: Message) -> float:
        return self.weight


class PushSum(Protocol):
    """As `push`, but half the sender's mass goes along, so that the mean by mass is conserved.

    A device holds, and trains, its sum divided by its mass.
    """

    kind: Literal["push_sum"] = "push_sum"

    fixed_size = False
    hands_over = True

    def setup(self, me: Me) -> None:
        me.state["mass"] = 1.0

    def send(self, me: Me, peer: Peer) -> Message | None:
        # The empty message tells the sender that its own arrived.
        return {"weights": me.weights, "mass": me.state["mass"] / 2} if me.wins_toss() else {}

    def mixing_weight(self, me: Me, peer: Peer, message: Message) -> float:
        return float(message["mass"] / (me.state["mass"] + message["mass"]))

    def receive(self, me: Me, peer: Peer, message: Message) -> None:
        super().receive(me, peer, message)
        me.state["mass"] += message.get("mass", -me.state["mass"] / 2)
