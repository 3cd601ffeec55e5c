"""Where each tensor of a module lies in a flat row."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from devsim.core.arrays import Array, Floats


class Slot(NamedTuple):
    name: str
    columns: slice
    shape: tuple[int, ...]
    strides: tuple[int, ...]

    def view(self, row: Tensor) -> Tensor:
        return row[self.columns].as_strided(self.shape, self.strides)

    def views(self, rows: Tensor) -> Tensor:
        """Return the tensor in each of the rows, stacked."""
        shape, strides = (len(rows), *self.shape), (rows.stride(0), *self.strides)
        return rows[:, self.columns].as_strided(shape, strides)


def _slots(tensors: Iterable[tuple[str, Tensor]], start: int, transposed: bool) -> list[Slot]:
    slots = []
    for name, tensor in tensors:
        shape = tuple(tensor.shape)
        packed = torch.empty_like(tensor, device="meta")  # Keeps channels-last, closes gaps.
        strides = (1, shape[0]) if transposed and len(shape) == 2 else packed.stride()
        slots.append(Slot(name, slice(start, start := start + tensor.numel()), shape, strides))
    return slots


def dense_widths(module: nn.Module) -> list[int] | None:
    """Return the layer widths if `module` is exactly Flatten, Linear, ReLU, ..., Linear."""
    if type(module) is not nn.Sequential:
        return None
    linear = [layer for layer in module if type(layer) is nn.Linear]
    expected = [nn.Flatten, *[nn.Linear, nn.ReLU] * len(linear)][:-1]
    plain = (
        linear
        and [type(layer) for layer in module] == expected
        and repr(module[0]) == repr(nn.Flatten())
        and [name.rpartition(".")[2] for name, p in module.named_parameters() if p.requires_grad]
        == ["weight", "bias"] * len(linear)
        and not list(module.buffers())
        and not any(
            part._forward_hooks or part._forward_pre_hooks or part._backward_hooks
            for part in module.modules()
        )
    )
    return [linear[0].in_features, *(layer.out_features for layer in linear)] if plain else None


class Layout:
    """A row holds the parameters, then the floating-point buffers: all that merges.

    Other buffers, such as BatchNorm's count of batches, lie in a row of integers of their own.
    """

    def __init__(self, module: nn.Module, dtype: str) -> None:
        self.dtype = np.dtype(dtype)
        self.widths = dense_widths(module)
        # The dense kernels want an input's outgoing weights side by side.
        self.parameters = _slots(module.named_parameters(), 0, self.widths is not None)
        self.parameter_count = self.parameters[-1].columns.stop
        buffers = dict(module.named_buffers()).items()
        floating = [(name, buffer) for name, buffer in buffers if buffer.is_floating_point()]
        self.buffers = _slots(floating, self.parameter_count, False)
        self.counters = _slots([b for b in buffers if not b[1].is_floating_point()], 0, False)
        self.tensors = self.parameters + self.buffers
        self.size: int = self.tensors[-1].columns.stop
        self.edges = np.unique([self.size, *(slot.columns.start for slot in self.tensors)])
        """The columns at which tensors begin and end."""
        self.counter_count = self.counters[-1].columns.stop if self.counters else 0

    def row_of(self, module: nn.Module) -> Floats:
        row = np.empty(self.size, self.dtype)
        gather(module, self.tensors, row)
        return row

    def counters_of(self, module: nn.Module) -> Array:
        counters = np.empty(self.counter_count, np.int64)
        gather(module, self.counters, counters)
        return counters


def _tensor(module: nn.Module, name: str) -> Tensor:
    owner, _, attribute = name.rpartition(".")
    tensor: Tensor = getattr(module.get_submodule(owner), attribute)
    return tensor.detach()


def gather(module: nn.Module, slots: Iterable[Slot], row: Array) -> None:
    """Copy tensors from a module into a row."""
    for slot in slots:
        slot.view(torch.from_numpy(row)).copy_(_tensor(module, slot.name))


def scatter(row: Array, slots: Iterable[Slot], module: nn.Module) -> None:
    """Copy tensors from a row into a module."""
    for slot in slots:
        _tensor(module, slot.name).copy_(slot.view(torch.from_numpy(row)))
