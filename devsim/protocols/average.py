"""Pairwise averaging: Eq. 2 of Badie-Modiri et al., arXiv 2607.03171."""

from typing import Literal

from pydantic import Field

from devsim.protocols.protocol import Message, Protocol
from devsim.protocols.view import Me, Peer


class Average(Protocol):
    """Each device moves toward the other by a fixed share of the gap."""

    kind: Literal["average"] = "average"
    weight: float = Field(0.5, gt=0, le=1)
    """The peer's weight."""

    @property
    def kernel_coefficient(self) -> float:
        return self.weight

    def mixing_weight(self, me: Me, peer: Peer, message: Message) -> float:
        return self.weight
