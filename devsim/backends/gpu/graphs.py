"""Replaying a step as a CUDA graph: one launch in place of dozens, and no Python."""

import gc
import logging
import warnings
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from devsim.backends.gpu.processor import Gpu

log = logging.getLogger(__name__)

Work = Callable[[], None]

TOLERANCE = 1e-3
"""How far a replay may be from the step itself, as a share of the change that the step makes."""


def graphed(work: Work, state: Sequence[Tensor], gpu: Gpu) -> Work:
    """Return a replay of `work` if one changes `state` as `work` does, and otherwise `work`.

    `work` must use the same tensors at every call. The trials leave `state` as it was.
    """
    if not gpu.is_cuda:
        return work
    try:
        return checked_replay(work, state)
    except RuntimeError as error:
        log.warning("Training goes on more slowly, without a CUDA graph: %s", error)
        return work


def checked_replay(work: Work, state: Sequence[Tensor]) -> Work:
    before = [tensor.clone() for tensor in state]

    def change_by(step: Work) -> list[Tensor]:
        try:
            step()
            return [(t - old).double().nan_to_num() for t, old in zip(state, before, strict=True)]
        finally:
            for tensor, old in zip(state, before, strict=True):
                tensor.copy_(old)

    graph, stream = torch.cuda.CUDAGraph(), torch.cuda.Stream()
    torch.cuda.synchronize()
    try:
        # A failed capture does not leave its own stream, so this outer block does it.
        with torch.cuda.stream(stream):
            expected = change_by(work)  # Also sets up the libraries, which a capture cannot.
            change_by(lambda: _without_waiting(work))
            gc.collect()  # To free an old graph during the capture would spoil it.
            with torch.cuda.graph(graph, stream=stream, capture_error_mode="thread_local"):
                work()
    finally:
        torch.cuda.synchronize()
    for got, wanted in zip(change_by(graph.replay), expected, strict=True):
        if not (got - wanted).norm() <= TOLERANCE * wanted.norm():
            raise RuntimeError("its first replay differs from the step itself.")
    return graph.replay


def _without_waiting(work: Work) -> None:
    """Raise if `work` waits for the GPU, which is safer than to let a capture fail on it."""
    before = torch.cuda.get_sync_debug_mode()
    with warnings.catch_warnings(action="ignore"):  # That this mode is a prototype.
        torch.cuda.set_sync_debug_mode("error")
        try:
            work()
        finally:
            torch.cuda.set_sync_debug_mode(before)
