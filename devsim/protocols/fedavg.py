"""The server baseline: FedAvg (McMahan et al., arXiv 1602.05629)."""

from typing import Literal

from devsim.core.time import HOUR, Duration, Interval
from devsim.protocols.protocol import Message, Protocol
from devsim.protocols.view import Me, Peer


class FedAvg(Protocol):
    """A server gives all online devices their mean model, weighted by numbers of samples.

    All start from the server's model, whatever the init. Its link is ideal: the bytes are counted,
    but take no time or energy and are never lost.
    """

    kind: Literal["fedavg"] = "fedavg"
    every: Interval = Duration(HOUR)
    """The time between rounds."""

    uses_contacts = False
    starts_from_one_model = reads_counts = True

    @property
    def round_interval(self) -> int:
        return self.every

    def mixing_weight(self, me: Me, peer: Peer, message: Message) -> float:
        return 1.0
