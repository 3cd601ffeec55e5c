"""The two parts that need CUDA, as far as they can be tested without it, and then with it."""

from contextlib import contextmanager, nullcontext
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

from devsim.contacts.network import Block
from devsim.core.threads import Threads
from devsim.diffusion.mixing import mix
from devsim.learning.gpu import bench, graphs, merging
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


@pytest.mark.parametrize("model", ["dense", "cnn", "norm"])
def test_a_recorded_step_can_be_replayed_on_other_rows(stand_in, taped, monkeypatch, model):
    monkeypatch.setattr(bench, "graphed", lambda work, state, _: graphs.checked_replay(work, state))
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
def kernel():
    return pytest.importorskip("devsim.learning.gpu.kernel")


@pytest.fixture
def interpreted(kernel, monkeypatch):
    from triton.runtime.interpreter import InterpretedFunction

    monkeypatch.setattr(kernel, "replay", InterpretedFunction(kernel.replay.fn))


def assert_mixes_as_numba_does(launch, place, dtype):
    random = np.random.default_rng(1)
    ends = np.array([random.choice(6, 2, replace=False) for _ in range(30)])
    rows, pulls = random.normal(size=(6, 1300)).astype(dtype), random.random((30, 2)).astype(dtype)
    tensors = [torch.tensor(array, device=place) for array in (rows, ends, pulls)]
    launch(*tensors, range(7, 1290))
    mix(rows, Block(np.zeros(30), *ends.T.astype("i4")), *pulls.T, Threads(), range(7, 1290))
    np.testing.assert_allclose(tensors[0].cpu(), rows, 0, 20 * np.finfo(dtype).eps)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_the_kernel_in_tritons_interpreter(interpreted, dtype):
    launch = merging.checked_kernel.__wrapped__(torch.device("cpu"), getattr(torch, dtype))
    assert_mixes_as_numba_does(launch, "cpu", dtype)


def test_a_kernel_that_is_wrong_is_not_used(kernel, monkeypatch, caplog):
    monkeypatch.setattr(kernel, "mix", lambda *_: None)
    assert merging.checked_kernel.__wrapped__(torch.device("cpu"), torch.float32) is None
    assert "without Triton" in caplog.text


@pytest.mark.parametrize("real", ["*fp32", "*fp64"])
def test_the_kernel_compiles_for_an_h100(kernel, real, monkeypatch, tmp_path):
    import triton
    from triton.backends.compiler import GPUTarget

    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    types = [real, "*i64", real, *["i32"] * 4, "constexpr"]
    signature = dict(zip(kernel.replay.arg_names, types, strict=True))
    source = triton.compiler.ASTSource(kernel.replay, signature, {"tile": kernel.TILE})
    options = {"num_warps": kernel.WARPS, "num_stages": 1}
    compiled = triton.compile(source, GPUTarget("cuda", 90, 32), options).asm
    assert compiled["cubin"]
    assert "ld.global.nc" not in compiled["ptx"], "That cache would not see the kernel's stores."


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_the_kernel_on_a_gpu(real_gpu, kernel, dtype):
    launch = merging.checked_kernel(real_gpu.place, getattr(torch, dtype))
    assert_mixes_as_numba_does(launch, "cuda", dtype)


@pytest.mark.parametrize("model", ["dense", "cnn", "norm"])
def test_steps_replay_as_graphs_on_a_gpu(real_gpu, model):
    simulation = Simulation(small(ROUTES[model][0]), device="cuda").run()
    (used,) = simulation.devices[0].fleet.bank._benches.values()
    assert isinstance(used._replay.__self__, torch.cuda.CUDAGraph)
