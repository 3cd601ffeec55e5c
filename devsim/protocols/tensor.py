"""The base of users' protocols that are written on tensors."""

from __future__ import annotations

from abc import abstractmethod
from typing import TYPE_CHECKING

from devsim.contacts.network import Block
from devsim.core.errors import InputError
from devsim.protocols.fleet import Fleet
from devsim.protocols.protocol import PairProtocol

if TYPE_CHECKING:
    from torch import Tensor


class TensorProtocol(PairProtocol):
    """A protocol that gives a device's new weights from its own and its peer's."""

    @abstractmethod
    def combine(self, own: Tensor, peer: Tensor) -> Tensor:
        """Return the new weights. Each argument is a whole model as one flat tensor."""

    def merge(self, fleet: Fleet, contacts: Block) -> None:
        import torch

        from devsim.learning.isolation import draws_random_numbers, seeded

        pair = torch.from_numpy(fleet.bank.weights[[contacts.first[0], contacts.second[0]]])
        if not draws_random_numbers(lambda: self.combine(*pair)):
            return super().merge(fleet, contacts)
        for first, second, time in zip(contacts.first, contacts.second, contacts.time, strict=True):
            with seeded(fleet.streams.key("protocol", first, second, time)):
                self.exchange(fleet, first, second, time)
        return None

    def exchange(self, fleet: Fleet, first: int, second: int, time: int) -> None:
        import torch

        from devsim.learning.executor import is_finite

        rows = fleet.bank.weights
        own, peer = torch.from_numpy(rows[first]), torch.from_numpy(rows[second])
        # Copies for the first call, so that `combine` may work in place.
        results = self.combine(own.clone(), peer.clone()), self.combine(peer, own)
        for device, row, result in ((second, peer, results[1]), (first, own, results[0])):
            if getattr(result, "shape", None) != row.shape:
                raise InputError(
                    f"The protocol '{self.kind}' must return a tensor of shape {tuple(row.shape)}."
                )
            row.copy_(result)
            if not is_finite(rows[device]):
                fleet.diverged(time, device)
