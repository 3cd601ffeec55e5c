import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from devsim.core.streams import Streams
from devsim.core.threads import Threads
from devsim.diffusion import Diffusion
from devsim.diffusion.ipr import EXACT_UP_TO, crossing, initial_state, read_ipr
from devsim.diffusion.merging import mix
from tests.diffusion.networks import random_trace, small_contacts, trace


@pytest.mark.parametrize("pulls", [(0.5, 0.5), (0.5, 0.0)], ids=["both ways", "one way"])
@pytest.mark.parametrize("count", [60, 600])
def test_the_sketch_is_unbiased_and_its_stated_error_covers(pulls, count):
    size, draws = 60, 400
    contacts = random_trace(size, count).contacts

    def mixed(rows):
        mix(rows, contacts, *pulls, Threads())
        return rows

    truth = (mixed(np.eye(size)) ** 2).sum(axis=1) - 1 / size
    exact = read_ipr(mixed(initial_state(size, None, Streams(0))))
    np.testing.assert_allclose(exact.devices, truth)
    assert exact.error == 0

    sketches = [read_ipr(mixed(initial_state(size, 64, Streams(k)))) for k in range(draws)]
    excess, error, devices = map(np.array, zip(*sketches, strict=True))
    assert abs(excess.mean() - truth.mean()) < 4 * excess.std() / draws**0.5
    np.testing.assert_allclose(devices.mean(axis=0), truth, rtol=0.04)
    assert 0.9 < np.mean(abs(excess - truth.mean()) < 1.96 * error) < 0.98


@pytest.mark.parametrize(("columns", "floor"), [(None, 1e-31), (64, 1e-14)])
def test_the_excess_suffers_no_cancellation(columns, floor):
    excess = Diffusion(random_trace(20, 4000), columns=columns).ipr([None]).ipr_excess
    assert 0 <= excess.item() < floor


def test_large_networks_are_sketched_by_default():
    sketched = Diffusion(random_trace(EXACT_UP_TO + 1, 3000)).ipr([None])
    exact = Diffusion(random_trace(EXACT_UP_TO, 3000)).ipr([None])
    assert sketched.ipr_error.item() > 0 == exact.ipr_error.item()


def test_the_complete_graph_follows_its_closed_form():
    size, times = 30, np.array([0.05, 0.15, 0.3])
    contacts = {
        "kind": "synthetic",
        "graph": {"kind": "complete", "nodes": size},
        "timing": "poisson",
    }
    runs = [Diffusion(contacts, duration=0.3, seed=k).ipr(times).ipr_excess for k in range(200)]
    expected = (1 - 1 / size) * np.exp(-size * times / 2)
    error = np.std(runs, axis=0) / len(runs) ** 0.5
    assert (abs(np.mean(runs, axis=0) - expected) < 4 * error).all()
    assert (error < 0.08 * expected).all()


def test_the_high_school_has_its_known_values(real_data):
    path = real_data / "sociopatterns/highschool_2012.csv.gz"
    diffusion = Diffusion({"kind": "trace", "path": path, "core": True})
    day, two_days, end = diffusion.ipr(["24h", "48h", None]).ipr_excess
    # Three times the spread over tie orders.
    assert day == pytest.approx(0.1461, rel=0.006)
    assert two_days == pytest.approx(0.0351, rel=0.015)
    assert end == pytest.approx(0.00260, rel=0.08)


@given(small_contacts(4, most=20, last=9), st.sampled_from([0.8, 0.41, 0.11, 0.013, 1e-3]))
def test_time_to_mix_is_the_first_instant_at_the_level(contacts, level):
    contacts = [(time + 1, i, j) for time, i, j in contacts]
    diffusion = Diffusion(trace(4, contacts, end=10))
    curve = diffusion.ipr(range(11)).ipr_excess
    assert diffusion.time_to_mix(level) == min(curve.index[curve <= level], default=None)


def test_a_crossing_is_interpolated_and_never_extrapolated():
    times = np.array([0.0, 2, 4])
    assert crossing(times, np.exp(-times), np.exp(-3.3)) == pytest.approx(3.3)
    assert crossing(times, np.exp(-times), 2) == 0
    assert crossing(times, np.array([1, 0.5, 0]), 0.1) == 4
    assert crossing(times, np.exp(-times), np.exp(-4.1)) is None
