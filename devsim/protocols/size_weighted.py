"""FedAvg's weights between two peers (McMahan et al., arXiv 1602.05629)."""

from typing import Literal

import numpy as np

from devsim.backends.population import Population
from devsim.contacts.network import Block
from devsim.core.arrays import Floats
from devsim.protocols.protocol import LinearProtocol


class SizeWeighted(LinearProtocol):
    """Models weigh by the number of samples that their devices hold."""

    kind: Literal["size_weighted"] = "size_weighted"
    needs_models = True

    def pulls(self, population: Population, contacts: Block) -> tuple[Floats, Floats]:
        sizes = population.models.task.holdings.size
        own, peer = sizes[contacts.first], sizes[contacts.second]
        pull = np.divide(peer, own + peer, out=np.full(len(own), 0.5), where=own + peer > 0)
        return pull, 1 - pull
