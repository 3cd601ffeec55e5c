"""Lists of contacts in plain torch: those that share no device are merged together."""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from devsim.backends.gpu.processor import Gpu
from devsim.backends.store import MOST_VALUES
from devsim.contacts.network import Block
from devsim.core.arrays import Array, Floats, Indices, Integers, kernel, on_host


class Round(NamedTuple):
    """Contacts that share no device."""

    places: Array
    """Where they are in their list."""
    ends: Tensor
    """Their devices, so that `rows[ends]` is contacts x 2 x columns."""


class InRounds:
    """Merges rows in place. A list must hold at least one contact."""

    def __init__(self, gpu: Gpu) -> None:
        self.gpu = gpu

    def ends(self, contacts: Block) -> Tensor:
        return self.gpu.put(np.stack([contacts.first, contacts.second], 1, dtype=np.int64))

    def rounds(self, rows: Tensor, contacts: Block) -> Iterator[Round]:
        """Yield the fewest rounds in which each device meets its peers in their own order."""
        number = _round_numbers(contacts.first, contacts.second, len(rows))
        order = np.argsort(number, kind="stable")
        ends, most = self.ends(contacts[order]), max(MOST_VALUES // (2 * rows.shape[1]), 1)
        for low, high in pairwise([0, *np.bincount(number).cumsum().tolist()]):
            for start in range(low, high, most):
                part = slice(start, min(start + most, high))
                yield Round(order[part], ends[part])

    def mix(self, rows: Tensor, contacts: Block, weights: Floats, columns: range) -> None:
        """Do what `diffusion.merging.mix` does. `weights` is contacts x 2, of the rows' type."""
        rows = rows[:, columns.start : columns.stop]
        for places, ends in self.rounds(rows, contacts):
            pairs, weight = rows[ends], self.gpu.put(weights[places, :, None])
            rows[ends] = (1 - weight) * pairs + weight * pairs.flip(1)

    def approach(self, rows: Tensor, contacts: Block, edges: Integers, damping: float) -> Floats:
        """DecDiff: between each two `edges`, both ends move by `gap / (norm(gap) + damping)`.

        Return each contact's weight, which is the share of the gap, for the last such part.
        """
        order, weights = [], []
        for places, ends in self.rounds(rows, contacts):
            pairs = rows[ends]
            for start, stop in pairwise(edges.tolist()):
                own, peer = pairs[..., start:stop].unbind(1)
                gap = peer - own
                weight = (gap.norm(dim=1, dtype=torch.float64) + damping).reciprocal()
                own += gap.mul_(weight[:, None].to(gap.dtype))
                peer -= gap
            rows[ends] = pairs
            order.append(places)
            weights.append(weight)
        return on_host(torch.cat(weights))[np.concatenate(order).argsort()]


@kernel
def _round_numbers(first: Indices, second: Indices, devices: int) -> Integers:
    free_from, numbers = np.zeros(devices, np.int64), np.empty(len(first), np.int64)
    for k in range(len(first)):
        numbers[k] = max(free_from[first[k]], free_from[second[k]])
        free_from[first[k]] = free_from[second[k]] = numbers[k] + 1
    return numbers
