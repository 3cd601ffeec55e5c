"""The base of users' protocols that are written on tensors."""

from __future__ import annotations

from abc import abstractmethod
from typing import TYPE_CHECKING

import numpy as np

from devsim.backends.population import Population
from devsim.contacts.network import Block
from devsim.core.arrays import on_host
from devsim.core.errors import InputError
from devsim.protocols.pairs import on_gpu
from devsim.protocols.protocol import PairProtocol

if TYPE_CHECKING:
    from torch import Tensor

    from devsim.backends.gpu.processor import Gpu


class TensorProtocol(PairProtocol):
    """A protocol that gives a device's new weights from its own and its peer's."""

    runs_on_gpu = True

    @abstractmethod
    def combine(self, own: Tensor, peer: Tensor) -> Tensor:
        """Return the new weights. Each argument is a whole model as one flat tensor."""

    def attach(self, population: Population) -> None:
        if gpu := population.models.gpu:
            try:
                with gpu.seeded(0), gpu.arithmetic(tf32=False):
                    self._combine_both(*population.models.tensor[[0, -1]])
            except (RuntimeError, TypeError) as error:
                raise InputError(
                    f"The protocol '{self.kind}' fails on the GPU: {error} Write it in torch "
                    "alone, or use the CPU."
                ) from None

    def merge(self, population: Population, contacts: Block) -> None:
        import torch

        from devsim.learning.isolation import draws_random_numbers, seeded

        if population.models.gpu:
            return self._merge_on(population.models.gpu, population, contacts)
        pair = torch.from_numpy(population.models.weights[[contacts.first[0], contacts.second[0]]])
        if not draws_random_numbers(lambda: self.combine(*pair)):
            return super().merge(population, contacts)
        for first, second, time in zip(contacts.first, contacts.second, contacts.time, strict=True):
            with seeded(population.streams.key("protocol", first, second, time)):
                self.exchange(population, first, second, time)
        return None

    def exchange(self, population: Population, first: int, second: int, time: int) -> None:
        import torch

        from devsim.backends.executor import is_finite

        rows = population.models.weights
        own, peer = torch.from_numpy(rows[first]), torch.from_numpy(rows[second])
        self._combine_both(own, peer)
        for device in (second, first):
            if not is_finite(rows[device]):
                population.diverged(time, device)

    def _combine_both(self, own: Tensor, peer: Tensor) -> tuple[Tensor, Tensor]:
        # Copies for the first call, so that `combine` may work in place.
        results = self.combine(own.clone(), peer.clone()), self.combine(peer, own)
        for row, result in ((peer, results[1]), (own, results[0])):
            if getattr(result, "shape", None) != row.shape:
                raise InputError(
                    f"The protocol '{self.kind}' must return a tensor of shape {tuple(row.shape)}."
                )
            row.copy_(result)
        return own, peer

    def _merge_on(self, gpu: Gpu, population: Population, contacts: Block) -> None:
        import torch

        from devsim.backends.gpu.stack import are_finite

        rows, order, finite = population.models.tensor, [], []
        with gpu.arithmetic(population.models.task.settings.tf32):
            for places, ends in on_gpu(population).rounds(rows, contacts):
                try:
                    torch.vmap(self._combine_both)(*(pairs := rows[ends]).unbind(1))
                except RuntimeError:  # `combine` draws random numbers, or branches on values.
                    for pair, k in zip(pairs := rows[ends], places, strict=True):
                        contact = contacts.first[k], contacts.second[k], contacts.time[k]
                        with gpu.seeded(population.streams.key("protocol", *contact)):
                            self._combine_both(*pair)
                rows[ends] = pairs
                order.append(places)
                finite.append(are_finite(pairs))
        merged = contacts[np.concatenate(order)]
        for k, end in np.argwhere(~on_host(torch.cat(finite))):
            population.diverged(merged.time[k], (merged.first, merged.second)[end][k])
