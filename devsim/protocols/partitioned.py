"""Partitioned gossip: Hegedűs, Danner and Jelasity, J. Parallel Distrib. Comput. 148 (2021)."""

from typing import Literal

from pydantic import Field

from devsim.protocols.protocol import Message, Protocol
from devsim.protocols.view import Me, Peer


class Partitioned(Protocol):
    """The model is cut into equal parts, and a contact averages one, chosen at random."""

    kind: Literal["partitioned"] = "partitioned"
    parts: int = Field(4, ge=1, le=10_000)
    """How many parts."""

    needs_models = True

    def send(self, me: Me, peer: Peer) -> Message | None:
        whole, part = me.partial(me.weights), me.shared_draw(self.parts, "part")
        size = len(whole.values)
        chosen = whole.only(slice(size * part // self.parts, size * (part + 1) // self.parts))
        return {"weights": chosen._replace(charged=-(-size // self.parts))}
