"""Top-k gossip: a heuristic of devsim's own. It is neither CHOCO nor Stich et al.'s method."""

from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from pydantic import Field

from devsim.backends.population import Population
from devsim.core.arrays import Floats, kernel
from devsim.protocols.protocol import PairProtocol

if TYPE_CHECKING:
    from torch import Tensor

INDEX_BYTES = 4


class TopK(PairProtocol):
    """Each device sends the weights that have changed most since it last sent them.

    The peer averages those with its own, which does not conserve the mean model. Weights tied at
    the cut are held back. This is a heuristic of devsim's own, and no published method.
    """

    kind: Literal["top_k"] = "top_k"
    share: float = Field(0.1, gt=0, lt=1)
    """The share of the weights that is sent."""

    runs_on_gpu = True

    @property
    def extra_rows(self) -> int:
        return 1

    def attach(self, population: Population) -> None:
        layout = population.models.task.layout
        population.models.get_or_create(
            "protocol/sent", lambda: np.zeros((population.size, layout.size), layout.dtype)
        )

    def _count(self, population: Population) -> int:
        return max(int(self.share * population.models.weights.shape[1]), 1)

    def exchange_bytes(self, population: Population) -> int:
        return 2 * self._count(population) * (population.models.weights.itemsize + INDEX_BYTES)

    def exchange(self, population: Population, first: int, second: int, time: int) -> None:
        rows, sent = population.models.weights, population.state.arrays["protocol/sent"]
        held_back = rows.shape[1] - self._count(population) - 1
        cuts = [_cut(rows[device], sent[device], held_back) for device in (first, second)]
        _swap(rows[first], sent[first], cuts[0], rows[second], sent[second], cuts[1])

    def exchanged(self, population: Population, pairs: "Tensor", ends: "Tensor") -> "Tensor":
        everything: Any = population.state.arrays["protocol/sent"]
        sent = everything[ends]
        change = (pairs - sent).abs()
        cut = change.topk(min(self._count(population) + 1, change.shape[2]), sorted=False).values
        sends = change > cut.amin(2, keepdim=True)
        everything[ends] = pairs.where(sends, sent)
        return pairs.mean(1, keepdim=True).where(sends.flip(1), pairs)


def _cut(row: Floats, sent: Floats, rank: int) -> np.floating:
    change = row - sent
    np.abs(change, out=change).partition(rank)
    return change.dtype.type(change[rank])


@kernel
def _swap(
    own: Floats,
    own_sent: Floats,
    own_cut: np.floating,
    peer: Floats,
    peer_sent: Floats,
    peer_cut: np.floating,
) -> None:
    half = own.dtype.type(0.5)
    for k in range(len(own)):
        x, y, x_sent, y_sent = own[k], peer[k], own_sent[k], peer_sent[k]
        own_sends, peer_sends, mean = (
            abs(x - x_sent) > own_cut,
            abs(y - y_sent) > peer_cut,
            half * (x + y),
        )
        own_sent[k], peer[k] = (x if own_sends else x_sent), (mean if own_sends else y)
        peer_sent[k], own[k] = (y if peer_sends else y_sent), (mean if peer_sends else x)
