"""ClippedGossip: He, Karimireddy and Jaggi, arXiv 2202.01545."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal

from pydantic import Field, PositiveFloat

from devsim.adversaries.defence import Defence, remember
from devsim.protocols.view import Me, Peer

if TYPE_CHECKING:
    from torch import Tensor


class ClippedGossip(Defence):
    """A peer's model is pulled in to within a radius of the device's own.

    The authors' adaptive radius clips nothing when there is one neighbour. This one is a quantile
    of the largest distances to recent peers. It bounds one contact, and not many in a row.
    """

    kind: Literal["clipped_gossip"] = "clipped_gossip"
    radius: PositiveFloat | None = None
    """A fixed radius, in place of the adaptive one."""
    quantile: float = Field(0.5, ge=0, le=1)
    """Of the distances to recent peers, and the device's own distance from the common start."""
    peers: int = Field(10, ge=1, le=1000)
    """How many distinct peers count as recent."""

    is_replaceable = True

    def setup(self, me: Me) -> None:
        me.state["distances"] = {}

    def trust(self, me: Me, peer: Peer, weights: Tensor) -> float:
        own, _, distance = me.distances(weights)
        if not (radius := self.radius):
            recent = me.state["distances"]
            remember(recent, peer, max(recent.get(peer.id, 0.0), distance), self.peers)
            # Its own distance is there so that the first peer does not set its own radius.
            radius = sorted([own, *recent.values()])[int(self.quantile * len(recent))]
        return radius / distance if distance > radius else 1.0
