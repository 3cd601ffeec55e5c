"""The store: every device's model as one row of a matrix."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple, cast

import numpy as np
from torch import Tensor, nn

from devsim.backends.dense import DenseExecutor
from devsim.backends.executor import Executor, Rows
from devsim.backends.modules import ModuleExecutor
from devsim.contacts.network import Block
from devsim.core.arrays import Array, Floats, Indices, kernel, on_host
from devsim.core.state import State
from devsim.core.threads import Threads
from devsim.diffusion.groups import pool
from devsim.diffusion.merging import Pull, mix
from devsim.learning.data import Samples
from devsim.learning.minibatches import Sampler, Steps
from devsim.learning.task import Task

if TYPE_CHECKING:
    from devsim.backends.gpu.processor import Gpu

WORK_PER_SHARE = 200_000
"""Parameters times steps: less than this is not worth handing to another thread."""


class Score(NamedTuple):
    accuracy: float
    loss: float


Watcher = Callable[[Steps, Floats], None]
"""Told of steps, at most one a device, and the change that each made to its row."""


class ModelStore:
    """Trains, scores and mixes rows. No result depends on the threads, or on how work is batched.

    The rows are NumPy arrays here and tensors in `GpuStore`. Code for both brings its own arrays
    to them with `put`, and reads them with `on_host`.
    """

    gpu: Gpu | None = None

    def __init__(self, task: Task, state: State, threads: Threads, size: int | None = None) -> None:
        self.task = task
        self.size = size = size or task.devices
        self._state, self._threads = state, threads
        layout, optimizer = task.layout, f"{task.settings.optimizer.kind}{task.rule.moments}"
        moments = (size, task.rule.moments, layout.parameter_count)
        self.rows = Rows(
            self.get_or_create("bank/weights", self._initial_weights),
            self.get_or_create(
                f"bank/{optimizer}/moments", lambda: np.zeros(moments, layout.dtype)
            ),
            self.get_or_create(f"bank/{optimizer}/steps", lambda: np.zeros(size, np.int64)),
            self.get_or_create("bank/counters", lambda: task.settings.init.counters(task, size)),
        )
        self.weights = self.rows.weights
        self.accepted = state.zeros("bank/accepted", size)
        self.watchers: list[Watcher] = []
        self._prepare()

    def _prepare(self) -> None:
        task = self.task
        kind = DenseExecutor if task.layout.widths else ModuleExecutor
        self.executor: Executor = kind(task, self.rows)
        self._judge = None if task.held_out is None else self.scorer(task.held_out)

    def get_or_create(self, name: str, make: Callable[[], Array]) -> Any:
        """Claim an array of the run's state, and keep it where the rows are."""
        return self._state.get_or_create(name, make)

    @property
    def tensor(self) -> Tensor:
        """The weights, under the type that they have on a GPU."""
        return cast(Tensor, self.weights)

    def put(self, array: Array) -> Any:
        """Return an array's values where the rows are."""
        return array

    def _initial_weights(self) -> Floats:
        weights = np.empty((self.size, self.task.layout.size), self.task.layout.dtype)
        self.task.settings.init.fill(weights, self.task)
        return weights

    def train(self, steps: Steps, sampler: Sampler | None = None) -> Array:
        """Take steps that are sorted by device, then time. Return which left finite weights."""
        if not self.watchers:
            return self._train(steps, sampler or self.task.sampler)
        finite, turns = np.empty(len(steps), np.bool_), steps.turns()
        for turn in range(turns.max(initial=-1) + 1):
            due = steps[turns == turn]
            before = self.weights[due.device]
            finite[turns == turn] = self._train(due, sampler or self.task.sampler)
            for watcher in self.watchers:
                watcher(due, on_host(self.weights[due.device] - before))
        return finite

    def late_failures(self) -> list[tuple[int, int]]:
        """Return the time and device of each step that `train` passed before it knew better."""
        return []

    def _train(self, steps: Steps, sampler: Sampler) -> Array:
        finite = np.empty(len(steps), np.bool_)
        take = self._train_if_better if self._judge else self.executor.train

        def train_share(share: slice) -> None:
            finite[share] = take(steps[share], sampler)

        self._threads.run(train_share, self._shares(steps.device))
        return finite

    def _shares(self, devices: Indices) -> list[slice]:
        """Cut only between devices, in shares that shrink so that the threads end together."""
        least = 1 if self._judge else WORK_PER_SHARE // self.task.layout.size + 1
        shares, start = [], 0
        while start < len(devices):
            wanted = start + max((len(devices) - start) // (2 * self._threads.count - 1), least)
            stop = int(devices.searchsorted(devices[min(wanted, len(devices)) - 1], side="right"))
            shares.append(slice(start, start := stop))
        return shares

    def _train_if_better(self, steps: Steps, sampler: Sampler) -> Array:
        judge, accept = self._judge, self.task.settings.accept
        assert judge and accept
        losses: dict[int, float] = {}
        for k, device in enumerate(steps.device.tolist()):
            before = [array[device].copy() for array in self.rows]
            if device not in losses:
                losses[device] = judge(device).loss
            (finite,) = self.executor.train(steps[k : k + 1], sampler)
            if finite and (loss := judge(device).loss) <= losses[device] - accept.tolerance:
                losses[device] = loss
                self.accepted[device] += 1
            else:
                for array, old in zip(self.rows, before, strict=True):
                    array[device] = old
        return np.ones(len(steps), np.bool_)

    def scorer(self, samples: Samples) -> Callable[[int], Score]:
        """On the CPU: return a function from a device to its `Score` on `samples`."""
        predict = self.executor.predictor(samples)
        return lambda device: _score(predict(device), samples.labels)

    def scores(self, samples: Samples, devices: Array) -> Floats:
        """Return a row for each of `devices`: its accuracy and mean cross-entropy on `samples`."""
        score, scores = self.scorer(samples), np.empty((len(devices), 2))

        def evaluate(k: int) -> None:
            scores[k] = score(int(devices[k]))

        self._threads.run(evaluate, range(len(devices)))
        return scores

    def mix(self, contacts: Block, first: Pull, second: Pull, columns: range | None = None) -> None:
        """Move each end of each contact by its share of the way toward the other."""
        mix(self.weights, contacts, first, second, self._threads, columns)

    def pool(self, devices: Array, shares: Floats) -> None:
        """Give `devices` their mean, weighted by `shares`."""
        pool(self.weights, devices, shares)

    def reset_optimizers(self, devices: Array) -> None:
        self.rows.moments[devices] = 0
        self.rows.optimizer_steps[devices] = 0

    def module(self, device: int) -> nn.Module:
        """Return a copy of a device's model, in evaluation mode."""
        row, counters = on_host(self.weights[device]), on_host(self.rows.counters[device])
        return self.task.module_with(row, counters).eval()


@kernel
def _score(logits: Floats, labels: Array) -> Score:
    right, loss = 0, 0.0
    for k, label in enumerate(labels):
        best, total = 0, 0.0
        for unit in range(logits.shape[1]):
            best = unit if logits[k, unit] > logits[k, best] else best
        for unit in range(logits.shape[1]):
            total += np.exp(logits[k, unit] - logits[k, best])
        right += best == label
        loss += np.log(total) + (logits[k, best] - logits[k, label])
    return Score(right / len(labels), loss / len(labels))
