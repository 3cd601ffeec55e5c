"""The one definition of a training step, for a CPU or a GPU.

A step is a minibatch, an objective, changes to the gradient, and an optimiser. The dense kernels
and the GPU's stacks of models are accelerators for it.
"""

from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from time import thread_time
from typing import Any

import numpy as np
import torch
from torch import Tensor

from devsim.backends.account import Account
from devsim.backends.cpu import Cpu
from devsim.backends.dense import DenseExecutor, has_kernels
from devsim.backends.descent import Rule, descend, descend_each
from devsim.backends.executor import Executor, Predictor, Rows, is_finite
from devsim.backends.modules import BoundModules, Gradient, StepLoss, quick
from devsim.backends.per_sample import clipped_sum, works_at_once
from devsim.backends.replayed import ReplayedGradients
from devsim.core.arrays import Array, Floats, on_host
from devsim.learning.data import Samples
from devsim.learning.layout import spans
from devsim.learning.losses import with_offsets
from devsim.learning.minibatches import NO_SAMPLE, Sampler, Steps, minibatch, minibatches
from devsim.learning.objectives import main_output
from devsim.learning.optimizers import Number, Optimizer
from devsim.learning.task import Task

EVALUATION_BATCH = 100
"""Small enough that a convolution's outputs stay in cache."""

MOST_VALUES = 2**19
"""Of the gradients that are found before any is applied, so that they stay in cache."""

SHORTEST_SHARED_STEP = 5e-4
"""Seconds. A shorter step of autograd is mostly Python, for which threads only wait in turn."""


def clipped(optimizer: Optimizer, gradient: Gradient) -> Tensor:
    """Clip as `torch.nn.utils.clip_grad_norm_` does. Leading dimensions are devices."""
    if not optimizer.clip:
        return gradient.values
    used = torch.cat([gradient.values[..., span] for span in gradient.spans], -1)
    norm = used.norm(dim=-1, keepdim=True)
    return gradient.values.mul((optimizer.clip / (norm + 1e-6)).clamp(max=1))


def optimise(
    optimizer: Optimizer,
    weights: Tensor,
    moments: Tensor,
    gradient: Gradient,
    lr: Number,
    step: Number,
) -> None:
    """Take the optimiser's step on one row, or on a stack of them."""
    values = clipped(optimizer, gradient)
    for span in gradient.spans:
        own = weights[..., span]
        decayed = optimizer.decayed(own, values[..., span], lr)
        optimizer.update(own, decayed, moments[..., span].unbind(-2), lr, step)


class GeneralExecutor(Executor):
    """Steps of any model, loss and optimiser, a device at a time in each thread."""

    def __init__(self, task: Task, rows: Rows, hardware: Cpu, account: Account | None) -> None:
        self._task, self._rows, self._hardware, self._account = task, rows, hardware, account
        self._tensors = [torch.as_tensor(array) for array in rows]
        self._modules = BoundModules(task, hardware)
        self._is_numpy = isinstance(rows.weights, np.ndarray)
        self._dense = DenseExecutor(task, rows) if self._is_numpy and task.layout.widths else None
        self._has_dense_gradient = has_kernels(task)
        self._optimizers = task.rules.map(
            lambda one: (one, Rule.of(one) if self._is_numpy else None)
        )
        self.trained = spans(task.layout.trained)
        self._steps_are_long = True
        is_replayable = self._is_numpy and not task.privacy
        self._replays = ReplayedGradients(task, self.loss_with) if is_replayable else None
        self._works_at_once = False
        if task.privacy and not (self._dense and self._has_dense_gradient):
            with self._modules.one(training=True) as module, hardware.seeded(0):
                module.load(rows.weights[0], rows.counters[0])
                trial = self.batch(np.array([0, -1]))
                self._works_at_once = works_at_once(module, trial, self.loss_with(np.empty(0)))

    @property
    def gains_from_threads(self) -> bool:
        return self._steps_are_long or bool(self._replays and self._replays.has_succeeded)

    def resume(self) -> None:
        if self._replays:
            self._replays.resumptions += 1

    def gradient(
        self,
        device: int,
        number: int,
        time: int,
        sampler: Sampler,
        objective: StepLoss | None = None,
        weights: Tensor | None = None,
        batch: tuple[Tensor, Tensor] | None = None,
    ) -> Gradient:
        """Return the gradient on a device's minibatch `number`, without changing the device.

        An `objective`, `weights` or a `batch` take the place of the device's own.
        """
        number = self._account.next_draw(device) if self._account else number
        which = minibatch(sampler, device, number, time)
        row = self._rows.weights[device] if weights is None else quick(weights)
        offsets = np.empty(0) if objective else self._task.offsets(sampler.holdings, device, time)
        if self._dense and self._has_dense_gradient and not (objective or batch):
            values = torch.empty(self._task.layout.size, dtype=self._tensors[0].dtype)
            self._dense.gradient(row, which, offsets, values.numpy())
            gradient = Gradient(values, self.trained)
        else:
            found = None
            if self._replays and not (objective or batch):
                own = self._tensors[0][device] if weights is None else weights
                step = Steps(*np.array([[time], [device], [number]]))
                found = self._replays.gradient(own, self._tensors[3], step, which, offsets)
            gradient = found or self._by_autograd(
                device,
                number,
                row,
                batch or self.batch(which),
                objective or self.loss_with(offsets),
            )
        if self._account:
            self._account.gradients[device] += 1
            self._add_noise(gradient.values, device, number, sampler)
        return gradient

    def _by_autograd(
        self, device: int, number: int, row: Any, batch: tuple[Tensor, Tensor], objective: StepLoss
    ) -> Gradient:
        task, counters = self._task, self._rows.counters[device]
        at_once, began = self._works_at_once, thread_time()
        with self._modules.one(training=True) as module, self.seeded("forward", device, number):
            if task.privacy:
                module.load(row, counters)
                total = clipped_sum(
                    module, task.layout, batch, objective, task.privacy.clip, at_once
                )
                gradient = Gradient(total, self.trained)
            else:
                gradient = module.gradient(row, counters, batch, objective)
        self._steps_are_long &= thread_time() - began > SHORTEST_SHARED_STEP
        return gradient

    def _add_noise(self, total: Tensor, device: int, number: int, sampler: Sampler) -> None:
        """Turn a sum of clipped gradients into DP-SGD's, which has the expected size as divisor."""
        task = self._task
        assert task.privacy
        generator = torch.Generator(self._hardware.place)
        # The CPU's generator reads 32 bits of a seed, in which hashed keys would soon collide.
        generator.manual_seed(
            (task.streams.key("privacy") + number * task.devices + device) % 2**32
        )
        deviation = task.privacy.noise * task.privacy.clip
        for slot in task.layout.trained:
            slot.view(total).add_(
                total.new_empty(slot.shape).normal_(0, deviation, generator=generator)
            )
        total /= min(sampler.batch_size, int(sampler.holdings.size[device]))

    def batch(self, which: Array) -> tuple[Tensor, Tensor]:
        return self._hardware.batch(self._task.data.train, which, self._task.settings.dtype)

    def loss_with(self, offsets: Floats | Tensor) -> StepLoss:
        """Return `learning.loss` for a device that adds these to its logits, or none."""
        task = self._task

        def loss(outputs: Tensor, targets: Tensor, _: Tensor) -> Tensor:
            if len(offsets):
                shift = torch.as_tensor(offsets, device=self._hardware.place)
                outputs = with_offsets(main_output(outputs), shift)
            return task.objective.loss(task.settings.loss, outputs, targets)

        return loss

    def apply(self, device: int, number: int, gradient: Gradient, lr: float) -> None:
        rows, (optimizer, rule) = self._rows, self._optimizers[device]
        weights, moments, *_ = self._tensors
        rows.optimizer_steps[device] += 1
        step = rows.optimizer_steps[device]
        if rule:
            rule, values = rule._replace(lr=lr), clipped(optimizer, gradient).numpy()
            for span in gradient.spans:
                descend(
                    rule, rows.weights[device], rows.moments[device], step, span.start, values[span]
                )
        else:
            stays_on_gpu = not self._is_numpy and optimizer.is_built_in()
            taken = step.double()[None] if stays_on_gpu else int(step)
            with self.seeded("update", device, number):
                own = moments[device, : optimizer.moment_count]
                optimise(optimizer, weights[device], own, gradient, lr, taken)
        if gradient.buffer_change is not None and gradient.counter_change is not None:
            self._add_changes(device, gradient.buffer_change, gradient.counter_change)

    def train(self, steps: Steps, sampler: Sampler, rates: Floats) -> Array:
        (optimizer, rule), *others = self._optimizers.values
        if not (self._replays and rule) or others or optimizer.clip or self._has_dense_gradient:
            return self._train_each(steps, sampler, rates)
        finite, batches = np.empty(len(steps), np.bool_), minibatches(sampler, steps)
        for due in steps.of_different_devices(max(MOST_VALUES // self._task.layout.size, 1)):
            full, short = due[batches[due, -1] != NO_SAMPLE], due[batches[due, -1] == NO_SAMPLE]
            if found := self._replayed(steps[full], batches[full], sampler):
                finite[full] = self._apply_all(steps.device[full], found, rule, rates[full])
            if len(left := short if found else due):
                finite[left] = self._train_each(steps[left], sampler, rates[left])
        return finite

    def _replayed(self, steps: Steps, batches: Array, sampler: Sampler) -> Gradient | None:
        if not (self._replays and steps):
            return None
        offsets = self._task.offsets_of(steps, sampler.holdings)
        return self._replays.gradients(self._tensors[0], self._tensors[3], steps, batches, offsets)

    def _apply_all(self, devices: Array, found: Gradient, rule: Rule, rates: Floats) -> Array:
        """`apply`, for stacked gradients. Return which rows stayed finite."""
        if found.buffer_change is not None and found.counter_change is not None:
            self._add_changes(devices, found.buffer_change, found.counter_change)
        edges = np.array([(span.start, span.stop) for span in found.spans])
        return descend_each(rule, self._rows, devices, rates, found.values.numpy(), edges)

    def _add_changes(self, devices: Array | int, buffers: Tensor, counters: Tensor) -> None:
        quick(self._rows.weights)[devices, self._task.layout.parameter_count :] += quick(buffers)
        quick(self._rows.counters)[devices] += quick(counters)

    def _train_each(self, steps: Steps, sampler: Sampler, rates: Floats) -> Array:
        finite = []
        for device, number, time, lr in zip(
            *(a.tolist() for a in (steps.device, steps.number, steps.time, rates)), strict=True
        ):
            self.apply(device, number, self.gradient(device, number, time, sampler), lr)
            finite.append(is_finite(self._rows.weights[device]))
        return np.array(finite)

    def outputs(self, device: int, weights: Tensor, inputs: Tensor) -> Iterator[Any]:
        """Yield what any weights make of batches of inputs, with the device's integer buffers."""
        size = 10 * EVALUATION_BATCH if self._task.layout.widths else EVALUATION_BATCH
        with self.seeded("evaluation", device):
            yield from self._modules.outputs(weights, self._tensors[3][device], inputs.split(size))

    def plain_loss(self, device: int, weights: Tensor, which: Array, offsets: Floats) -> float:
        """Return the metric `loss` of any weights on training samples, with offsets on logits."""
        if self._dense and self._has_dense_gradient and self._task.layout.is_packed:
            outputs = self._dense.outputs(quick(weights), which)
        else:
            batches = self.outputs(device, weights, self.batch(which)[0])
            outputs = np.concatenate([on_host(main_output(one)) for one in batches])
        outputs[..., : len(offsets)] += offsets
        return self._task.objective.mean_loss(outputs, self._task.data.train.targets[which])

    def predictor(self, samples: Samples) -> Predictor:
        if self._dense:
            return self._dense.predictor(samples)
        inputs = torch.tensor(samples.inputs(self._task.layout.dtype), device=self._hardware.place)
        return lambda device: (
            on_host(main_output(outputs))
            for outputs in self.outputs(device, self._tensors[0][device], inputs)
        )

    def seeded(self, purpose: str, *indices: int) -> AbstractContextManager[None]:
        if not self._task.is_random:
            return nullcontext()
        return self._hardware.seeded(self._task.streams.key(purpose, *indices))
