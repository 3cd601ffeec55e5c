"""The store, with its rows on a GPU."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from devsim.backends.gpu.buffer import Order, StepBuffer
from devsim.backends.gpu.merging import merger
from devsim.backends.gpu.processor import Gpu
from devsim.backends.gpu.stack import Stack, TensorRows, are_finite
from devsim.backends.store import Found, ModelStore
from devsim.contacts.network import Block
from devsim.core.arrays import Array, Floats, on_host
from devsim.core.state import State
from devsim.core.threads import Threads
from devsim.diffusion.merging import MixingWeight
from devsim.learning.data import Samples
from devsim.learning.minibatches import NO_SAMPLE, Sampler, Steps, minibatches
from devsim.learning.objectives import Predictions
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
        settings = task.settings
        recipe = settings.dtype, settings.tf32, task.rules.values, settings.loss
        layout = task.layout.is_packed, task.frozen_digest
        key = task.data, type(settings.model), repr((settings.model, recipe, layout))
        self._stack = gpu.share(key, lambda: Stack(task, gpu))
        self._tensors = TensorRows._make(self.rows)
        self._buffers: dict[tuple[int, int], StepBuffer] = {}
        self._unchecked: list[tuple[Array, Array, Tensor]] = []

    def get_or_create(self, name: str, make: Callable[[], Array]) -> Any:
        array = self._state.get_or_create(name, make)
        if isinstance(array, np.ndarray):
            self._state.arrays[name] = self.put(array)
        return self._state.arrays[name]

    def put(self, array: Array) -> Any:
        return self.gpu.put(array)

    def _train(self, steps: Steps, sampler: Sampler) -> Array:
        rates = self._rates(steps)
        for due in self._turns(steps):
            finite = self._step(steps[due], sampler, rates[due])
            if self.task.held_out is None:
                self._unchecked.append((steps.time[due], steps.device[due], finite))
        return np.ones(len(steps), np.bool_)

    def are_finite(self, devices: Array) -> Array:
        return on_host(are_finite(self.tensor[self.put(devices)]))

    def is_finite(self, device: int, time: int) -> bool:
        finite = are_finite(self.tensor[device : device + 1])
        self._unchecked.append((np.array([time]), np.array([device]), finite))
        return True

    def late_failures(self) -> list[tuple[int, int]]:
        if not self._unchecked:
            return []
        (times, devices, finite), self._unchecked = zip(*self._unchecked, strict=True), []
        failed = ~on_host(torch.cat(finite))
        return list(
            zip(np.concatenate(times)[failed], np.concatenate(devices)[failed], strict=True)
        )

    def _step(self, steps: Steps, sampler: Sampler, rates: Floats) -> Tensor:
        """Step in a stack if the model allows it, and otherwise a device at a time."""
        if self.account:
            return self._step_each(steps, sampler, rates, np.arange(len(steps)))
        stack, batches = self._stack, minibatches(sampler, steps)
        stacked = (stack.can_pad | (batches[:, -1] != NO_SAMPLE)) & stack.can_train
        given = steps.device, batches, rates, self.task.offsets_of(steps, sampler.holdings)
        order = Order(self._tensors, *(array[stacked] for array in given))
        if stacked.all():
            return self._step_in_buffer(order, sampler)
        if stacked.any():
            self._step_in_buffer(order, sampler)
        return self._step_each(steps, sampler, rates, np.flatnonzero(~stacked))

    def _step_each(self, steps: Steps, sampler: Sampler, rates: Floats, which: Array) -> Tensor:
        with self.gpu.arithmetic(self.task.settings.tf32):
            for k in which.tolist():
                device, general = int(steps.device[k]), self.general
                gradient = general.gradient(
                    device, int(steps.number[k]), int(steps.time[k]), sampler
                )
                general.apply(device, int(steps.number[k]), gradient, float(rates[k]))
        return are_finite(self.tensor[self.put(steps.device)])

    def _step_in_buffer(self, order: Order, sampler: Sampler) -> Tensor:
        size = order.batches.shape[1]
        shape = self._width(size) if len(sampler.holdings.size) > 1 else 1, size
        buffer = self.gpu.share((self._stack, shape), lambda: StepBuffer(self._stack, *shape))
        self._buffers[shape] = buffer  # Keeps it, and so its graph, alive.
        return self.gpu.batcher.order(buffer.train, order)

    def _width(self, samples: int) -> int:
        """Return how many models run together, on that many samples each: a power of two."""
        layout, inputs = self.task.layout, samples * math.prod(self.task.data.shape)
        # Dense layers shrink their inputs, where convolutions multiply them.
        fitting = VALUES_AT_ONCE // max(layout.size, inputs // 8 if layout.widths else inputs)
        return min(1 << max(fitting.bit_length() - 1, 0), MOST_ROWS)

    def measure(
        self,
        samples: Samples,
        devices: Array,
        read: Callable[[Predictions], Found],
        whole: bool = False,
    ) -> list[Found]:
        stack, table, rows, objective = (
            self._stack,
            self.gpu.table(samples),
            self._tensors,
            self.task.objective,
        )
        outputs = math.prod(objective.output_shape)
        if outputs * len(samples) > VALUES_AT_ONCE:  # As of a language model: a batch at a time.
            with self.gpu.arithmetic(self.task.settings.tf32):
                return super().measure(samples, devices, read, whole)
        width = self._width(len(samples)) if stack.can_stack else 1
        length = max(VALUES_AT_ONCE // math.prod(self.task.data.shape), 1)
        parts = [slice(start, start + length) for start in range(0, len(samples), length)]
        # The last group is filled up, so that rounding does not depend on the number of devices.
        groups = np.resize(devices, (-(-len(devices) // width), width))
        found: list[Found] = []
        for group, which in zip(groups, self.gpu.put(groups), strict=True):
            weights, counters = rows.weights[which], rows.counters[which]
            with self.general.seeded("evaluation", group[0]):
                own = [on_host(stack.outputs(weights, counters, table, part)) for part in parts]
            for k in range(min(width, len(devices) - len(found))):
                found.append(
                    read(objective.predictions([p[k] for p in own], samples.targets, whole))
                )
        return found

    def mix(self, contacts: Block, first: MixingWeight, second: MixingWeight) -> None:
        layout = self.task.layout
        mixing_weights = np.empty((len(contacts), 2), layout.dtype)
        mixing_weights[:, 0], mixing_weights[:, 1] = first, second
        for span in layout.shared if contacts else ():
            columns = range(span.start, span.stop)
            merger(self.gpu, layout.dtype.name).mix(self.tensor, contacts, mixing_weights, columns)

    def pool(self, devices: Array, shares: Floats) -> None:
        everyone = np.zeros(self.size, self.task.layout.dtype)
        everyone[devices] = shares
        with self.gpu.arithmetic(tf32=False):
            for span in self.task.layout.shared:
                self.tensor[self.put(devices), span] = self.put(everyone) @ self.tensor[:, span]

    def reset_optimizers(self, devices: Array) -> None:
        which = self.gpu.put(devices.astype(np.int64))
        self._tensors.moments.index_fill_(0, which, 0)
        self._tensors.optimizer_steps.index_fill_(0, which, 0)
