"""Real processes, killed by the probe in saboteur.py at a chosen point of a chosen run."""

import json
import signal
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import pytest

import devsim
from devsim.study import task
from tests.study.scenarios import LEARNING, MIXING, assert_same, devsim_process, written

PLUGIN = Path(__file__).with_name("saboteur.py")
EAGER = {"checkpoint_every": "1ns"}


@pytest.fixture(autouse=True)
def _ctrl_c_works():
    """A shell starts background jobs with the signal ignored, and children inherit that."""
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, previous)


@pytest.fixture
def study(tmp_path, monkeypatch):
    for name in ("MOST_SLICES", "LEAST_WORK_PER_SAVE"):
        monkeypatch.setattr(task, name, getattr(task, name))  # Undo what the probe does to them.
    devsim.load_plugin(PLUGIN)
    probes = MIXING["probes"] | {"saboteur": {"every": 1, "orders": str(tmp_path)}}
    return MIXING | {"replicates": 4, "probes": probes}


def readings(folder):
    """Return the (replicate, second, process) of each reading since the last call."""
    text = (folder / "readings").read_text()
    (folder / "readings").unlink()
    return [tuple(map(int, line.split())) for line in text.splitlines()]


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


@pytest.mark.parametrize(
    ("jobs", "blow", "target", "status"),
    [
        (1, signal.SIGKILL, "self", -9),
        (2, signal.SIGKILL, "parent", -9),
        (2, signal.SIGINT, "group", 130),
    ],
)
def test_the_same_command_after_a_kill_gives_the_unbroken_results(
    study, tmp_path, jobs, blow, target, status
):
    (tmp_path / "strike").write_text(f"2 3 {int(blow)} {target}")
    out, file = tmp_path / "out", written(tmp_path / "s.yaml", study)
    options = ["--out", out, "--plugin", PLUGIN, "--jobs", jobs, "--checkpoint-every", "1ns"]
    # This returns only when every worker has gone, since each holds the pipes open.
    killed = devsim_process("run", file, *options, start_new_session=True, timeout=300)
    assert (killed.returncode, "Traceback" in killed.stderr) == (status, False), killed.stderr
    readings(tmp_path)
    resumed = devsim.run(file, out)
    again = {(replicate, second) for replicate, second, _ in readings(tmp_path)}
    assert (2, 1) not in again, "the run went on from its checkpoint"
    assert not {(0, 4), (1, 4)} <= again, "a finished run was kept"
    assert_same(resumed, devsim.run(study))
    assert not [*out.rglob(".partial*"), *out.glob("checkpoints")]


@pytest.mark.parametrize("damaged", [False, True])
def test_learning_resumes_from_a_checkpoint_or_else_restarts(study, tmp_path, damaged):
    study = LEARNING | {"replicates": 1, "probes": LEARNING["probes"] | study["probes"]}
    (tmp_path / "strike").write_text(f"0 3 {int(signal.SIGINT)} self")
    with pytest.raises(KeyboardInterrupt):
        devsim.run(study, tmp_path / "out", **EAGER)
    (checkpoint,) = (tmp_path / "out/checkpoints").iterdir()
    if damaged:
        checkpoint.write_bytes(checkpoint.read_bytes()[:-1])
    readings(tmp_path)
    resumed = devsim.run(study, tmp_path / "out")
    assert (1 in [second for _, second, _ in readings(tmp_path)]) == damaged
    assert_same(resumed, devsim.run(study))


def test_a_dead_worker_costs_no_other_run(study, tmp_path):
    for name, replicate in (("strike-a", 1), ("strike-b", 1), ("strike-c", 2)):
        (tmp_path / name).write_text(f"{replicate} 2 {int(signal.SIGKILL)} self")
    first = devsim.run(study, tmp_path / "out", jobs=2)
    assert first.runs["status"].tolist() == ["finished", "failed", "finished", "finished"]
    assert "died twice" in first.runs["message"][1]
    assert_same(devsim.run(study, tmp_path / "out"), devsim.run(study))


def test_a_dask_cluster_that_loses_a_worker_gives_the_local_results(study, tmp_path):
    distributed = pytest.importorskip("distributed")
    study |= {"replicates": 8}
    contact = tmp_path / "scheduler.json"
    local = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    with ExitStack() as stack:

        def start(*arguments):
            dask = [sys.executable, "-m", "dask", *arguments, *local, "--scheduler-file", contact]
            process = stack.enter_context(subprocess.Popen(dask, stderr=subprocess.DEVNULL))
            stack.callback(process.kill)
            return process

        start("scheduler", "--port", "0")
        one_thread = ["--no-nanny", "--nthreads", "1", "--local-directory", tmp_path]
        workers = [start("worker", *one_thread) for _ in range(2)]
        wait_until(lambda: contact.exists() and contact.read_text().endswith("}"))
        address = json.loads(contact.read_text())["address"]
        with distributed.Client(address, set_as_default=False) as client:
            client.wait_for_workers(2, timeout=120)
        (tmp_path / "strike").write_text(f"3 2 {int(signal.SIGKILL)} self")
        results = devsim.run(study, tmp_path / "out", cluster=address, **EAGER)
        assert {pid for *_, pid in readings(tmp_path)} == {worker.pid for worker in workers}
        assert {worker.poll() for worker in workers} == {None, -9}
    assert_same(results, devsim.run(study))
