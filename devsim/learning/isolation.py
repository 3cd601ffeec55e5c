"""Keeping torch's and BLAS's global state out of results, and results out of it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache

import torch
from threadpoolctl import ThreadpoolController

from devsim.core.seeding import next_draws, seeded_without_torch


@contextmanager
def seeded(key: int) -> Iterator[None]:
    """Run with the global generators set to `key`, one thread at a time, then restore them."""
    with seeded_without_torch(key):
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
        return not torch.equal(before, torch.get_rng_state()) or next_draws() != _first_draws()


@cache
def _first_draws() -> tuple[float, float]:
    with seeded(0):
        return next_draws()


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
