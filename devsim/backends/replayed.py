"""The accelerator for any module: its gradient, replayed from a recording.

A replay is used only if it gives the same bits as autograd, so when it takes over cannot show.
"""

import warnings
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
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
from devsim.learning.task import Task

STEPS_BEFORE_RECORDING = 100
"""Of one size of minibatch. A recording takes about as long as that many."""

TRIALS = 2


class _Recorded(NamedTuple):
    replay: Replay
    spans: list[slice]


class ReplayedGradients:
    """Each recording has a module of its own, which one thread uses at a time."""

    def __init__(self, task: Task, loss_with: Callable[[Any], StepLoss]) -> None:
        self._task, self._loss_with = task, loss_with
        self._asked: Counter[int] = Counter()
        self._idle: dict[int, list[_Recorded]] = {}
        self.has_failed = self.has_succeeded = False

    def gradient(
        self, row: Tensor, counters: Tensor, which: Array, offsets: Floats, step: tuple[int, int]
    ) -> Gradient | None:
        """Return None if autograd has to do it. `step` is the device and the minibatch's number."""
        size = len(which)
        self._asked[size] += 1
        if self.has_failed or self._asked[size] <= STEPS_BEFORE_RECORDING:
            return None
        inputs = [row, counters, torch.from_numpy(which), torch.from_numpy(offsets)]
        try:
            recorded = (idle := self._idle.setdefault(size, [])).pop()
        except IndexError:
            if (made := self._recorded(inputs)) is None:
                return None
            recorded = made
        key = self._task.streams.key("forward", *step) if recorded.replay.draws else 0
        values, *changes = recorded.replay(inputs, key)
        idle.append(recorded)
        return Gradient(values, recorded.spans, *changes)

    def _recorded(self, inputs: list[Tensor]) -> _Recorded | None:
        # Whatever fails here, autograd goes on, and tells the user if it is a mistake.
        with (
            suppress(Exception),
            torch.enable_grad(),
            seeded(0),
            warnings.catch_warnings(action="ignore"),
        ):
            bound = BoundModule(self._task, Cpu())
            self._task.set_mode(bound.module, True)
            recorded = self._record(bound, inputs)
            for trial in range(1, TRIALS + 1):
                self._compare(bound, recorded, inputs, trial)
            self.has_succeeded = True
            return recorded
        self.has_failed = True
        return None

    def _record(self, bound: BoundModule, inputs: list[Tensor]) -> _Recorded:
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
        return _Recorded(replay, found[-1].spans)

    def _compare(
        self, bound: BoundModule, recorded: _Recorded, inputs: list[Tensor], key: int
    ) -> None:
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
            expected = _tensors(bound.gradient(row, counters, batch, self._loss_with(offsets)))
            draws_in_python = next_draws() != untouched
        found: list[Tensor] = []
        replay = recorded.replay
        draws = draws_random_numbers(
            lambda: found.extend(replay([row, counters, which, offsets], key))
        )
        if draws or draws_in_python or not all(map(torch.equal, found, expected)):
            raise NotRecordable


def _tensors(gradient: Gradient) -> list[Tensor]:
    return [one for one in gradient if isinstance(one, Tensor)]


def _plain_values(module: nn.Module) -> list[Any]:
    """Return what a replay would not change: the numbers that its layers keep, and list lengths."""
    values = (value for layer in module.modules() for value in vars(layer).values())
    return [
        len(v) if isinstance(v, list) else v for v in values if isinstance(v, int | float | list)
    ]
