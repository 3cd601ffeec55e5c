"""The server baseline: FedAvg (McMahan et al., arXiv 1602.05629)."""

from typing import Literal

import numpy as np

from devsim.core.time import HOUR, Duration, Interval
from devsim.protocols.fleet import Fleet
from devsim.protocols.isolated import Contactless


class FedAvg(Contactless):
    """A server gives all online devices their mean model, weighted by numbers of samples.

    All start from the server's model, whatever the init. Its link is ideal: the bytes are counted,
    but take no time or energy and are never lost.
    """

    kind: Literal["fedavg"] = "fedavg"
    every: Interval = Duration(HOUR)
    """The time between rounds."""

    starts_from_one_model = True

    @property
    def round_interval(self) -> int:
        return self.every

    def hold_round(self, fleet: Fleet) -> None:
        devices = np.flatnonzero(fleet.online)
        sizes = fleet.bank.task.holdings.size if fleet.has_models else np.ones(fleet.size)
        if total := sizes[devices].sum():
            fleet.pool(devices, sizes[devices] / total)
            if fleet.has_models:
                fleet.tally("bytes")[0] += 2 * len(devices) * fleet.model_bytes
