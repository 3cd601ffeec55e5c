"""The CPU, as a place where tensors lie. `Gpu` is the other."""

from contextlib import AbstractContextManager, nullcontext

import torch
from torch import Tensor

from devsim.core.arrays import Array
from devsim.learning.data import Samples
from devsim.learning.isolation import seeded


class Cpu:
    place = torch.device("cpu")

    def batch(self, samples: Samples, which: Array, dtype: str) -> tuple[Tensor, Tensor]:
        """Return inputs and labels, in memory that torch aligns the same way in every process."""
        chosen = samples[which]
        return torch.from_numpy(chosen.inputs(dtype)).clone(), torch.from_numpy(chosen.labels)

    def arithmetic(self, tf32: bool) -> AbstractContextManager[None]:
        return nullcontext()

    def seeded(self, key: int) -> AbstractContextManager[None]:
        return seeded(key)
