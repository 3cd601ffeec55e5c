"""DecDiff (Valerio et al., arXiv 2312.04504), as in Eq. 9 of arXiv 2607.03171."""

from typing import Literal

from pydantic import Field

from devsim.protocols.protocol import Message, Protocol
from devsim.protocols.view import Me, Peer


class DecDiff(Protocol):
    """With `d` the way to the mean model, a device moves by `d / (norm(d) + s)`."""

    kind: Literal["decdiff"] = "decdiff"
    s: float = Field(1.0, ge=1)
    """Damping. Close models move by `d / s`."""
    include_self: bool = True
    """Count the device in the mean, as Eq. 9 reads. DecDiff's authors' own code does not."""
    norm: Literal["model", "tensor"] = "model"
    """Take one norm for the model, as Eq. 9 reads, or one a tensor, as the authors' code does."""

    needs_models = True

    @property
    def reach(self) -> float:
        """The share of the gap to the peer at which the mean lies."""
        return 0.5 if self.include_self else 1.0

    def mixing_weight(self, me: Me, peer: Peer, message: Message) -> float:
        return self._share(float(me.weights.dist(message["weights"])))

    def receive(self, me: Me, peer: Peer, message: Message) -> None:
        if self.norm == "model":
            return super().receive(me, peer, message)
        for own, other in zip(
            me.parameters.values(), me.named(message["weights"]).values(), strict=True
        ):
            own.lerp_(other, self._share(float(own.dist(other))))
        return None

    def _share(self, distance: float) -> float:
        return self.reach / (self.reach * distance + self.s)

    @property
    def has_mixing_weights(self) -> bool:
        return self.norm == "model" and super().has_mixing_weights

    @property
    def kernel_coefficient(self) -> float:
        return self.reach / self.s
