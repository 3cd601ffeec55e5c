"""The store: every device's model as one row of a matrix."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, TypeVar, cast
from weakref import WeakKeyDictionary

import numpy as np
from torch import Tensor, nn

from devsim.backends.account import Account
from devsim.backends.cpu import Cpu
from devsim.backends.dense import DenseExecutor, takes_whole_steps
from devsim.backends.executor import Executor, Predictor, Rows, is_finite
from devsim.backends.step import GeneralExecutor
from devsim.contacts.network import Block
from devsim.core.arrays import Array, Floats, Indices, aligned_empty, on_host
from devsim.core.state import State
from devsim.core.threads import Threads
from devsim.diffusion.groups import pool
from devsim.diffusion.merging import MixingWeight, mix
from devsim.learning.data import Samples
from devsim.learning.minibatches import Sampler, Steps
from devsim.learning.objectives import Predictions
from devsim.learning.task import Task

if TYPE_CHECKING:
    from devsim.backends.gpu.processor import Gpu

WORK_PER_SHARE = 200_000
"""Parameters times steps: less than this is not worth handing to another thread."""

MOST_VALUES = 2**25
"""The weights that are copied out of a store to be worked on at once."""

START = "models/start/weights"

ROW_ARRAYS = ("/weights", "/moments", "/sent", "/copies", "]/rows")
"""How the names end of the arrays whose last dimension is laid out like a row."""


Found = TypeVar("Found")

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
        layout, count = task.layout, task.moment_count
        kinds = dict.fromkeys(f"{rule.kind}{rule.moment_count}" for rule in task.rules.values)
        optimizer = f"models/{'+'.join(kinds)}"
        moments = (size, count, layout.parameter_count)
        self._reorder_inherited()
        knows_start = START in state or "models/weights" not in state
        self.rows = Rows(
            self.get_or_create("models/weights", self._initial_weights),
            self.get_or_create(f"{optimizer}/moments", lambda: np.zeros(moments, layout.dtype)),
            self.get_or_create(f"{optimizer}/steps", lambda: np.zeros(size, np.int64)),
            self.get_or_create("models/counters", lambda: task.settings.init.counters(task, size)),
        )
        self.weights = self.rows.weights
        if knows_start:
            state.get_or_create(START, self._first_row)
        self.steps_taken = state.zeros("models/steps taken", size)
        self.accepted = state.zeros("models/accepted", size)
        self.account = Account(task.privacy, task.sampler, state) if task.privacy else None
        self.watchers: list[Watcher] = []
        self.hardware = self.gpu or Cpu()
        self._predictors: WeakKeyDictionary[Samples, Predictor] = WeakKeyDictionary()

    @cached_property
    def general(self) -> GeneralExecutor:
        return GeneralExecutor(self.task, self.rows, self.hardware, self.account)

    @cached_property
    def executor(self) -> Executor:
        is_dense = self.task.layout.is_packed and takes_whole_steps(self.task) and not self.gpu
        return DenseExecutor(self.task, self.rows) if is_dense else self.general

    def resume(self) -> None:
        """Take note that the user's code may have run since the last step."""
        if "general" in vars(self):
            self.general.resume()

    def _reorder_inherited(self) -> None:
        """A run that changes its protocol or optimiser may need its rows in the other order."""
        task = self.task
        was_packed = self._state.get_or_create("models/is packed", lambda: np.ones(1, np.bool_))
        self.reordering: Array | None = None
        """If they were reordered: the old column of each new one."""
        if was_packed[0] != task.layout.is_packed:
            self.reordering = columns = task.layout.columns_in(
                task.laid_out(bool(was_packed[0])).layout
            )
            for name, rows in self._state.inherited("").items():
                if name.endswith(ROW_ARRAYS):
                    for row in rows.reshape(-1, rows.shape[-1]):
                        row[:] = row[columns[: len(row)]]
        was_packed[0] = task.layout.is_packed

    def from_packed(self, row: Floats) -> Floats:
        layout = self.task.layout
        return row if layout.is_packed else row[self._unpacking]

    @cached_property
    def _unpacking(self) -> Array:
        return self.task.layout.columns_in(self.task.packed)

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

    def _first_row(self) -> Floats:
        """Return the one row that all devices have, or else no row."""
        are_equal = all(bool((row == self.weights[0]).all()) for row in self.weights[1:])
        return on_host(self.weights[: int(are_equal)]).copy()

    @cached_property
    def common_start(self) -> Floats | None:
        """The row that all devices started from, if there is one."""
        if START not in self._state:  # Checkpoints of earlier formats lack it.
            return None if self.task.settings.init.draws_for_each else self._initial_weights(1)[0]
        return next(iter(self._state.arrays[START]), None)

    def _initial_weights(self, count: int | None = None) -> Floats:
        layout = self.task.layout
        weights = aligned_empty((count or self.size, layout.size), layout.dtype)
        self.task.settings.init.fill(weights, self.task.laid_out(is_packed=True))
        for row in () if layout.is_packed else weights:
            row[:] = self.from_packed(row)
        return weights

    def train(self, steps: Steps, sampler: Sampler | None = None) -> Array:
        """Take steps that are sorted by device, then time. Return which left finite weights."""
        sampler = sampler or self.task.sampler
        if not self.is_guarded:
            return self._train(steps, sampler)
        finite, losses = np.empty(len(steps), np.bool_), np.full(self.size, np.nan)
        for due in self._turns(steps):
            take = partial(self._train, steps[due], sampler)
            finite[due] = self.guarded(steps[due], take, losses)
        return finite

    def _turns(self, steps: Steps) -> Iterator[Array]:
        """Return the places of steps of different devices, few enough to copy their rows."""
        return steps.of_different_devices(max(MOST_VALUES // self.task.layout.size, 1))

    @property
    def is_guarded(self) -> bool:
        """Whether steps are judged by `learning.accept`, or followed by a probe."""
        return bool(self.watchers) or self.task.held_out is not None

    def guarded(self, steps: Steps, take: Callable[[], object], losses: Floats) -> Array:
        """Have `take` do a step on each of some devices, undo those that do not help, and report.

        `losses` holds the held-out loss of each device whose present weights have been judged.
        """
        held_out, accept, devices = self.task.held_out, self.task.settings.accept, steps.device
        before = [array[self.put(devices)] for array in self.rows]
        if held_out is not None and len(unjudged := devices[np.isnan(losses[devices])]):
            losses[unjudged] = self.losses(held_out, unjudged)
        take()
        if held_out is not None and accept:
            after = self.losses(held_out, devices)
            better = self.are_finite(devices) & (after <= losses[devices] - accept.tolerance)
            losses[devices[better]] = after[better]
            self.accepted[devices] += better
            worse = np.flatnonzero(~better)
            for array, old in zip(self.rows, before, strict=True):
                array[self.put(devices[worse])] = old[self.put(worse)]
        for watcher in self.watchers:
            watcher(steps, on_host(self.weights[self.put(devices)] - before[0]))
        return self.are_finite(devices)

    def are_finite(self, devices: Array) -> Array:
        return np.array([is_finite(self.weights[device]) for device in devices])

    def is_finite(self, device: int, time: int) -> bool:
        """Whether a row is finite. A GPU says yes, and tells `late_failures` if it was not."""
        return is_finite(self.weights[device])

    def late_failures(self) -> list[tuple[int, int]]:
        """Return the time and device of each step that a GPU has since found to be non-finite."""
        return []

    def _rates(self, steps: Steps) -> Floats:
        """Count the steps, and return their learning rates."""
        before = self.steps_taken[steps.device] + steps.turns()
        np.add.at(self.steps_taken, steps.device, 1)
        return self.task.rates(steps.device, steps.time, before)

    def _train(self, steps: Steps, sampler: Sampler) -> Array:
        finite, rates, executor = np.empty(len(steps), np.bool_), self._rates(steps), self.executor

        def train_share(share: slice) -> None:
            finite[share] = executor.train(steps[share], sampler, rates[share])

        self._threads.run(train_share, self.shares(steps.device))
        return finite

    def shares(self, devices: Indices) -> list[slice]:
        """Cut only between devices, in shares that shrink so that the threads end together."""
        if "general" in vars(self) and not self.general.gains_from_threads:
            return [slice(None)]
        is_dense = isinstance(self.executor, DenseExecutor)  # Other steps take long at any size.
        least = WORK_PER_SHARE // self.task.layout.size + 1 if is_dense else 1
        shares, start = [], 0
        while start < len(devices):
            wanted = start + max((len(devices) - start) // (2 * self._threads.count - 1), least)
            stop = int(devices.searchsorted(devices[min(wanted, len(devices)) - 1], side="right"))
            shares.append(slice(start, start := stop))
        return shares

    def measure(
        self,
        samples: Samples,
        devices: Array,
        read: Callable[[Predictions], Found],
        whole: bool = False,
    ) -> list[Found]:
        """Return what `read` finds in each device's predictions, with their outputs if `whole`."""
        if samples not in self._predictors:
            self._predictors[samples] = self.executor.predictor(samples)
        predict, predictions = self._predictors[samples], self.task.objective.predictions
        return self._each(devices, lambda k: read(predictions(predict(k), samples.targets, whole)))

    def measure_own(
        self,
        samples: Samples,
        own: Sequence[Array],
        read: Callable[[Predictions], Found],
        whole: bool = False,
    ) -> list[Found | None]:
        """The same on each device's `own` places in `samples`. It is None for one with none."""

        def of_device(device: int) -> Found | None:
            if not len(part := samples[own[device]]):
                return None
            outputs = self.executor.predictor(part)(device)
            return read(self.task.objective.predictions(outputs, part.targets, whole))

        with self.hardware.arithmetic(self.task.settings.tf32):
            return self._each(np.arange(self.size), of_device)

    def _each(self, devices: Array, work: Callable[[int], Found]) -> list[Found]:
        found: dict[int, Found] = {}
        threads = Threads() if self.gpu else self._threads
        threads.run(lambda device: found.update({device: work(device)}), devices.tolist())
        return [found[device] for device in devices.tolist()]

    def losses(self, samples: Samples, devices: Array) -> Floats:
        return np.array(self.measure(samples, devices, lambda found: found.loss))

    def mix(self, contacts: Block, first: MixingWeight, second: MixingWeight) -> None:
        """Move each end of each contact by its share of the way toward the other."""
        for span in self.task.layout.shared:
            mix(self.weights, contacts, first, second, self._threads, range(span.start, span.stop))

    def pool(self, devices: Array, shares: Floats) -> None:
        """Give `devices` their mean, weighted by `shares`."""
        for span in self.task.layout.shared:
            pool(self.weights[:, span], devices, shares)

    def reset_optimizers(self, devices: Array) -> None:
        self.rows.moments[devices] = 0
        self.rows.optimizer_steps[devices] = 0

    def module(self, device: int) -> nn.Module:
        """Return a copy of a device's model, in evaluation mode."""
        row, counters = on_host(self.weights[device]), on_host(self.rows.counters[device])
        return self.task.module_with(row, counters).eval()
