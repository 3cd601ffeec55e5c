"""A tensor on its way to a peer, of which only some values, or only some bits, may travel."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from torch import Tensor

    from devsim.learning.layout import Slot


class Partial(NamedTuple):
    """Values of a tensor, and their cost. The peer gets a whole tensor, with the gaps filled."""

    values: Tensor
    """Flat."""
    places: Tensor
    """Where they lie in the flattened tensor, in rising order."""
    shape: tuple[int, ...]
    """That of the whole tensor."""
    slots: list[Slot]
    """The model's tensors if this is laid out like the weights, and otherwise none."""
    bits: int
    """The cost of each value."""
    extra_bytes: int = 0
    """The cost of whatever else the peer needs, such as the places."""
    charged: int = 0
    """The least number of values that is paid for, where a message has a fixed size."""

    @property
    def nbytes(self) -> int:
        """What it costs to send."""
        return math.ceil(max(len(self.values), self.charged) * self.bits / 8) + self.extra_bytes

    def replace(
        self, values: Tensor | None = None, bits: int | None = None, more_bytes: int = 0
    ) -> Partial:
        """Return it with as many other values, another cost for each, or more bytes besides."""
        return self._replace(
            values=self.values if values is None else values.to(self.values.dtype),
            bits=self.bits if bits is None else bits,
            extra_bytes=self.extra_bytes + more_bytes,
        )

    def only(self, which: Tensor | slice) -> Partial:
        """Return some of `values`, by a mask, indices or a slice. Their places cost nothing."""
        if not isinstance(which, slice) and which.dtype.itemsize > 1:
            which = which.sort().values
        return self._replace(values=self.values[which], places=self.places[which])

    def by_tensor(self) -> list[Tensor]:
        """Return the values, cut where one tensor of the model ends and the next begins."""
        import torch

        ends = self.places.new_tensor([slot.columns.stop for slot in self.slots[:-1]])
        parts = self.values.tensor_split(torch.searchsorted(self.places, ends).tolist())
        return [part for part in parts if len(part)]
