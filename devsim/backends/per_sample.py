"""The sum of clipped per-sample gradients, for any module. The dense kernels have their own."""

import warnings

import torch
from torch import Tensor
from torch.func import functional_call, grad, vmap

from devsim.backends.modules import BoundModule, StepLoss
from devsim.learning.layout import Layout
from devsim.learning.privacy import TINY

MOST_VALUES = 2**24
"""Of the gradients that are held at once."""


def clipped_sum(
    bound: BoundModule,
    layout: Layout,
    batch: tuple[Tensor, Tensor],
    objective: StepLoss,
    clip: float,
    at_once: bool,
) -> Tensor:
    """Return it laid out like a row. `bound` holds the weights."""
    total, size = torch.zeros_like(bound.row), max(MOST_VALUES // layout.size, 1)
    each = _at_once if at_once else _in_turn
    for start in range(0, len(batch[0]), size):
        slopes = each(bound, batch[0][start:][:size], batch[1][start:][:size], objective)
        lengths = torch.stack([one.reshape(len(one), -1).norm(dim=1) for one in slopes]).norm(dim=0)
        factors = (clip / (lengths + TINY)).clamp(max=1)
        for slot, one in zip(layout.trained, slopes, strict=True):
            slot.view(total).add_(torch.tensordot(factors, one, 1))
    return total


def works_at_once(bound: BoundModule, batch: tuple[Tensor, Tensor], objective: StepLoss) -> bool:
    """Whether `vmap` can run the model: it cannot follow a branch on a sample's values."""
    try:
        with warnings.catch_warnings(action="error"):  # Such as that it falls back on a loop.
            _at_once(bound, *batch, objective)
    except Exception:
        return False
    return True


def _at_once(
    bound: BoundModule, inputs: Tensor, targets: Tensor, objective: StepLoss
) -> list[Tensor]:
    def loss(parameters: dict[str, Tensor], x: Tensor, y: Tensor) -> Tensor:
        return objective(functional_call(bound.module, parameters, (x[None],)), y[None], bound.row)

    parameters = {name: one.detach() for name, one in bound.trained.items()}
    slopes = vmap(grad(loss), (None, 0, 0), randomness="different")(parameters, inputs, targets)
    return list(slopes.values())


def _in_turn(
    bound: BoundModule, inputs: Tensor, targets: Tensor, objective: StepLoss
) -> list[Tensor]:
    parameters, found = list(bound.trained.values()), []
    for x, y in zip(inputs, targets, strict=True):
        loss = objective(bound.module(x[None].clone()), y[None], bound.row)
        found.append(torch.autograd.grad(loss, parameters, materialize_grads=True))
    return [torch.stack([one.to_dense() for one in own]) for own in zip(*found, strict=True)]
