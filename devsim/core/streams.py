"""Named random streams: what is drawn depends on a name, never on the order of use."""

import hashlib
from dataclasses import dataclass

import numpy as np

from devsim.core.arrays import kernel


@dataclass(frozen=True)
class Streams:
    """The randomness of one replicate of one scenario."""

    seed: int
    replicate: int = 0

    def key(self, purpose: str, *indices: int) -> int:
        """Return 63 random bits for a purpose and, say, a device or a window number."""
        name = ":".join([purpose, *(str(int(n)) for n in (self.seed, self.replicate, *indices))])
        return int.from_bytes(hashlib.blake2b(name.encode(), digest_size=8).digest()) >> 1

    def generator(self, purpose: str, *indices: int) -> np.random.Generator:
        """Return a fresh NumPy generator for the same kind of name as `key` takes."""
        return np.random.default_rng(self.key(purpose, *indices))

    def pinned(self, seed: int | None) -> "Streams":
        """Return the streams of a component: with a `seed` of its own, all replicates agree."""
        return self if seed is None else Streams(seed)


@kernel
def scramble(bits: np.uint64) -> np.uint64:
    """Return the SplitMix64 finaliser of `bits` (Steele, Lea and Flood, 2014)."""
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


@kernel
def subkey(key: int, index: int) -> int:
    """Return the 63-bit key of item `index` of a stream. Nest calls for several indices."""
    golden = np.uint64(0x9E3779B97F4A7C15)
    bits = scramble(np.uint64(key) + (np.uint64(index) + np.uint64(1)) * golden)
    return np.int64(bits >> np.uint64(1))  # type: ignore[return-value]


@kernel
def uniform(key: int, index: int) -> float:
    """Return item `index` of a stream as a number strictly between 0 and 1."""
    return ((subkey(key, index) >> 11) + 0.5) * 2.0**-52
