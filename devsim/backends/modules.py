"""The executor for any `nn.Module`: autograd on one device at a time in each thread."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from itertools import groupby

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from devsim.backends.executor import Executor, Rows, is_finite
from devsim.core.arrays import Array, Floats
from devsim.learning.data import Samples
from devsim.learning.isolation import seeded
from devsim.learning.minibatches import Sampler, Steps, minibatch
from devsim.learning.optimizers import descend
from devsim.learning.task import Task

EVALUATION_BATCH = 100
"""Small enough that a convolution's outputs stay in cache."""


class _Bench:
    """A module whose parameters are views of one row, into which a device's row is copied.

    torch aligns this row the same way in every process, on which BLAS's rounding can depend.
    """

    def __init__(self, task: Task) -> None:
        self.task = task
        self.module = task.new_module(0)
        row = torch.zeros(task.layout.size, dtype=getattr(torch, task.settings.dtype))
        gradient = torch.zeros_like(row)
        self.row, self.gradient = row.numpy(), gradient.numpy()
        self.counters = np.zeros(task.layout.counter_count, np.int64)
        self.trained = []
        for slot, parameter in zip(task.layout.parameters, self.module.parameters(), strict=True):
            parameter.data = slot.view(row)
            if parameter.requires_grad:
                self.trained.append((parameter, slot.view(gradient), slot.columns))
        # Buffers are copied, since a module may replace them. NumPy does so with least overhead.
        self.buffers = [
            (self.module.get_submodule(owner), name, slot.view(home).numpy())
            for slots, home in [
                (task.layout.buffers, row),
                (task.layout.counters, torch.from_numpy(self.counters)),
            ]
            for slot in slots
            for owner, _, name in [slot.name.rpartition(".")]
        ]

    def load(self, rows: Rows, device: int) -> None:
        self.row[:], self.counters[:] = rows.weights[device], rows.counters[device]
        for owner, name, values in self.buffers:
            getattr(owner, name).detach().numpy()[...] = values

    def store(self, rows: Rows, device: int) -> None:
        rows.weights[device], rows.counters[device] = self.row, self.counters

    def step(self, batch: Samples, moments: Floats, count: int) -> None:
        task = self.task
        logits = self.module(torch.from_numpy(batch.inputs(task.layout.dtype)).clone())
        loss = cross_entropy(logits, torch.from_numpy(batch.labels), label_smoothing=task.smoothing)
        slopes = torch.autograd.grad(loss, [p for p, _, _ in self.trained], allow_unused=True)
        for slope, (_, view, columns) in zip(slopes, self.trained, strict=True):
            if slope is None:
                continue
            if not slope.is_sparse and slope.is_contiguous() and view.is_contiguous():
                gradient = slope.numpy().ravel()
            else:
                view.copy_(slope.to_dense())
                gradient = self.gradient[columns]
            descend(task.rule, self.row, moments, count, columns.start, gradient)
        for owner, name, values in self.buffers:
            values[...] = getattr(owner, name).detach().numpy()


class ModuleExecutor(Executor):
    def __init__(self, task: Task, rows: Rows) -> None:
        self._task = task
        self._rows = rows
        self._idle: list[_Bench] = []

    def train(self, steps: Steps, sampler: Sampler) -> Array:
        rows, finite = self._rows, []
        numbered = zip(steps.device.tolist(), steps.number.tolist(), strict=True)
        with self._bench(training=True) as buffer:
            for device, own_steps in groupby(numbered, key=lambda step: step[0]):
                buffer.load(rows, device)
                for _, number in own_steps:
                    rows.optimizer_steps[device] += 1
                    batch = self._task.data.train[minibatch(sampler, device, number)]
                    with self._randomness("forward", device, number):
                        buffer.step(batch, rows.moments[device], rows.optimizer_steps[device])
                    finite.append(is_finite(buffer.row))
                buffer.store(rows, device)
        return np.array(finite)

    def predictor(self, samples: Samples) -> Callable[[int], Floats]:
        batches = torch.tensor(samples.inputs(self._task.layout.dtype)).split(EVALUATION_BATCH)

        def predict(device: int) -> Floats:
            with self._bench(training=False) as buffer, self._randomness("evaluation", device):
                buffer.load(self._rows, device)
                # A clone, because a model may change its input in place.
                logits: list[Tensor] = [buffer.module(batch.clone()) for batch in batches]
                return torch.cat(logits).numpy()

        return predict

    def _randomness(self, purpose: str, *indices: int) -> AbstractContextManager[None]:
        task = self._task
        return seeded(task.streams.key(purpose, *indices)) if task.is_random else nullcontext()

    @contextmanager
    def _bench(self, training: bool) -> Iterator[_Bench]:
        torch.get_num_threads()  # Makes a new thread adopt the limit that the run has set.
        try:
            buffer = self._idle.pop()
        except IndexError:
            buffer = _Bench(self._task)
        if buffer.module.training != training:
            buffer.module.train(training)
        with torch.set_grad_enabled(training):
            yield buffer
        self._idle.append(buffer)
