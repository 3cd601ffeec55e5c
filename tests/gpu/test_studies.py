"""Studies on the GPU: runs side by side, and refusals before any work."""

import os
import threading

import pandas as pd
import pytest
import torch
from torch import nn
from typer.testing import CliRunner

import devsim
from devsim.backends.gpu import processor
from devsim.backends.gpu.batcher import RunBatcher
from devsim.backends.gpu.buffer import StepBuffer
from devsim.cli import app
from devsim.core.code import Code
from devsim.core.errors import InputError
from devsim.simulation import Simulation
from devsim.study import cluster, machine
from devsim.study import gpu as study_gpu
from devsim.study.task import RunTask
from tests.small import small


class Peek(devsim.Probe):
    kind: str = "peek"

    def read(self, population):
        yield devsim.Reading("peek", population.models.weights.std())


@devsim.probe("first_weight")
def first_weight(device):
    return next(device.model.parameters()).flatten()[0].item()


@pytest.fixture(autouse=True)
def _roomy_host(monkeypatch):
    monkeypatch.setattr(machine, "free_memory", lambda: 2**40)


@pytest.fixture
def orders(monkeypatch):
    """The number of runs that each use of a buffer served."""
    counts, train = [], StepBuffer.train
    monkeypatch.setattr(StepBuffer, "train", lambda b, o: counts.append(len(o)) or train(b, o))
    return counts


def run(scenario, device, **options):
    return devsim.run(scenario, device=device, jobs=1, progress=False, **options)


def test_runs_share_steps_and_each_is_as_it_would_be_alone(gpu, orders):
    changes = {"duration": 5, "replicates": 3, "compare": {"protocol": ["average", "decdiff"]}}
    scenario, threads = small(changes | {"probes.first_weight": {}}), torch.get_num_threads()
    results, expected = run(scenario, "cuda"), run(scenario, "cpu")
    assert max(orders) == 6
    pd.testing.assert_frame_equal(results.devices, expected.devices, rtol=1e-8, atol=1e-11)
    assert torch.get_num_threads() == threads


def test_a_run_that_diverges_drops_out_and_the_next_takes_its_place(gpu, orders, monkeypatch):
    monkeypatch.setattr(study_gpu, "MOST_SIDE_BY_SIDE", 3)
    rates = {"compare": {"learning.optimizer.lr": [1e200, 0.05]}}
    scenario = small(rates | {"replicates": 3, "duration": 6})
    results, expected = run(scenario, "cuda"), run(scenario, "cpu")
    assert list(results.runs.status) == ["diverged"] * 3 + ["finished"] * 3
    assert list(results.runs.message) == list(expected.runs.message)
    assert 1 < max(orders) <= 3
    pd.testing.assert_frame_equal(results.metrics, expected.metrics, rtol=1e-8, atol=1e-11)


def test_the_command_checkpoints_and_records_the_gpu(gpu, tmp_path):
    sets = ["--set", "duration=1h", "--set", "replicates=2", "--checkpoint-every", "1ms"]
    arguments = ["run", "quickstart", "--device", "cuda", "--out", str(tmp_path), *sets]
    result = CliRunner().invoke(app, [*arguments, "--set", "compare={}", "--set", "report={}"])
    assert result.exit_code == 0, result.output
    assert gpu.name in (tmp_path / "manifest.json").read_text()


def test_a_study_that_is_stopped_leaves_no_thread_behind(stand_in):
    def interrupt(run, fraction):
        raise KeyboardInterrupt

    endless = small({"contacts.seconds": 10**6, "contacts.count": 10**4, "probes": {}})
    tasks = {str(k): RunTask(endless, k, {}, 1.0, None, 0, Code(), True, "cuda") for k in range(3)}
    before = set(threading.enumerate())
    with pytest.raises(KeyboardInterrupt):
        next(study_gpu.side_by_side_runs(tasks, 2, 1, interrupt))
    assert set(threading.enumerate()) <= before


def test_a_service_that_fails_does_so_only_for_its_own_orders():
    def broken(orders):
        raise MemoryError

    def doubled(orders):
        return [2 * order for order in orders]

    batcher, plans, got = RunBatcher(), [(broken, 1), (doubled, 2), (broken, 3), (doubled, 4)], {}

    def work():
        service, order = plans.pop()
        try:
            got[order] = batcher.order(service, order)
        except MemoryError:
            got[order] = batcher.order(doubled, -order)
        finished.release()

    finished = threading.Semaphore(0)
    with batcher.members(work, 4):
        assert all(finished.acquire(timeout=60) for _ in range(4))
    assert got == {1: -2, 2: 4, 3: -6, 4: 8}


def test_members_that_are_no_longer_wanted_end_at_their_next_order():
    batcher, begun, served = RunBatcher(), threading.Event(), []

    def work():
        for k in range(10**7):
            served.append(batcher.order(list, k))
            begun.set()

    with batcher.members(work, 2):
        begun.wait()
    assert 0 < len(served) < 10**7


def test_without_a_gpu_nothing_starts(monkeypatch, tmp_path):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(processor, "find", processor.find.__wrapped__)
    with pytest.raises(InputError, match="'cuda' was asked for, but"):
        run(small(), "cuda", out=tmp_path / "out")
    with pytest.raises(InputError, match="'cuda' was asked for, but"):
        Simulation(small(), device=torch.device("cuda"))
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("device", "remedy"), [("gpu", "'cuda' for an NVIDIA GPU"), ("cuda:1", "VISIBLE_DEVICES")]
)
def test_other_devices_are_refused(device, remedy):
    with pytest.raises(InputError, match=remedy):
        Simulation(small(), device=device)


@pytest.mark.parametrize(
    "changes",
    [
        {"probes.peek": {}},
        {"interventions": [{"at": 3, "set": {"probes.peek": {}}}]},
    ],
    ids=str,
)
def test_classes_written_for_numpy_are_refused_at_once(stand_in, tmp_path, changes):
    with pytest.raises(InputError, match="written for the CPU"):
        Simulation(small(changes), device="cuda")
    with pytest.raises(InputError, match="written for the CPU"):
        run(small(changes), "cuda", out=tmp_path / "out")
    assert not list(tmp_path.iterdir())


def test_the_memory_of_the_gpu_limits_runs(stand_in, orders, monkeypatch, tmp_path):
    scenario = small({"replicates": 4, "duration": 3})
    size = devsim.simulation.estimate(scenario).gpu_memory
    monkeypatch.setattr(stand_in, "room", lambda *_: 2.5 * size)
    run(scenario, "cuda")
    assert max(orders) == 2
    monkeypatch.setattr(stand_in, "room", lambda *_: size / 2)
    with pytest.raises(InputError, match="on the GPU, which has room for"):
        run(scenario, "cuda", out=tmp_path / "out")
    with pytest.raises(InputError, match="on the GPU, which has room for"):
        Simulation(scenario, device="cuda")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("tf32", [False, True])
def test_precision_is_reduced_only_if_asked_and_is_then_restored(gpu, tf32):
    seen = set()

    def precisions():
        return torch.backends.cuda.matmul.fp32_precision, torch.backends.cudnn.conv.fp32_precision

    simulation = Simulation(small({"learning.tf32": tf32, "duration": 2}), device="cuda")
    before = precisions()
    with nn.modules.module.register_module_forward_hook(lambda *_: seen.update(precisions())):
        simulation.run()
    assert seen == {"tf32" if tf32 else "ieee"}
    assert precisions() == before


def test_workers_on_one_host_take_different_gpus(monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr(torch.cuda, "is_initialized", lambda: False)
    taken = []
    with cluster._held:
        for _ in range(3):
            monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "5,7")
            cluster.take_own_gpu.__wrapped__()
            taken.append(os.environ["CUDA_VISIBLE_DEVICES"])
    assert taken == ["5", "7", "5"]


def test_a_card_that_is_too_old_is_named_before_the_run(monkeypatch):
    def fail(*_, **__):
        raise RuntimeError("CUDA error: no kernel image is available")

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "get_arch_list", lambda: ["sm_75", "sm_90a", "compute_90"])
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda: (6, 1))
    monkeypatch.setattr(torch, "ones", fail)
    with pytest.raises(InputError, match="card is sm_61, and this torch needs sm_75"):
        processor.find.__wrapped__()
