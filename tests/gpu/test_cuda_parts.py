"""The two parts that need CUDA, as far as they can be tested without it, and then with it."""

import os
import subprocess
import sys
from contextlib import contextmanager, nullcontext
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

from devsim.backends.gpu import buffer, graphs, merging
from devsim.simulation import Simulation
from tests.gpu.test_agreement import ROUTES, both
from tests.small import small


class Tape(TorchDispatchMode):
    """Like a CUDA graph, it replays operations on the very same memory, and none of the Python."""

    replays = 0

    def __init__(self):
        super().__init__()
        self.calls, self.overwritten = [], []

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        given = tree_map_only(torch.Tensor, torch.Tensor.detach, (args, kwargs or {}))
        writes = function._schema.is_mutable and torch.Tag.inplace_view not in function.tags
        if writes:
            self.overwritten.append((args[0].data, args[0].data.clone()))
        result = function(*args, **kwargs or {})
        if not any(returned.alias_info for returned in function._schema.returns):
            self.calls.append((function, *given, [t for t in tree_leaves(result) if t is not None]))
        elif writes:
            self.calls.append((function, *given, []))
        return result

    @torch.no_grad()
    def replay(self):
        Tape.replays += 1
        for function, args, kwargs, outputs in self.calls:
            results = [t for t in tree_leaves(function(*args, **kwargs)) if t is not None]
            for output, result in zip(outputs, results, strict=False):
                output.data.copy_(result)


@pytest.fixture
def taped(monkeypatch):
    @contextmanager
    def capture(graph, stream, capture_error_mode):
        with graph:
            yield
        for tensor, old in reversed(graph.overwritten):  # A capture computes nothing.
            tensor.copy_(old)

    stubs = {
        "CUDAGraph": Tape,
        "graph": capture,
        "Stream": object,
        "stream": nullcontext,
        "synchronize": lambda: None,
        "get_sync_debug_mode": lambda: 0,
        "set_sync_debug_mode": lambda mode: None,
    }
    for name, stub in stubs.items():
        monkeypatch.setattr(torch.cuda, name, stub)
    monkeypatch.setattr(Tape, "replays", 0)


@pytest.mark.parametrize("model", ["dense", "norm"])
def test_a_recorded_step_can_be_replayed_on_other_rows(stand_in, taped, monkeypatch, model):
    monkeypatch.setattr(
        buffer, "graphed", lambda work, state, _: graphs.checked_replay(work, state)
    )
    both(ROUTES[model][0] | {"learning.optimizer": "adam", "duration": 4})
    assert Tape.replays > 3


def test_a_replay_that_differs_is_not_used(taped, caplog):
    total, calls = torch.zeros(3), iter(range(1, 9))

    def work():
        total.add_(next(calls))

    assert graphs.graphed(work, [total], SimpleNamespace(is_cuda=True)) is work
    assert "first replay differs" in caplog.text
    assert not total.any()


@pytest.fixture
def kernels():
    return pytest.importorskip("devsim.backends.gpu.kernels")


def test_the_kernels_in_tritons_interpreter(kernels):
    """In a process of its own, since Triton cannot compile once it has interpreted."""
    command = [sys.executable, "-m", "pytest", "-q", Path(__file__).with_name("interpreted.py")]
    environment = os.environ | {"TRITON_INTERPRET": "1"}
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout


@pytest.mark.parametrize("real", ["*fp32", "*fp64"])
def test_the_kernels_compile_for_an_h100(kernels, real, monkeypatch, tmp_path):
    from triton.backends.compiler import GPUTarget
    from triton.compiler import ASTSource, compile

    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    for kernel, options, types in (
        (kernels.mix_tile, {**kernels.MIX}, [real, *["i32"] * 4]),
        (kernels.approach_group, {**kernels.APPROACH}, ["*fp64", "*i64", "*i64", "i32", "i32"]),
    ):
        signature = dict(zip(kernel.arg_names, [real, "*i64", *types, "constexpr"], strict=True))
        source = ASTSource(kernel, signature, {"tile": options.pop("tile")})
        compiled = compile(source, GPUTarget("cuda", 90, 32), options).asm
        assert compiled["cubin"]
        assert "ld.global.nc" not in compiled["ptx"], "That cache would miss the kernel's stores."


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_the_kernels_are_used_on_a_gpu(real_gpu, kernels, dtype):
    assert type(merging.merger(real_gpu, dtype)) is kernels.InOneLaunch


@pytest.mark.parametrize("model", ["dense", "cnn", "norm"])
def test_steps_replay_as_graphs_on_a_gpu(real_gpu, model):
    simulation = Simulation(small(ROUTES[model][0]), device="cuda").run()
    (used,) = simulation.devices[0].population.models._buffers.values()
    assert isinstance(used._replay.__self__, torch.cuda.CUDAGraph)
