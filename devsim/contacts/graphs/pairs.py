"""Pairs of devices by number: (0, 1), (0, 2), (1, 2), (0, 3) and so on."""

import math

import numpy as np

from devsim.core.arrays import Array, Indices, kernel


def pair_count(nodes: int) -> int:
    return nodes * (nodes - 1) // 2


def pair_numbers(first: Indices, second: Indices) -> Array:
    return second.astype(np.int64) * (second - 1) // 2 + first


@kernel
def pairs_at(numbers: Array) -> tuple[Indices, Indices]:
    """Return the lower and the higher device of each numbered pair."""
    first, second = np.empty(len(numbers), np.int32), np.empty(len(numbers), np.int32)
    for k, number in enumerate(numbers):
        high = int((1 + math.sqrt(1 + 8 * number)) / 2)
        if high * (high - 1) // 2 > number:  # The root rounds up among many millions of devices.
            high -= 1
        first[k], second[k] = number - high * (high - 1) // 2, high
    return first, second


def other_pairs(nodes: int, first: Indices, second: Indices) -> tuple[Indices, Indices]:
    """Return the complement of a graph."""
    absent = np.ones(pair_count(nodes), np.bool_)
    absent[pair_numbers(first, second)] = False
    return pairs_at(np.flatnonzero(absent))


def each_with_chance(count: int, chance: float, random: np.random.Generator) -> Array:
    """Return a sorted sample of `range(count)`, in time proportional to the sample's size."""
    if not (mean := count * chance):
        return np.empty(0, np.int64)
    enough = int(mean + 10 * math.sqrt(mean) + 50)  # Ten standard deviations to spare.
    chosen: Array = random.geometric(chance, enough).clip(max=count + 1).cumsum() - 1
    return chosen[: np.searchsorted(chosen, count)]
