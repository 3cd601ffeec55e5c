"""The protocol behind `@devsim.protocol`: a function of two models."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING

from devsim.protocols.protocol import Message, Protocol
from devsim.protocols.view import Me, Peer

if TYPE_CHECKING:
    from torch import Tensor


class MergeFunction(Protocol, ABC):
    """A protocol that gives a device's new weights from its own and its peer's."""

    needs_models = True

    @abstractmethod
    def combine(self, own: Tensor, peer: Tensor) -> Tensor:
        """Return the new weights. Each argument is a whole model as one flat tensor."""

    def receive(self, me: Me, peer: Peer, message: Message) -> None:
        me.weights = self.combine(me.weights, message["weights"])
