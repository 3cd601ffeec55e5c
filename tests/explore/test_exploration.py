"""The page's model, without a browser."""

import io
import threading
import zipfile
from concurrent.futures import CancelledError

import numpy as np
import pandas as pd
import pytest

import devsim
from devsim.contacts.trace import Trace
from devsim.core.time import HOUR, SECOND, Duration
from devsim.diffusion import Diffusion
from devsim.explore import branches, export
from devsim.explore.access import Access
from devsim.explore.exploration import Exploration
from devsim.explore.frames import MOST_FRAMES, frame_times
from devsim.explore.ipr_curves import Curve, Shape, generated_curve
from devsim.explore.worker import Worker
from tests.explore.scenarios import small, wait_until


@pytest.fixture
def explore():
    opened = []

    def explore(changes=None):
        opened.append(exploration := Exploration(small(changes)))
        exploration.opened.result()
        return exploration

    yield explore
    for exploration in opened:
        exploration.worker.close()


def finish(exploration):
    exploration.run_to(last := len(exploration.times) - 1)
    wait_until(lambda: exploration.reached == last)
    return last


def assert_same(one, other):
    pd.testing.assert_frame_equal(one.results.metrics, other.results.metrics, check_exact=True)


@pytest.mark.parametrize("end", [1, 7, 20 * SECOND, 4 * HOUR + 1, 729_500 * SECOND, 3 * 10**18])
def test_frames_span_the_run(end):
    times = frame_times(end)
    assert (times[0], times[-1]) == (0, end)
    assert (np.diff(times) > 0).all()
    assert len(times) <= MOST_FRAMES + 1


@pytest.mark.parametrize("snapshots", [0, 8])
def test_a_rewound_fork_is_the_run_with_that_intervention(explore, monkeypatch, snapshots):
    monkeypatch.setattr(branches, "MOST_SNAPSHOTS", snapshots)
    exploration = explore()
    finish(exploration)
    actions = {"offline": {"highest_degree": 4}}
    fork = exploration.fork(exploration.branches[0], 100, actions, "fork").result()
    last = finish(exploration)
    direct = devsim.Simulation(exploration.scenario).run("100min").intervene(**actions).run()
    assert_same(fork.simulation, direct)
    assert_same(fork.parent.simulation, devsim.Simulation(exploration.scenario).run())
    assert fork.mean("accuracy", 100) == fork.parent.mean("accuracy", 100)
    assert fork.mean("accuracy", last) != fork.parent.mean("accuracy", last)
    assert [np.count_nonzero(~fork.online[frame]) for frame in (99, 101, last)] == [0, 4, 4]


def test_forks_of_forks_and_their_removal(explore):
    exploration = explore()
    original, actions = exploration.branches[0], {"cut": {"across": "block"}}
    first = exploration.fork(original, 100, actions, "same").result()
    before = exploration.fork(first, 50, actions, "same").result()
    after = exploration.fork(first, 150, {"reconnect": True}, "same").result()
    assert all(len(b.online) == b.frame + 1 for b in exploration.branches)
    assert (before.parent, after.parent) == (original, first)
    assert len({branch.name for branch in exploration.branches}) == 4
    exploration.remove(first).result()
    assert exploration.branches == (original, before)


def test_the_activity_strip_counts_the_contacts_that_happen(explore):
    exploration = explore()
    fork = exploration.fork(exploration.branches[0], 60, {"cut": {"across": "block"}}, "").result()
    last = finish(exploration)
    for branch in exploration.branches:
        counted = np.cumsum([frame.contacts for frame in branch.activity])
        assert counted.tolist() == [branch.mean("contacts", k) for k in range(last + 1)]
    assert fork.mean("contacts", last) < len(Trace.of(exploration.network).contacts)


@pytest.mark.parametrize("protocol", ["average", "decdiff"])
def test_a_followed_device_has_the_influence_of_its_branch(explore, protocol):
    exploration = explore({"protocol": protocol})
    actions = {"offline": {"ids": [0, 1]}}
    fork = exploration.fork(exploration.branches[0], 60, actions, "fork").result()
    spread = exploration.follow(fork, 3).result()
    last = finish(exploration)
    wait_until(lambda: spread.frame == last)
    direct = devsim.Simulation(
        small({"protocol": protocol, "probes": {"influence": {"source": 3}}})
    )
    table = direct.run("1h").intervene(**actions).run().results.devices
    wanted = table.query("metric == 'influence' and time == 14400")["value"]
    np.testing.assert_allclose(spread.each("influence", last), wanted, rtol=1e-12)
    if protocol == "average":
        before = Diffusion(exploration.network).spread(3, [Duration(HOUR)]).iloc[0]
        np.testing.assert_allclose(spread.each("influence", 60), before, rtol=1e-12)


def test_a_dropped_probe_shows_no_stale_reading(explore):
    exploration = explore()
    actions = {"set": {"protocol": "top_k", "probes": ["accuracy"]}}
    fork = exploration.fork(exploration.branches[0], 60, actions, "fork").result()
    last = finish(exploration)
    assert fork.mean("ipr_excess", 60) > 0
    assert fork.mean("ipr_excess", last) is None


def test_a_branch_that_diverges_leaves_the_others_running(explore):
    exploration = explore({"learning.model": "mlp"})
    actions = {"set": {"learning.optimizer.lr": 1e30}}
    fork = exploration.fork(exploration.branches[0], 10, actions, "wild").result()
    finish(exploration)
    assert "stopped being finite" in fork.failure
    assert exploration.fork(fork, 10, {"reconnect": True}, "rescue").result().frame >= 10


def test_a_scenario_past_the_limits_is_refused_at_once(explore):
    with pytest.raises(devsim.InputError, match="The page shows up to"):
        explore({"contacts.graph": {"kind": "ring", "nodes": 60_000}})


def test_the_archive_runs_where_it_is_unpacked(explore, tmp_path):
    access = Access(small())
    path = access.store("pairs.csv", b"t,i,j\n0,a,b\n600,b,c\n900,c,d\n2000,a,d\n")
    exploration = explore({"duration": None, "contacts": {"kind": "trace", "path": path}})
    exploration.fork(exploration.branches[0], 70, {"offline": ["c"]}, "=1+1").result()
    finish(exploration)
    zipfile.ZipFile(io.BytesIO(export.archive(exploration.branches, access))).extractall(tmp_path)
    access.close()
    folder = tmp_path / "exploration"
    again = devsim.Simulation(devsim.load(folder / "scenarios" / "2-1-1.yaml")).run()
    assert_same(again, exploration.branches[1].simulation)
    assert set(pd.read_csv(folder / "metrics.csv")["variant"]) == {"original", "'=1+1"}
    assert (folder / "figures" / "accuracy.pdf").exists()


def test_a_worker_can_be_held_and_abandoned():
    worker, started, rounds = Worker(), threading.Event(), []

    def endless():
        started.set()
        while True:
            worker.check_cancelled()
            rounds.append(None)

    running, waiting = worker.submit(endless), worker.submit(list)
    started.wait()
    worker.hold(True)
    held_at = len(rounds)
    assert not threading.Event().wait(0.1)
    assert len(rounds) <= held_at + 1
    worker.close()
    assert isinstance(running.exception(10), CancelledError)
    assert waiting.cancelled()


def test_each_slider_moves_the_curve_as_the_paper_found():
    plain = generated_curve(Shape())
    for faster in (Shape(dimension=4), Shape(temperature=1), Shape(rewired=True)):
        assert generated_curve(faster).faster_than(plain) > 1.5
    for slower in (Shape(gamma=2.1), Shape(alpha=0.9)):
        assert generated_curve(slower).faster_than(plain) < 0.7


def test_pace_is_the_ratio_of_decay_rates():
    time = np.linspace(0, 5, 30)
    assert Curve(time, np.exp(-3 * time)).faster_than(Curve(time, np.exp(-time))) == pytest.approx(
        3
    )
