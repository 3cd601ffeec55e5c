"""The accelerator for any module: its gradient, replayed from a recording.

A replay is used only if it gives the same bits as autograd, so when it takes over cannot show.
"""

import warnings
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from devsim.backends.cpu import Cpu
from devsim.backends.modules import BoundModule, Gradient, StepLoss
from devsim.backends.recording import NotRecordable, Replay
from devsim.core.arrays import Array, Floats
from devsim.core.seeding import next_draws
from devsim.learning.isolation import draws_random_numbers, seeded
from devsim.learning.minibatches import Steps
from devsim.learning.task import Task

STEPS_BEFORE_RECORDING = 100
"""Of one size of minibatch. A recording takes about as long as that many."""

TRIALS = 2


class _Recorded(NamedTuple):
    replay: Replay
    spans: list[slice]
    module: BoundModule
    compared: int
    """The value of `resumptions` at which it last agreed with autograd."""


class ReplayedGradients:
    """Each recording has a module of its own, which one thread uses at a time."""

    def __init__(self, task: Task, loss_with: Callable[[Any], StepLoss]) -> None:
        self._task, self._loss_with = task, loss_with
        self._asked: Counter[int] = Counter()
        self._idle: dict[int, list[_Recorded]] = {}
        self.has_failed = self.has_succeeded = False
        self.resumptions = 0
        """A script may change what a model reads, such as a global, while a run is paused."""

    def gradients(
        self, rows: Tensor, counters: Tensor, steps: Steps, batches: Array, offsets: Floats
    ) -> Gradient | None:
        """Return those of different devices, stacked, or None if autograd has to find them."""
        size, devices = batches.shape[1], steps.device.tolist()
        self._asked[size] += len(steps)
        if self.has_failed or self._asked[size] <= STEPS_BEFORE_RECORDING:
            return None
        stacks = [rows, counters, torch.from_numpy(batches), torch.from_numpy(offsets)]
        places = [devices, devices, in_turn := list(range(len(steps))), in_turn]
        try:
            recorded: _Recorded | None = (idle := self._idle.setdefault(size, [])).pop()
        except IndexError:
            recorded = None
        if not recorded or recorded.compared != self.resumptions:
            first = [stack[own[0]] for stack, own in zip(stacks, places, strict=True)]
            if (recorded := self._checked(recorded, first)) is None:
                return None
        keys = in_turn
        if recorded.replay.draws:
            keys = [
                *map(partial(self._task.streams.key, "forward"), devices, steps.number.tolist())
            ]
        values, *changes = recorded.replay(stacks, places, keys)
        idle.append(recorded)
        return Gradient(values, recorded.spans, *changes)

    def gradient(
        self, row: Tensor, counters: Tensor, step: Steps, batch: Array, offsets: Floats
    ) -> Gradient | None:
        """The same for one step, at any weights."""
        rows = row.expand(len(counters), -1)
        if (found := self.gradients(rows, counters, step, batch[None], offsets[None])) is None:
            return None
        values, *changes = (one[0] for one in _tensors(found))
        return Gradient(values, found.spans, *changes)

    def _checked(self, recorded: _Recorded | None, inputs: list[Tensor]) -> _Recorded | None:
        # Whatever fails here, autograd goes on, and tells the user if it is a mistake.
        with (
            suppress(Exception),
            torch.enable_grad(),
            seeded(0),
            warnings.catch_warnings(action="ignore"),
        ):
            recorded = recorded or self._record(inputs)
            for trial in range(1, TRIALS + 1):
                self._compare(recorded, inputs, trial)
            self.has_succeeded = True
            return recorded._replace(compared=self.resumptions)
        self.has_failed = True
        return None

    def _record(self, inputs: list[Tensor]) -> _Recorded:
        bound = BoundModule(self._task, Cpu())
        self._task.set_mode(bound.module, True)
        samples, dtype, found = self._task.data.train, bound.row.dtype, []
        raw, targets = torch.from_numpy(samples.raw), torch.from_numpy(samples.targets)
        scale, shift = (torch.tensor(one, dtype=dtype) for one in (samples.scale, samples.shift))

        def work(row: Tensor, counters: Tensor, which: Tensor, offsets: Tensor) -> list[Tensor]:
            x, y = raw.index_select(0, which), targets.index_select(0, which)
            x = x.long() if samples.are_ids else x.to(dtype).mul_(scale).add_(shift)
            batch, loss = (x, y.to(dtype) if y.is_floating_point() else y), self._loss_with(offsets)
            found.append(bound.gradient(row, counters, batch, loss, lambda tensor: tensor))
            return _tensors(found[-1])

        work(*inputs)  # A module may set itself up at its first call.
        before = _plain_values(bound.module)
        replay = Replay(work, [one.clone() for one in inputs])
        if _plain_values(bound.module) != before:
            raise NotRecordable
        return _Recorded(replay, found[-1].spans, bound, self.resumptions)

    def _compare(self, recorded: _Recorded, inputs: list[Tensor], key: int) -> None:
        """Try other weights and samples, on which a value that was taken as constant shows."""
        task, random, (row, counters, which, offsets) = (
            self._task,
            np.random.default_rng(key),
            inputs,
        )
        row = row * torch.tensor(random.uniform(0.9, 1.1, len(row)), dtype=row.dtype)
        which = torch.tensor(random.integers(len(task.data.train), size=len(which)))
        offsets = offsets + torch.tensor(random.random(len(offsets)))
        batch = Cpu().batch(task.data.train, which.numpy(), task.settings.dtype)
        with seeded(key):
            untouched = next_draws()
        with seeded(key):
            expected = _tensors(
                recorded.module.gradient(row, counters, batch, self._loss_with(offsets))
            )
            draws_in_python = next_draws() != untouched
        stacks = [one[None] for one in (row, counters, which, offsets)]
        found: list[Tensor] = []

        def replay() -> None:
            found.extend(one[0] for one in recorded.replay(stacks, [[0]] * len(stacks), [key]))

        if (
            draws_random_numbers(replay)
            or draws_in_python
            or not all(map(torch.equal, found, expected))
        ):
            raise NotRecordable


def _tensors(gradient: Gradient) -> list[Tensor]:
    return [one for one in gradient if isinstance(one, Tensor)]


def _plain_values(module: nn.Module) -> list[Any]:
    """Return what a replay would not change: the numbers that its layers keep, and list lengths."""
    values = (value for layer in module.modules() for value in vars(layer).values())
    return [
        len(v) if isinstance(v, list) else v for v in values if isinstance(v, int | float | list)
    ]
