"""Giving each device a module of its own, when a user's function hands out the same parts."""

import copy
from collections.abc import Callable
from contextlib import ExitStack
from itertools import chain
from typing import Any

from torch import Tensor, nn


def shared_parts(one: nn.Module, other: nn.Module) -> dict[int, object]:
    """Return, by `id`, the layers and tensors that two modules have in common."""
    first, second = ({id(part): part for part in _parts(module)} for module in (one, other))
    return {key: part for key, part in first.items() if key in second}


def _parts(module: nn.Module) -> list[nn.Module | Tensor]:
    return [*module.modules(), *module.parameters(), *module.buffers()]


def calls_shared(work: Callable[[], object], shared: dict[int, object]) -> bool:
    """Whether `work` runs a shared layer itself, which training its copy would not change."""
    called: list[object] = []
    with ExitStack() as hooks:
        for part in shared.values():
            if isinstance(part, nn.Module) and list(part.parameters()):
                hooks.enter_context(part.register_forward_pre_hook(lambda m, _: called.append(m)))
        work()
    return bool(called)


def without_shared(module: nn.Module, shared: dict[int, object]) -> nn.Module:
    """Return the module with copies of the shared parts, and with memory of its own.

    The rest is not copied, since a closure in a copy would still refer to the original's layers.
    """
    # A tensor computed from parameters, as under weight_norm, cannot be copied as it is.
    copies: dict[int, Any] = {
        id(value): value.detach().clone()
        for part in shared.values()
        for value in vars(part).values()
        if isinstance(value, Tensor) and not value.is_leaf
    }
    if id(module) in shared:
        return copy.deepcopy(module, copies)
    for layer in module.modules():  # It goes on into the children as they are after this.
        registries: list[dict[str, Any]] = [layer._modules, layer._parameters, layer._buffers]
        for held in registries:
            held.update({k: copy.deepcopy(p, copies) for k, p in held.items() if id(p) in shared})
    for tensor in chain(module.parameters(), module.buffers()):
        if not nn.parameter.is_lazy(tensor):
            tensor.data = tensor.data.clone()  # nn.Parameter(x) shares its memory with x.
    return module
