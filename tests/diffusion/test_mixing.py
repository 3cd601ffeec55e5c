import numpy as np
import pytest

from devsim.core.threads import Threads
from devsim.diffusion.merging import mix
from tests.diffusion.networks import random_trace


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("width", [1, 17, 64, 3001])
def test_mix_is_the_plain_loop_bit_for_bit_whatever_the_threads_and_cuts(dtype, width):
    random = np.random.default_rng(width)
    contacts = random_trace(9, 60).contacts
    a, b = random.random((2, len(contacts))).astype(dtype)
    start = random.normal(size=(9, width)).astype(dtype)

    plain = start.copy()
    for i, j, p, q in zip(contacts.first, contacts.second, a, b, strict=True):
        plain[i], plain[j] = (1 - p) * plain[i] + p * plain[j], (1 - q) * plain[j] + q * plain[i]

    for threads, cut in (1, 0), (3, 23):
        rows = start.copy()
        for part in slice(cut), slice(cut, None):
            mix(rows, contacts[part], a[part], b[part], Threads(threads))
        np.testing.assert_array_equal(rows, plain)
