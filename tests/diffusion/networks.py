"""Small networks written out by hand or drawn with NumPy alone."""

from dataclasses import dataclass

import numpy as np
from hypothesis import strategies as st

from devsim.contacts.network import Block
from devsim.contacts.trace import Trace
from devsim.core.time import SECOND


@dataclass(frozen=True, eq=False)
class Crumbled(Trace):
    """A trace in blocks of about three contacts, so that tests cross many block borders."""

    def blocks(self, start=0):
        rest = self.contacts.split(start - 1)[1]
        while len(rest):
            block, rest = rest.split(rest.time[:3][-1])
            yield block


def trace(size, contacts, end=None, kind=Crumbled):
    """Return the network of `(second, device, device)` triples, which are in order of time."""
    time, one, other = np.array(contacts, np.int64).reshape(-1, 3).T
    pair = [side(one, other).astype(np.int32) for side in (np.minimum, np.maximum)]
    end = max(time, default=1) if end is None else end
    return kind([str(k) for k in range(size)], Block(time * SECOND, *pair), int(end) * SECOND)


def random_contacts(size, count, seed):
    """Return contacts between uniformly drawn pairs, one a second."""
    random = np.random.default_rng(seed)
    one = random.integers(size, size=count)
    other = (one + random.integers(1, size, count)) % size
    return np.column_stack([np.arange(1, count + 1), one, other])


def random_trace(size, count, seed=0):
    return trace(size, random_contacts(size, count, seed), kind=Trace)


def small_contacts(size, most=9, last=6):
    """A strategy for contacts in order of time, with ties."""
    pairs = st.lists(st.integers(0, size - 1), min_size=2, max_size=2, unique=True)
    contact = st.tuples(st.integers(0, last), pairs).map(lambda c: (c[0], *c[1]))
    return st.lists(contact, max_size=most).map(lambda found: sorted(found, key=lambda c: c[0]))
