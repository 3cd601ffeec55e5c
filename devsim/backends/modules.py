"""Any `nn.Module` on one row at a time: its gradient by autograd, and its outputs."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import torch
from torch import Tensor

from devsim.backends.cpu import Cpu
from devsim.learning.layout import spans
from devsim.learning.task import Task

StepLoss = Callable[[Tensor, Tensor, Tensor], Tensor]
"""Takes outputs, targets and the flat weights, through which gradients may flow too."""


class Gradient(NamedTuple):
    """All that the first half of a step finds."""

    values: Tensor
    """Laid out like a row."""
    spans: list[slice]
    """The columns of the parameters that have a gradient. The optimiser leaves the others."""
    buffer_change: Tensor | None = None
    counter_change: Tensor | None = None


def quick(values: Any) -> Any:
    """Return a tensor on the CPU as NumPy's view of it, and anything else as it is.

    Every call to torch gives up the GIL, and with several threads getting it back takes longer
    than a small operation does.
    """
    return values.numpy() if type(values) is Tensor and values.is_cpu else values


class BoundModule:
    """A module whose parameters are views of one row, into which a device's row is copied.

    torch aligns this row the same way in every process, on which BLAS's rounding can depend.
    """

    def __init__(self, task: Task, hardware: Cpu) -> None:
        layout, self._task = task.layout, task
        self.module, self.is_training = task.working_module().to(hardware.place), True
        dtype = getattr(torch, task.settings.dtype)
        self.row = torch.zeros(layout.size, dtype=dtype, device=hardware.place)
        self._counters = self.row.new_zeros(layout.counter_count, dtype=torch.int64)
        parameters = dict(self.module.named_parameters())
        for slot in layout.parameters:
            parameters[slot.name].data = slot.view(self.row)
        self.trained = {slot.name: parameters[slot.name] for slot in layout.trained}
        self._home = quick(self.row), quick(self._counters)
        self._flat = self.row.detach().requires_grad_()
        self._buffers = [
            (self.module.get_submodule(owner), name, slot.view(home.data))
            for slots, home in [(layout.buffers, self.row), (layout.counters, self._counters)]
            for slot in slots
            for owner, _, name in [slot.name.rpartition(".")]
        ]
        for owner, name, home in self._buffers:
            if getattr(owner, name).dtype == home.dtype:
                getattr(owner, name).data = home

    def _apart(self) -> Iterator[tuple[Tensor, Tensor]]:
        """Yield the buffers that the module has replaced, or of another type, and their homes."""
        for owner, name, home in self._buffers:
            if (buffer := getattr(owner, name)).data_ptr() != home.data_ptr():
                yield buffer.detach(), home

    def load(self, row: Any, counters: Any, view: Callable[[Any], Any] = quick) -> None:
        home = self._home if view is quick else (self.row, self._counters)
        home[0][:], home[1][:] = view(row), view(counters)
        for buffer, own in self._apart():
            buffer.copy_(own)

    def gradient(
        self,
        row: Any,
        counters: Any,
        batch: tuple[Tensor, Tensor],
        objective: StepLoss,
        view: Callable[[Any], Any] = quick,
    ) -> Gradient:
        """Copies are made between what `view` returns. A recording needs them to stay tensors."""
        self.load(row, counters, view)
        layout, flat = self._task.layout, self._flat
        loss = objective(self.module(batch[0]), batch[1], flat)
        wanted = [*self.trained.values(), flat]
        *slopes, direct = torch.autograd.grad(loss, wanted, allow_unused=True)
        used = [pair for pair in zip(layout.trained, slopes, strict=True) if pair[1] is not None]
        values = torch.empty_like(self.row)
        whole = view(values)
        whole[layout.parameter_count * (len(used) == len(layout.parameters)) :] = 0
        for slot, slope in used:
            if not slope.is_sparse and slope.is_contiguous() and slope.stride() == slot.strides:
                whole[slot.columns] = view(slope).ravel()
            else:
                slot.view(values).copy_(slope.to_dense())
        slots = [slot for slot, _ in used] if direct is None else layout.trained
        found = Gradient(values if direct is None else values.add_(direct), spans(slots))
        if not self._buffers:
            return found
        for buffer, home in self._apart():
            home.copy_(buffer)
        count = layout.parameter_count
        changes = view(self.row)[count:] - view(row)[count:], view(self._counters) - view(counters)
        return Gradient(*found[:2], *map(torch.as_tensor, changes))


class BoundModules:
    """One for each thread that needs one."""

    def __init__(self, task: Task, hardware: Cpu) -> None:
        self._task, self._hardware = task, hardware
        self._idle: list[BoundModule] = []

    @contextmanager
    def one(self, training: bool) -> Iterator[BoundModule]:
        torch.get_num_threads()  # Makes a new thread adopt the limit that the run has set.
        try:
            bound = self._idle.pop()
        except IndexError:
            bound = BoundModule(self._task, self._hardware)
        if bound.is_training != training:
            self._task.set_mode(bound.module, training)
            bound.is_training = training
        with torch.set_grad_enabled(training):
            yield bound
        self._idle.append(bound)

    def outputs(self, row: Tensor, counters: Tensor, batches: Iterable[Tensor]) -> Iterator[Any]:
        with self.one(training=False) as bound:
            bound.load(row, counters)
            # A clone, because a model may change its input in place.
            yield from (bound.module(batch.clone()) for batch in batches)
