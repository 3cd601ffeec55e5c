"""Seeding the global generators that users' code may draw from."""

import random
import re
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager

import numpy as np

from devsim.core.fingerprint import fingerprint

_DRAWING = re.compile(
    "rand|bernoulli|dropout|normal|multinomial|poisson|uniform|shuffle|choice|exponential|"
    "permutation|gumbel|^r?sample$|gauss|binomial|cauchy|geometric|rrelu|"
    r"Linear$|^Conv\w*d$|Embedding|LSTM|GRU|RNN|Transformer|Attention|reset_parameters"
)
"""The functions and layers that draw from torch's, NumPy's or Python's global generator."""

_LOCK = threading.RLock()
_NUMPY = np.random.mtrand._rand


@contextmanager
def seeded_without_torch(key: int) -> Iterator[None]:
    """Run with Python's and NumPy's generators set to `key`, a thread at a time; restore them."""
    with _LOCK:
        python, numpy = random.getstate(), _NUMPY.get_state(legacy=False)
        random.seed(key)
        _NUMPY.seed(divmod(key, 2**32))
        try:
            yield
        finally:
            random.setstate(python)
            _NUMPY.set_state(numpy)


def held() -> AbstractContextManager[object]:
    """Return a context in which no other run has the generators seeded."""
    return _LOCK


def may_draw(code: object) -> bool:
    """Whether the user's code, or what it calls of theirs, names anything that draws."""
    return any(map(_DRAWING.search, fingerprint(code).names))


def next_draws() -> tuple[float, float]:
    """Draw from both, which shows whether something else has since they were seeded."""
    return random.random(), _NUMPY.random()
