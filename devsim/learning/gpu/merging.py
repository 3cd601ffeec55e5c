"""Lists of contacts on a GPU: in one launch if the rule is linear, and otherwise in rounds."""

import logging
from collections.abc import Callable, Iterator
from functools import cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from devsim.contacts.network import Block
from devsim.core.arrays import Array, Indices, Times, kernel
from devsim.diffusion.mixing import Pull
from devsim.learning.gpu.processor import Gpu

log = logging.getLogger(__name__)

MOST_VALUES = 2**25
"""The weights that are copied out of a bank to be worked on at once."""


class Round(NamedTuple):
    """Contacts that share no device."""

    places: Array
    """Where they are in their list."""
    ends: Tensor
    """Their devices, so that `rows[ends]` is contacts x 2 x columns."""


def rounds(gpu: Gpu, rows: Tensor, contacts: Block) -> Iterator[Round]:
    """Yield the fewest rounds in which each device meets its peers in their original order."""
    number = _round_numbers(contacts.first, contacts.second, len(rows))
    order = np.argsort(number, kind="stable")
    ends = gpu.put(_ends(contacts[order]))
    most = max(MOST_VALUES // (2 * rows.shape[1]), 1)
    for low, high in pairwise([0, *np.bincount(number).cumsum().tolist()]):
        for start in range(low, high, most):
            part = slice(start, min(start + most, high))
            yield Round(order[part], ends[part])


@kernel
def _round_numbers(first: Indices, second: Indices, devices: int) -> Times:
    free_from, numbers = np.zeros(devices, np.int64), np.empty(len(first), np.int64)
    for k in range(len(first)):
        numbers[k] = max(free_from[first[k]], free_from[second[k]])
        free_from[first[k]] = free_from[second[k]] = numbers[k] + 1
    return numbers


def _ends(contacts: Block) -> Array:
    return np.stack([contacts.first, contacts.second], 1, dtype=np.int64)


def mix(gpu: Gpu, rows: Tensor, contacts: Block, first: Pull, second: Pull, columns: range) -> None:
    """Do what `diffusion.mixing.mix` does."""
    if not (contacts and columns):
        return
    pulls = np.empty((len(contacts), 2), f"f{rows.itemsize}")
    pulls[:, 0], pulls[:, 1] = first, second
    if gpu.is_cuda and (launch := checked_kernel(gpu.place, rows.dtype)):
        launch(rows, gpu.put(_ends(contacts)), gpu.put(pulls), columns)
    else:
        _mix_in_rounds(gpu, rows[:, columns.start : columns.stop], contacts, pulls)


def _mix_in_rounds(gpu: Gpu, rows: Tensor, contacts: Block, pulls: Array) -> None:
    for places, ends in rounds(gpu, rows, contacts):
        pairs, pull = rows[ends], gpu.put(pulls[places, :, None])
        rows[ends] = (1 - pull) * pairs + pull * pairs.flip(1)


@cache
def checked_kernel(place: torch.device, dtype: torch.dtype) -> Callable[..., None] | None:
    """Return the Triton kernel if it compiles here, and agrees with rounds on a trial."""
    gpu, random = Gpu(str(place)), np.random.default_rng(0)
    first = random.integers(0, 20, 40, np.int32)
    contacts = Block(np.zeros(40, np.int64), first, first + random.integers(1, 4, 40, np.int32))
    pulls = random.random((40, 2)).astype(f"f{dtype.itemsize}")
    got = gpu.put(random.normal(size=(24, 1001))).to(dtype)
    wanted = got.clone()
    _mix_in_rounds(gpu, wanted[:, 3:-1], contacts, pulls)
    try:
        from devsim.learning.gpu.kernel import mix as launch

        launch(got, gpu.put(_ends(contacts)), gpu.put(pulls), range(3, 1000))
        torch.testing.assert_close(got, wanted, rtol=0, atol=100 * torch.finfo(dtype).eps)
    except Exception as error:  # Triton may be missing, or lack the C compiler that it needs.
        log.warning("Merging goes on more slowly, without Triton: %s", error)
        return None
    return launch
