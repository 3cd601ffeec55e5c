"""Keeping torch's and BLAS's global state out of results, and results out of it."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache

import torch
from threadpoolctl import ThreadpoolController

_GENERATOR_LOCK = threading.RLock()


@contextmanager
def seeded(key: int) -> Iterator[None]:
    """Run with torch's global generator set to `key`, one thread at a time, then restore it."""
    with _GENERATOR_LOCK:
        before = torch.get_rng_state()
        torch.default_generator.manual_seed(key)
        try:
            yield
        finally:
            torch.set_rng_state(before)


def draws_random_numbers(work: Callable[[], object]) -> bool:
    with seeded(0):
        before = torch.get_rng_state()
        work()
        return not torch.equal(before, torch.get_rng_state())


@cache
def _blas() -> ThreadpoolController:
    import scipy.linalg  # noqa: F401  Numba calls this BLAS, which must be loaded to be found.

    return ThreadpoolController().select(user_api="blas")


@contextmanager
def single_threaded() -> Iterator[None]:
    """Stop libraries from starting threads of their own: devsim spreads devices over the cores."""
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with _blas().limit(limits=1):
            yield
    finally:
        torch.set_num_threads(before)
