"""Gossip learning: Hegedűs, Danner and Jelasity, J. Parallel Distrib. Comput. 148 (2021).

The limited merge is from Danner, Hegedűs and Jelasity, "Improving gossip learning via limited
model merging", ICCCI 2023.
"""

from typing import Literal

from pydantic import NonNegativeInt

from devsim.protocols.protocol import Message, Protocol
from devsim.protocols.view import Me, Peer


class AgeWeighted(Protocol):
    """Models weigh by their age in training steps, and both then take the larger age."""

    kind: Literal["age_weighted"] = "age_weighted"
    limit: NonNegativeInt | None = None
    """The limited merge: a model older by more than this replaces the other outright."""

    def setup(self, me: Me) -> None:
        me.state["age"] = 0

    def after_step(self, me: Me) -> None:
        me.state["age"] += 1

    def send(self, me: Me, peer: Peer) -> Message | None:
        return {"weights": me.weights, "age": me.state["age"]}

    def mixing_weight(self, me: Me, peer: Peer, message: Message) -> float:
        own, other = me.state["age"], message["age"]
        if self.limit is not None and abs(own - other) > self.limit:
            return float(other > own)
        return float(other / (own + other)) if own + other else 0.5

    def receive(self, me: Me, peer: Peer, message: Message) -> None:
        super().receive(me, peer, message)
        me.state["age"] = max(me.state["age"], message["age"])
