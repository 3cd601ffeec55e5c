import threading

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError
from scipy.stats import kstest

from devsim.core.errors import InputError
from devsim.core.streams import Streams, uniform
from devsim.core.threads import Threads
from devsim.core.time import LONGEST, Duration
from devsim.engine.conditions import Links
from devsim.learning.clocks import Clock
from devsim.protocols.protocol import Protocol
from devsim.simulation import decorators


@pytest.mark.parametrize(
    ("written", "seconds"),
    [
        ("30min", 1800),
        ("1h30min", 5400),
        (" 2 Days ", 172_800),
        (0.1, 0.1),
        ("1e-3", 0.001),
        ("1.5h", 5400),
        (90, 90),
    ],
)
def test_durations(written, seconds):
    assert Duration.parse(written) == round(seconds * 10**9)


@pytest.mark.parametrize(
    "written", ["", "h", -1, "1h30", "1,5h", "3 fortnights", "101y", True, np.nan, None]
)
def test_unclear_durations_are_refused(written):
    with pytest.raises(InputError):
        Duration.parse(written)


@given(st.integers(0, LONGEST))
def test_a_duration_is_read_back_exactly(length):
    assert Duration.parse(str(Duration(length))) == length


@pytest.mark.parametrize(
    ("written", "bits"), [("1Mbit/s", 1e6), ("2 MB/s", 16e6), ("250kbps", 25e4), ("1Mb/s", 1e6)]
)
def test_bandwidth_tells_bits_from_bytes(written, bits):
    links = Links(bandwidth=written)
    assert links.bandwidth == Links.model_validate(links.model_dump(mode="json")).bandwidth == bits


def test_a_bandwidth_needs_a_unit():
    with pytest.raises(ValidationError, match="with a unit"):
        Links(bandwidth=1000)


def test_streams_are_uniform_and_unrelated():
    keys = [
        Streams(1).key("a"),
        Streams(1).key("b"),
        Streams(1, 1).key("a"),
        Streams(1).key("a", 0),
    ]
    draws = np.array([[uniform(key, k) for k in range(3000)] for key in keys])
    assert kstest(draws.ravel(), "uniform").pvalue > 0.01
    assert np.abs(np.corrcoef(draws) - np.eye(4)).max() < 0.07


def test_clocks_have_their_distributions():
    poisson, regular = Clock.parse("poisson"), Clock.parse({"kind": "regular", "speed_spread": 0.5})
    assert kstest(poisson.waits(7, 0, 3000), "expon").pvalue > 0.01
    assert kstest([regular.waits(key, 0, 1)[0] for key in range(3000)], "uniform").pvalue > 0.01
    speeds = regular.mean_interval / regular.intervals(20_000, Streams(0))
    assert (speeds.mean(), np.log(speeds).std()) == pytest.approx((1, 0.5), rel=0.02)


def test_threads_run_together_and_pass_on_errors():
    barrier = threading.Barrier(3, timeout=60)
    Threads(3).run(lambda _: barrier.wait(), range(3))
    with pytest.raises(ZeroDivisionError):
        Threads(3).run(lambda k: 1 / k, [3, 2, 1, 0])


def test_a_built_in_kind_cannot_be_replaced():
    with pytest.raises(InputError, match="built in"):
        decorators.protocol("average")(lambda own, peer: own)
    assert Protocol.parse("Average").weight == 0.5
