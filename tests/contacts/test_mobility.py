import numpy as np
import pytest
from pydantic import ValidationError
from scipy.spatial.distance import pdist

from devsim.core.errors import InputError
from devsim.core.streams import Streams
from devsim.core.time import SECOND
from tests.contacts.generated import assert_alike, contacts, network, rows, same, timelines


def walkers(duration, streams=None, **keys):
    return network(duration, streams, kind="random_waypoint", **keys)


def places(drawn, start=0):
    return np.concatenate([some[..., :2] for _, some in drawn.positions(start * SECOND)])


def strides(path):
    return np.linalg.norm(np.diff(path, axis=0), axis=-1)


def test_contacts_are_exactly_the_pairs_in_range_at_each_ping():
    drawn = walkers("1h", nodes=40, area=[500, 200], radius=30, ping=10)
    every = list(zip(*(side.tolist() for side in np.triu_indices(40, 1)), strict=True))
    expected = [
        (ping * 10 * SECOND, every[pair])
        for ping, now in enumerate(places(drawn))
        for pair in np.flatnonzero(pdist(now) <= 30)
    ]
    assert sorted(rows(contacts(drawn))) == expected
    assert drawn.expected_contacts() == pytest.approx(len(expected), rel=0.15)
    assert drawn.links().rate.sum() * 3610 == pytest.approx(drawn.expected_contacts())


def test_devices_keep_to_the_area_the_speeds_and_the_pauses():
    path = places(walkers("3h", nodes=20, area=[300, 100], speed=2, pause=50, ping=1))
    assert (path >= 0).all() and (path <= [300, 100]).all()
    assert strides(path).max() == pytest.approx(2)
    for still in (strides(path) == 0).T:
        edges = np.flatnonzero(np.diff(still)) + 1
        assert {len(run) for run in np.split(still, edges)[1:-1] if run[0]} == {49}


def test_walks_are_stationary_from_time_zero():
    keys = {"nodes": 8000, "area": 100, "speed": [0.2, 3], "pause": [0, 60], "radius": 1, "ping": 1}
    early = places(walkers(1, **keys))
    late = places(walkers(3001, Streams(1), **keys), 3000)
    assert_alike(*(np.linalg.norm(path[0] - 50, axis=1) for path in (early, late)))
    assert_alike(strides(early)[0], strides(late)[0])
    moving = 100 * 0.5214 * np.log(3 / 0.2) / 2.8  # The mean leg times the mean of 1 / speed.
    assert (strides(early) == 0).mean() == pytest.approx(29 / (30 + moving), abs=0.02)


def test_contacts_do_not_depend_on_where_a_run_starts_or_ends():
    long, short = (walkers(end, nodes=150) for end in ("4h", "1h"))
    whole = contacts(long)
    assert len(list(long.blocks())) > 2
    assert same(contacts(short), whole.split(short.end)[0])
    for start in (1, 5000 * SECOND, 5000 * SECOND + 1):
        assert same(contacts(long, start), whole.split(start - 1)[1])


def test_null_models_apply():
    plain, moved = (timelines(contacts(walkers("1h", nodes=30, shuffle=s))) for s in ([], "link"))
    assert set(plain) != set(moved)
    assert sorted(plain.values()) == sorted(moved.values())


def test_a_ping_that_misses_encounters_is_pointed_out():
    assert not walkers(1, nodes=2).notes
    assert "can move 30 m between pings" in walkers(1, nodes=2, radius=10).notes[0]


def test_absurd_walks_are_refused():
    with pytest.raises(InputError, match=r"about 8.6e\+13 positions"):
        walkers("1d", nodes=1000, ping="1us")
    with pytest.raises(InputError, match="about 4,999,950,000 contacts"):
        walkers(1, nodes=100_000, radius=5000)
    with pytest.raises(ValidationError, match="lower speed first"):
        walkers(1, nodes=2, speed=[3, 1])
