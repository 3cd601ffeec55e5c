"""Quantised gossip: Carli, Fagnani, Frasca and Zampieri, Automatica 46 (2010)."""

from typing import Literal

from pydantic import Field

from devsim.protocols.channels import Channel, Quantise
from devsim.protocols.protocol import Message, Protocol
from devsim.protocols.view import Me, Peer


class Quantised(Protocol):
    """Each tensor is rounded to evenly spaced values between its least and its greatest.

    Devices move by half the gap between the two rounded models, which conserves the mean.
    """

    kind: Literal["quantised"] = "quantised"
    bits: int = Field(8, ge=1, le=16)
    """The bits sent for each weight."""

    needs_models = True

    @property
    def channels(self) -> tuple[Channel, ...]:
        return (Quantise(bits=self.bits),)

    def receive(self, me: Me, peer: Peer, message: Message) -> None:
        own = self.channels[0].transmit(me, "weights", me.partial(me.weights), {})
        me.weights[own.places] += (message["weights"][own.places] - own.values) / 2
