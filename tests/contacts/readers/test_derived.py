"""Intervals, positions and Wi-Fi logs, each against its definition written out plainly."""

from itertools import combinations
from math import asin, cos, dist, radians, sin, sqrt

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from devsim.core.errors import InputError
from devsim.core.time import SECOND
from tests.contacts.readers.events import as_text, events

devices = st.sampled_from("abcde")


def distinct_pairs(rows):
    return ((one, other) for one, other in combinations(sorted(rows), 2) if one[0] != other[0])


@given(
    st.lists(st.tuples(devices, devices, st.integers(0, 60), st.integers(0, 25))),
    st.integers(1, 9),
    st.integers(0, 30),
)
@example(spans=[("a", "b", 0, 10), ("b", "a", 10, 10), ("a", "c", 0, 12)], ping=4, start=1)
def test_intervals_are_joined_and_pinged(load, spans, ping, start):
    rows = [(i, j, t, t + length) for i, j, t, length in [("a", "b", 40, 0), *spans]]
    expected = []
    for pair in combinations("abcde", 2):
        # On a grid of half seconds, intervals touch exactly if their points are neighbours.
        points = {h for *who, s, e in rows if {*who} == {*pair} for h in range(2 * s, 2 * e + 1)}
        for first in (h for h in points if h - 1 not in points):
            last = min(h for h in points if h >= first and h + 1 not in points)
            expected += [
                (t, *pair) for t in range(first // 2, max(last // 2, first // 2 + 1), ping)
            ]
    text = as_text("i,j,start,end", [*rows, ("x", "y", 45, 45)])
    found = events(load(text, ping=ping, start=start, end=70))
    assert found == sorted(e for e in [*expected, (45, "x", "y")] if start <= e[0] <= 70)


def test_intervals_keep_their_ends(load):
    trace = load("i,j,start,duration (min)\na,b,100,1\nb,a,130,1\n", ping="1min").trace
    assert (trace.contacts.time // SECOND).tolist() == [0, 60]
    assert (trace.contacts.until // SECOND).tolist() == [90, 90]
    assert trace.end == 90 * SECOND


def test_the_ones_events(load):
    text = "# log\n0 CONN p0 p1 up\n5 CONN p0 p1 up\n7 C M1 p0 p1 9\n25.0 CONN p1 p0 down\n"
    text += "30 CONN p1 p2 down\n40 CONN p1 p2 up wlan\n70 CONN p0 p1 up\n"
    result = load(text, format="one")
    assert [time for time, _, _ in events(result)] == [0, 20, 40, 60, 70]
    assert result.dropped == {"going up when already up": 1, "going down without being up": 1}
    with pytest.raises(InputError, match="line 9: '80 CONN p0'"):
        load(text + "80 CONN p0\n", format="one")


def haversine(one, other):
    lat1, lon1, lat2, lon2 = map(radians, (*one, *other))
    half = sin((lat2 - lat1) / 2) ** 2 + cos(lat1) * cos(lat2) * sin((lon2 - lon1) / 2) ** 2
    return 2 * 6_371_008.8 * asin(sqrt(half))


@pytest.mark.parametrize(
    ("header", "centre", "spread", "distance"),
    [
        ("x,y", (0, 0), 400, dist),
        ("lat,lon", (37.7, -122.4), 0.004, haversine),
        ("lat,lon", (-60, 180), 0.004, haversine),
        ("lat,lon", (89.995, 0), (0.004, 180), haversine),
    ],
)
def test_positions_meet_within_the_radius_in_a_bin(load, header, centre, spread, distance):
    random = np.random.default_rng(0)
    spots = centre + random.uniform(-1, 1, (300, 2)) * spread
    if "lon" in header:
        spots[:, 1] = (spots[:, 1] + 180) % 360 - 180
    rows = [(f"d{random.integers(25)}", int(random.integers(30, 330)), *s) for s in spots.tolist()]
    expected = {
        (one[1] // 60 * 60, one[0], other[0])
        for one, other in distinct_pairs(rows)
        if one[1] // 60 == other[1] // 60 and distance(one[2:], other[2:]) <= 100
    }
    text = as_text(f"id,t,{header}", rows)
    assert len(expected) > 50
    assert events(load(text, format="positions")) == sorted(expected)
    window = events(load(text, format="positions", start=100, end=240))
    assert window == sorted(event for event in expected if 100 <= event[0] <= 240)


def test_interpolation_bridges_short_gaps_only(load):
    rows = [
        ("car", 30, 0, 0),
        ("car", 270, 4000, 0),
        ("post", 30, 2000, 50),
        ("post", 270, 2000, 50),
    ]
    text = as_text("id,t,x,y", rows)
    assert events(load(text, format="positions", interpolate="4min")) == [(120, "car", "post")]
    with pytest.raises(InputError, match="no contact"):
        load(text, format="positions", interpolate="3min")


def test_degrees_are_not_taken_for_metres(load):
    text = as_text("id,t,x,y", [("a", 0, 13.4, 52.5), ("b", 0, 13.401, 52.5), ("c", 0, 13.5, 52.5)])
    with pytest.raises(InputError, match="metres or degrees"):
        load(text, format="positions")
    assert events(load(text, format="positions", coordinates="degrees")) == [(0, "a", "b")]
    assert len(events(load(text, format="positions", coordinates="metres"))) == 3


def test_receivers_without_a_signal_do_not_meet(load):
    rows = [("a", 0, 0, 0), ("b", 0, 0, 0), ("a", 60, 1, 1), ("c", 60, 1, 1)]
    result = load(as_text("id,t,lat,lon", rows), format="positions")
    assert events(result) == [(60, "a", "c")]
    assert result.dropped == {"at latitude and longitude 0": 2}


@given(
    st.lists(
        st.tuples(devices, st.integers(0, 99), st.sampled_from("PQ")), unique_by=lambda r: r[:2]
    )
)
def test_wifi_clients_meet_at_their_first_shared_instant_of_a_bin(load, rows):
    rows = [("x", 0, "R"), ("y", 0, "R"), *rows]
    places = {}
    for client, time, place in sorted(rows):
        places |= {(client, second): place for second in range(time, time + 12)}
    first = {}
    for second in range(120):
        present = [(client, place) for (client, when), place in places.items() if when == second]
        for (one, here), (other, there) in distinct_pairs(present):
            if here == there:
                first.setdefault((second // 30, one, other), (second, one, other))
    text = as_text("client,time,ap", rows)
    assert events(load(text, format="wifi", session=12, bin=30)) == sorted(first.values())
    window = events(load(text, format="wifi", session=12, bin=30, end=50))
    assert window == sorted(event for event in first.values() if event[0] <= 50)


def test_kth_joins_the_access_points_of_a_building(load):
    text = as_text(
        "timestamp,client,AP", [(0, "a", "Bldg1AP1"), (5, "b", "Bldg1AP2"), (9, "c", "Bldg11AP1")]
    )
    assert events(load(text, format="kth")) == [(5, "a", "b")]


def test_wifi_sessions_may_have_their_own_ends(load):
    text = as_text("user,start,end,room", [("a", 0, 9000, "P"), ("b", 5000, 7300, "P")])
    assert events(load(text, format="wifi")) == [(5000, "a", "b"), (7200, "a", "b")]


CROWD = range(30_000)


@pytest.mark.parametrize(
    ("text", "keys", "estimate"),
    [
        ("i,j,start,end\na,b,0,86400\n", {"ping": "1us"}, "86,400,000,000"),
        (
            as_text("id,t,x,y", [(k, 0, k, 0) for k in CROWD]),
            {"format": "positions", "radius": 1e6},
            r"4[45]\d,\d{3},\d{3}",
        ),
        (
            as_text("id,t,place", [(k, 0, "P") for k in CROWD]),
            {"format": "wifi"},
            r"4[45]\d,\d{3},\d{3}",
        ),
    ],
    ids=["ping", "radius", "wifi"],
)
def test_an_absurd_number_of_events_is_refused_with_the_estimate(load, text, keys, estimate):
    with pytest.raises(InputError, match=f"about {estimate} contacts"):
        load(text, **keys)


@pytest.mark.parametrize(
    ("text", "format", "message"),
    [
        ("i,j,start,end\na,b,10,5\n", "table", "line 2: '5' in column 'end' is before"),
        ("id,t,lat,lon\na,0,-122.4,37.7\n", "positions", "line 2.*not a latitude"),
        ("a,0,37.7,-122.4\n", "positions", "Set `columns`"),
        ("t,client,AP\n0,a,Bldg1AP1\n0,b,Library\n", "kth", "line 3.*Bldg"),
        ('<fcd-export>\n<timestep time="0">\n<vehicle id="a" x="1"', "sumo", "line 3"),
        ('<a><timestep time="0">\n<vehicle id="a" x="1"/></timestep></a>', "sumo", "line 2.*'y'"),
        ("37.7 -122.4 0 1213084687\n", "cabspotting", "new_<cab>.txt"),
    ],
)
def test_bad_records(load, text, format, message):
    with pytest.raises(InputError, match=message):
        load(text, format=format)
