"""Top-k gossip: a heuristic of devsim's own. It is neither CHOCO nor Stich et al.'s method."""

from typing import Literal

from pydantic import Field

from devsim.protocols.channels import Channel
from devsim.protocols.channels import TopK as TopKChannel
from devsim.protocols.protocol import Protocol


class TopK(Protocol):
    """Each device sends the weights that have changed most since it last sent them.

    The peer averages those with its own, which does not conserve the mean model. Weights tied at
    the cut are held back. This is a heuristic of devsim's own, and no published method.
    """

    kind: Literal["top_k"] = "top_k"
    share: float = Field(0.1, gt=0, lt=1)
    """The share of the weights that is sent."""

    needs_models = True

    @property
    def channels(self) -> tuple[Channel, ...]:
        return (TopKChannel(share=self.share),)

    @property
    def extra_rows(self) -> int:
        return 1
