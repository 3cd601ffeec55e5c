"""Any `nn.Module`, run on a stack of rows at once.

`vmap` turns its linear layers into batched products and its convolutions into grouped ones.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.func import functional_call, vmap

from devsim.backends.gpu.processor import Gpu, GpuSamples
from devsim.backends.modules import Gradient
from devsim.backends.step import optimise
from devsim.core.errors import InputError
from devsim.learning.layout import Slot, spans
from devsim.learning.losses import with_offsets
from devsim.learning.minibatches import NO_SAMPLE
from devsim.learning.objectives import IGNORED, main_output
from devsim.learning.task import Task

Tensors = dict[str, Tensor]


class TensorRows(NamedTuple):
    """As `Rows`."""

    weights: Tensor
    moments: Tensor
    optimizer_steps: Tensor
    counters: Tensor


class Stack:
    """The arithmetic of one kind of model. Building one tries out what the module allows."""

    def __init__(self, task: Task, gpu: Gpu) -> None:
        self.task, self.gpu = task, gpu
        self._dtype = getattr(torch, task.settings.dtype)
        self._samples = gpu.table(task.data.train)
        self._module = task.working_module()
        self._row = task.layout.row_of(self._module)
        self._counters = task.layout.counters_of(self._module)
        self._module.to(gpu.place)
        self._optimizer, *others = task.rules.values
        parts = task.settings.loss, self._optimizer
        self._is_built_in = all(part.is_built_in() for part in parts) and not others
        buffers = self._module.named_buffers()
        self._buffer_types = {name: b.dtype for name, b in buffers if name not in task.frozen}
        if error := self._trouble_with(1):
            raise InputError(
                f"The model '{task.settings.model.kind}' fails on the GPU: {error} Keep its "
                "tensors as parameters or buffers and avoid NumPy in it, or use the CPU."
            )
        self.can_stack = not task.is_random and not self._trouble_with(2)
        """False if it draws random numbers or branches on values: it then takes a row at a time."""
        self.can_train = self.can_stack and self._is_built_in
        """A user's loss or optimiser sees one device at a time, as do groups' own optimisers."""
        self.can_pad = self.can_stack and self._ignores_padding()
        """False if the samples of a minibatch affect each other, as under BatchNorm."""

    def new_rows(self, count: int) -> TensorRows:
        """Return rows of a newly built model."""
        moments = (self.task.moment_count, self.task.layout.parameter_count)
        one = self._row, np.zeros(moments, self._row.dtype), np.array(0), self._counters
        return TensorRows(*(self.gpu.put(np.stack([array] * count)) for array in one))

    def no_offsets(self, count: int) -> Tensor:
        width = self.task.objective.outputs * bool(self.task.settings.loss.class_prior)
        return torch.zeros((count, width), dtype=self._dtype, device=self.gpu.place)

    def step(self, rows: TensorRows, batches: Tensor, rates: Tensor, offsets: Tensor) -> Tensor:
        """Train each row in place on its own samples. Return which rows stayed finite."""
        settings, trained = self.task.settings, self.task.layout.trained
        with self.gpu.arithmetic(settings.tf32), torch.enable_grad():
            parameters = self._parameters(rows.weights)
            leaves = [parameters[slot.name].requires_grad_() for slot in trained]
            outputs = self._train_forward(parameters, rows, batches)
            if offsets.numel():
                outputs = with_offsets(
                    outputs, offsets.view(len(offsets), *[1] * (outputs.ndim - 2), -1)
                )
            outputs = outputs.flatten(0, 1)
            targets = self._samples.targets[batches.flatten()]
            is_class = not targets.is_floating_point()
            targets = targets if is_class else targets.to(self._dtype)
            losses = settings.loss.compute(self.task.objective.shaped(outputs), targets)
            counts = targets != IGNORED if is_class else torch.ones_like(targets)
            counts = (counts.view(*batches.shape, -1) * (batches != NO_SAMPLE)[..., None]).flatten(
                1
            )
            loss = ((losses.reshape_as(counts) * counts).sum(1) / counts.sum(1).clamp(min=1)).sum()
            slopes = torch.autograd.grad(loss, leaves, allow_unused=True)
        values = torch.empty_like(rows.weights)
        used = [pair for pair in zip(trained, slopes, strict=True) if pair[1] is not None]
        for slot, slope in used:
            slot.views(values).copy_(slope.to_dense())
        gradient = Gradient(values, spans(slot for slot, _ in used))
        numbers = rows.optimizer_steps.add_(1).double()[:, None]
        optimise(self._optimizer, rows.weights, rows.moments, gradient, rates, numbers)
        return are_finite(rows.weights)

    def outputs(
        self, weights: Tensor, counters: Tensor, samples: GpuSamples, which: slice
    ) -> Tensor:
        """Return what each row makes of the same samples."""
        with self.gpu.arithmetic(self.task.settings.tf32), torch.no_grad():
            self.task.set_mode(self._module, training=False)
            inputs = samples.inputs(which, self._dtype)
            tensors = self._parameters(weights) | self._buffers(weights, counters)
            return self._forward(tensors, inputs, shared=True)[0]

    def _parameters(self, weights: Tensor) -> Tensors:
        views = _views(self.task.layout.parameters, weights)
        # Channels-last suits a CPU, but cuDNN's full-precision kernels want channels first.
        return {name: v.contiguous() if v.ndim > 3 else v.detach() for name, v in views.items()}

    def _buffer_views(self, weights: Tensor, counters: Tensor) -> Tensors:
        layout = self.task.layout
        return _views(layout.buffers, weights) | _views(layout.counters, counters)

    def _buffers(self, weights: Tensor, counters: Tensor) -> Tensors:
        """Return packed copies, since under `vmap` BatchNorm's updates to others are lost."""
        return {
            name: view.to(self._buffer_types[name]).clone(memory_format=torch.contiguous_format)
            for name, view in self._buffer_views(weights, counters).items()
        }

    def _train_forward(self, parameters: Tensors, rows: TensorRows, batches: Tensor) -> Tensor:
        self.task.set_mode(self._module, training=True)
        tensors = parameters | self._buffers(rows.weights, rows.counters)
        inputs = self._samples.inputs(batches, self._dtype)
        logits, buffers = self._forward(tensors, inputs, shared=False)
        # Through `data`, or autograd would take this for a change to the parameters beside them.
        for name, view in self._buffer_views(rows.weights.data, rows.counters).items():
            view.copy_(buffers[name].detach())
        return logits

    def _forward(self, tensors: Tensors, inputs: Tensor, shared: bool) -> tuple[Tensor, Tensors]:
        """Return each row's logits, and its buffers as the module left them."""

        def one(own: Tensors, batch: Tensor) -> tuple[Tensor, Tensors]:
            logits = main_output(functional_call(self._module, own, (batch,)))
            return logits, {name: own[name] for name in self._buffer_types}

        if len(next(iter(tensors.values()))) > 1:
            return vmap(one, (0, None if shared else 0))(tensors, inputs)
        only = {name: tensor.squeeze(0) for name, tensor in tensors.items()}
        logits, buffers = one(only, inputs if shared else inputs[0])
        return logits[None], {name: buffer[None] for name, buffer in buffers.items()}

    def _trouble_with(self, count: int) -> Exception | None:
        rows = self.new_rows(count)
        try:
            with self.gpu.seeded(0):
                batches = self.gpu.put(np.tile([0, len(self._samples.raw) - 1], (count, 1)))
                if self._is_built_in:
                    self.step(
                        rows, batches, self.gpu.put(np.zeros((count, 1))), self.no_offsets(count)
                    )
                self.outputs(rows.weights, rows.counters, self._samples, slice(2))
        except Exception as error:
            return error
        return None

    def _ignores_padding(self) -> bool:
        count, outcomes = self.task.layout.parameter_count, []
        # Noise, so that a layer that starts at zero hides nothing.
        noise = self.gpu.put(np.random.default_rng(0).normal(0, 0.01, count))
        for batch in [0, 0], [0, 0, NO_SAMPLE]:
            rows, batches = self.new_rows(1), self.gpu.put(np.array([batch]))
            rows.weights[:, :count] += noise
            with self.gpu.arithmetic(tf32=False), torch.no_grad():
                logits = self._train_forward(self._parameters(rows.weights), rows, batches)
            outcomes.append((logits[:, :2], rows.weights))
        (logits, weights), (padded_logits, padded_weights) = outcomes
        gap = (logits - padded_logits).norm()
        return bool(gap <= 1e-5 * logits.norm()) and torch.equal(weights, padded_weights)


def are_finite(rows: Tensor) -> Tensor:
    """One pass over the rows, where `isfinite` makes several. A NaN carries through the maximum."""
    finite: Tensor = torch.linalg.vector_norm(rows, np.inf, dim=-1).isfinite()
    return finite


def _views(slots: Iterable[Slot], rows: Tensor) -> Tensors:
    return {slot.name: slot.views(rows) for slot in slots}
