"""FedAvg's weights between two peers (McMahan et al., arXiv 1602.05629)."""

from typing import Literal

from devsim.protocols.protocol import Message, Protocol
from devsim.protocols.view import Me, Peer


class SizeWeighted(Protocol):
    """Models weigh by the number of samples that their devices hold."""

    kind: Literal["size_weighted"] = "size_weighted"
    needs_models = reads_counts = True

    def send(self, me: Me, peer: Peer) -> Message | None:
        return {"weights": me.weights, "samples": me.sample_count}

    def mixing_weight(self, me: Me, peer: Peer, message: Message) -> float:
        total = me.sample_count + message["samples"]
        return float(message["samples"] / total) if total else 0.5
