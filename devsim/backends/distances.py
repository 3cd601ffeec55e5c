"""Distances between rows, each in one pass over them."""

import math

import numpy as np
import torch
from torch import Tensor

from devsim.backends.merge_kernels import squares
from devsim.core.arrays import Floats, summing_kernel
from devsim.protocols.view import Distances

ROUNDING = 8
"""Models that are closer than so many roundings, as two are just after a merge, count as equal."""


def distances(own: Tensor, other: Tensor, start: Tensor) -> Distances:
    """Over as many values as `start` has."""
    if own.is_cpu:
        return Distances(*map(math.sqrt, squares(own.numpy(), other.numpy(), start.numpy())))
    own, other = own[: len(start)], other[: len(start)]
    return Distances(*torch.stack([own - start, other - start, own - other]).norm(dim=1).tolist())


def relative_gap(own: Tensor, other: Tensor) -> float:
    """Return the distance in roundings of `own`. It is not finite if either model is not."""
    if own.is_cpu:
        return _relative_gap(own.numpy(), other.numpy())
    return float(own.dist(other) / own.norm() / torch.finfo(own.dtype).eps)


@summing_kernel
def _relative_gap(own: Floats, other: Floats) -> float:
    gap = length = own.dtype.type(0)
    for k in range(len(own)):
        gap += (own[k] - other[k]) ** 2
        length += own[k] ** 2
    if gap and not np.isfinite(length):
        return math.inf
    return math.sqrt(gap / length) / np.finfo(own.dtype).eps if gap else 0.0  # type: ignore[return-value]
