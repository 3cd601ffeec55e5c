"""The choice of how a GPU merges: by Triton's kernels if they pass a trial, or else in rounds."""

import logging
from functools import cache

import numpy as np

from devsim.backends.gpu.processor import Gpu
from devsim.backends.gpu.rounds import InRounds
from devsim.contacts.network import Block
from devsim.core.arrays import Floats, on_host

log = logging.getLogger(__name__)


@cache
def merger(gpu: Gpu, dtype: str) -> InRounds:
    return checked_merger(gpu, dtype) if gpu.is_cuda else InRounds(gpu)


def checked_merger(gpu: Gpu, dtype: str) -> InRounds:
    plain = InRounds(gpu)
    wanted = _trial(plain, dtype)
    try:
        from devsim.backends.gpu.kernels import InOneLaunch

        fast = InOneLaunch(gpu)
        if not np.allclose(_trial(fast, dtype), wanted, 0, 100 * np.finfo(dtype).eps):
            raise RuntimeError("its kernels differ from plain torch.")
    except Exception as error:  # Triton may be missing, or lack the C compiler that it needs.
        log.warning("Merging goes on more slowly, without Triton: %s", error)
        return plain
    return fast


def _trial(merges: InRounds, dtype: str) -> Floats:
    """Return rows and mixing weights after contacts in three groups, most waiting on another."""
    random, count, width = np.random.default_rng(0), 12, 9001
    first = 3 * random.integers(0, 3, count, np.int32)
    contacts = Block(
        np.zeros(count, np.int64), first, first + random.integers(1, 3, count, np.int32)
    )
    rows = merges.gpu.put(random.normal(0, 0.1, (9, width)).astype(dtype))
    weights = merges.approach(rows, contacts, np.array([0, 8500, width]), 1.1)
    merges.mix(rows, contacts, random.random((count, 2)).astype(dtype), range(3, 1200))
    return np.append(on_host(rows), weights)
