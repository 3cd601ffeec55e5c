"""The store, with its rows on a GPU."""

import math
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np
import torch
from torch import Tensor

from devsim.backends.gpu import rounds
from devsim.backends.gpu.buffer import Order, StepBuffer
from devsim.backends.gpu.merging import merger
from devsim.backends.gpu.processor import Gpu
from devsim.backends.gpu.stack import NO_SAMPLE, Stack, TensorRows
from devsim.backends.store import ModelStore
from devsim.contacts.network import Block
from devsim.core.arrays import Array, Floats, Indices, Integers, kernel, on_host
from devsim.core.state import State
from devsim.core.threads import Threads
from devsim.diffusion.merging import Pull
from devsim.learning.data import Samples
from devsim.learning.minibatches import Sampler, Steps, minibatch
from devsim.learning.task import Task

MOST_ROWS = 64

VALUES_AT_ONCE = 2**23
"""The most weights, and the most input values, that go through a stack of models together."""


class GpuStore(ModelStore):
    """The host plans the work and queues it. It waits only for what it has to read."""

    gpu: Gpu

    def __init__(self, task: Task, state: State, threads: Threads, gpu: Gpu) -> None:
        self.gpu = gpu
        super().__init__(task, state, threads)

    def _prepare(self) -> None:
        task, model = self.task, self.task.settings.model
        recipe = task.settings.dtype, task.settings.tf32, task.rule, task.smoothing
        key = task.data, type(model), repr(model), recipe
        self._stack = self.gpu.share(key, lambda: Stack(task, self.gpu))
        self._tensors = TensorRows._make(self.rows)
        self._buffers: dict[tuple[int, int], StepBuffer] = {}
        self._unchecked: list[tuple[Steps, Tensor]] = []

    def get_or_create(self, name: str, make: Callable[[], Array]) -> Any:
        array = self._state.get_or_create(name, make)
        if isinstance(array, np.ndarray):
            self._state.arrays[name] = self.put(array)
        return self._state.arrays[name]

    def put(self, array: Array) -> Any:
        return self.gpu.put(array)

    def _train(self, steps: Steps, sampler: Sampler) -> Array:
        losses = np.full(self.size, np.nan)
        for due in self._turns(steps):
            if self.task.held_out is None:
                self._unchecked.append((due, self._step(due, sampler)))
            else:
                self._step_if_better(due, sampler, losses)
        return np.ones(len(steps), np.bool_)

    def late_failures(self) -> list[tuple[int, int]]:
        unchecked, self._unchecked = self._unchecked, []
        if not unchecked or on_host(torch.cat([finite for _, finite in unchecked])).all():
            return []
        failed = [steps[~on_host(finite)] for steps, finite in unchecked]
        return [pair for s in failed for pair in zip(s.time, s.device, strict=True)]

    def _turns(self, steps: Steps) -> Iterator[Steps]:
        """Yield steps of different devices, few enough that their rows can be copied."""
        turns, most = steps.turns(), max(rounds.MOST_VALUES // self.task.layout.size, 1)
        for due in np.split(np.argsort(turns, kind="stable"), np.bincount(turns).cumsum()[:-1]):
            for start in range(0, len(due), most):
                yield steps[due[start : start + most]]

    def _step(self, steps: Steps, sampler: Sampler) -> Tensor:
        """Step on the buffer if the model allows it, and otherwise a device at a time."""
        stack, batches = self._stack, _minibatches(sampler, steps.device, steps.number)
        seated = (stack.can_pad | (batches[:, -1] != NO_SAMPLE)) & stack.can_stack
        if seated.all():
            return self._step_in_buffer(steps.device, batches, sampler)
        finite = self.gpu.put(seated)
        if seated.any():
            together = self._step_in_buffer(steps.device[seated], batches[seated], sampler)
            finite[self.gpu.put(np.flatnonzero(seated))] = together
        for k in np.flatnonzero(~seated).tolist():
            device, batch = int(steps.device[k]), batches[k][batches[k] != NO_SAMPLE]
            with self._randomness("forward", device, steps.number[k]):
                finite[k : k + 1] = stack.step(self._tensors.one(device), self.put(batch[None]))
        return finite

    def _step_in_buffer(self, devices: Indices, batches: Array, sampler: Sampler) -> Tensor:
        size = batches.shape[1]
        shape = self._width(size) if len(sampler.holdings.size) > 1 else 1, size
        buffer = self.gpu.share((self._stack, shape), lambda: StepBuffer(self._stack, *shape))
        self._buffers[shape] = buffer  # Keeps it, and so its graph, alive.
        return self.gpu.batcher.order(buffer.train, Order(self._tensors, devices, batches))

    def _width(self, samples: int) -> int:
        """Return how many models run together, on that many samples each: a power of two."""
        layout, inputs = self.task.layout, samples * math.prod(self.task.data.shape)
        # Dense layers shrink their inputs, where convolutions multiply them.
        fitting = VALUES_AT_ONCE // max(layout.size, inputs // 8 if layout.widths else inputs)
        return min(1 << max(fitting.bit_length() - 1, 0), MOST_ROWS)

    def _step_if_better(self, steps: Steps, sampler: Sampler, losses: Floats) -> None:
        """`losses` holds the held-out loss of each device whose weights have been judged."""
        held_out, accept, devices = self.task.held_out, self.task.settings.accept, steps.device
        assert held_out is not None and accept
        if len(unjudged := devices[np.isnan(losses[devices])]):
            losses[unjudged] = self.scores(held_out, unjudged)[:, 1]
        which = self.gpu.put(devices)
        before = [array[which] for array in self._tensors]
        finite = self._step(steps, sampler)
        after = self.scores(held_out, devices)[:, 1]
        better = on_host(finite) & (after <= losses[devices] - accept.tolerance)
        losses[devices[better]] = after[better]
        self.accepted[devices] += better
        worse = self.gpu.put(np.flatnonzero(~better))
        for array, old in zip(self._tensors, before, strict=True):
            array[which[worse]] = old[worse]

    def scores(self, samples: Samples, devices: Array) -> Floats:
        stack, table, rows = self._stack, self.gpu.table(samples), self._tensors
        width = self._width(len(samples)) if stack.can_stack else 1
        length = max(VALUES_AT_ONCE // math.prod(self.task.data.shape), 1)
        parts = [slice(start, start + length) for start in range(0, len(samples), length)]
        # The last group is filled up, so that rounding does not depend on the number of devices.
        groups = np.resize(devices, (-(-len(devices) // width), width))
        totals = []
        for group, which in zip(groups, self.gpu.put(groups), strict=True):
            weights, counters = rows.weights[which], rows.counters[which]
            with self._randomness("evaluation", group[0]):
                own = [stack.totals(weights, counters, table, part) for part in parts]
            totals.append(torch.stack(own).sum(0))
        return on_host(torch.cat(totals))[: len(devices)] / len(samples)

    def _randomness(self, purpose: str, *indices: int) -> AbstractContextManager[None]:
        task = self.task
        return (
            self.gpu.seeded(task.streams.key(purpose, *indices))
            if task.is_random
            else nullcontext()
        )

    def mix(self, contacts: Block, first: Pull, second: Pull, columns: range | None = None) -> None:
        layout = self.task.layout
        columns = range(layout.size) if columns is None else columns
        if contacts and columns:
            pulls = np.empty((len(contacts), 2), layout.dtype)
            pulls[:, 0], pulls[:, 1] = first, second
            merger(self.gpu, layout.dtype.name).mix(self._tensors.weights, contacts, pulls, columns)

    def pool(self, devices: Array, shares: Floats) -> None:
        weights, everyone = self._tensors.weights, np.zeros(self.size, self.task.layout.dtype)
        everyone[devices] = shares
        with self.gpu.arithmetic(tf32=False):
            weights[self.gpu.put(devices)] = self.gpu.put(everyone) @ weights

    def reset_optimizers(self, devices: Array) -> None:
        which = self.gpu.put(devices.astype(np.int64))
        self._tensors.moments.index_fill_(0, which, 0)
        self._tensors.optimizer_steps.index_fill_(0, which, 0)


def _minibatches(sampler: Sampler, devices: Indices, numbers: Integers) -> Integers:
    longest = min(sampler.batch_size, max(sampler.holdings.size.max(), 2))
    return _fill(np.full((len(devices), longest), NO_SAMPLE), sampler, devices, numbers)


@kernel
def _fill(batches: Integers, sampler: Sampler, devices: Indices, numbers: Integers) -> Integers:
    for k in range(len(devices)):
        for place, sample in enumerate(minibatch(sampler, devices[k], numbers[k])):
            batches[k, place] = sample
    return batches
