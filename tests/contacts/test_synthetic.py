import tracemalloc
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from devsim.contacts.network import Source
from devsim.contacts.sorting import sorted_with_order
from devsim.core.errors import InputError
from devsim.core.streams import Streams
from devsim.core.time import SECOND
from devsim.diffusion.ipr import ipr_readings
from tests.contacts.generated import contacts, degrees, network, pairs, ring, rows, same, timelines

GRAPH = {"kind": "erdos_renyi", "nodes": 100, "p": 0.1}
NIGHTS = {"kind": "daily", "hours": [0, 5, 1, 0], "start": "5h"}
TIMINGS = [
    {"kind": kind, "mean_interval": "10min", **extra}
    for kind in ("poisson", "regular", "power_law", "hawkes")
    for extra in ({}, {"rates": "lognormal", "rhythm": NIGHTS})
]


@pytest.mark.parametrize("timing", TIMINGS)
def test_contacts_do_not_depend_on_where_a_run_starts_or_ends(timing):
    long, short = (network(end, graph=GRAPH, timing=timing) for end in ("3d", "31h"))
    blocks, whole = list(long.blocks()), contacts(long)
    assert len(blocks) > 2
    assert all(one.time[-1] < other.time[0] for one, other in pairwise(blocks))
    assert (np.diff(whole.time) >= 0).all() and whole.time[-1] <= long.end
    assert same(contacts(short), whole.split(short.end)[0])
    for start in (1, blocks[1].time[0], blocks[1].time[-1], blocks[1].time[-1] + 1, long.end):
        assert same(contacts(long, int(start)), whole.split(start - 1)[1])


@pytest.mark.parametrize("kind", ["poisson", "regular", "hawkes"])
def test_crowded_instants_are_in_tie_order_and_repeat_no_pair(kind):
    timing = {"kind": kind, "mean_interval": "1us", "rhythm": {"kind": "daily", "hours": [2, 1]}}
    if kind == "hawkes":
        timing["theta"] = 1e6
    blocks = list(network("0.3ms", graph=ring(400), timing=timing).blocks())
    assert len(blocks) > 1
    assert all(one.time[-1] < other.time[0] for one, other in pairwise(blocks))
    block = blocks[0]
    assert len(set(block.time.tolist())) < len(set(rows(block))) == len(block)
    assert same(block, block.with_ties_shuffled(Streams(0)))


def test_replicates_redraw_all_but_what_has_its_own_seed():
    def both(**keys):
        return [network(5, Streams(1, replicate), **keys) for replicate in (0, 1)]

    one, other = both(graph=GRAPH)
    assert pairs(one.links()) != pairs(other.links())
    one, other = both(graph={**GRAPH, "seed": 7})
    assert pairs(one.links()) == pairs(other.links())
    assert not same(contacts(one), contacts(other))
    one, other = both(graph={**GRAPH, "seed": 7}, timing={"kind": "hawkes", "seed": 3})
    assert same(contacts(one), contacts(other))


@pytest.mark.parametrize("shuffle", [None, "degree"])
def test_a_long_run_is_never_held_in_memory(shuffle):
    next(network(1, graph=GRAPH, shuffle=shuffle).blocks())  # Compiling takes memory too.
    tracemalloc.start()
    count = sum(map(len, network(20_000, graph=GRAPH, shuffle=shuffle).blocks()))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < count  # A contact takes 16 bytes.


def test_a_streamed_degree_shuffle_keeps_degrees_and_timelines():
    geometric = {"kind": "geometric", "nodes": 500}
    plain, shuffled = (network(9, graph=geometric, shuffle=name) for name in (None, "degree"))
    assert (degrees(plain.links(), 500) == degrees(shuffled.links(), 500)).all()
    assert len(set(pairs(plain.links())) & set(pairs(shuffled.links()))) < 100
    lines = [sorted(timelines(contacts(drawn)).values()) for drawn in (plain, shuffled)]
    assert lines[0] == lines[1]


def test_timeline_shuffles_apply_to_generated_contacts():
    plain, shuffled = (
        timelines(contacts(network(20, graph=GRAPH, timing="regular", shuffle=name)))
        for name in (None, "weight")
    )
    assert {pair: len(line) for pair, line in shuffled.items()} == dict.fromkeys(plain, 20)
    assert all(len(set(np.diff(line))) > 1 for line in shuffled.values())


@pytest.mark.parametrize(
    ("duration", "keys", "message"),
    [
        ("50y", {"graph": {"kind": "complete", "nodes": 100}}, r"about 7.8e\+12 contacts"),
        ("1y", {"graph": GRAPH, "shuffle": "weight"}, "a trace holds at most"),
        (1, {"graph": GRAPH, "timing": {"kind": "poisson", "mean_interval": "1ns"}}, "a second"),
        (1, {"graph": GRAPH, "timing": {"kind": "hawkes", "theta": 1e-9}}, "stationary"),
        (1, {"graph": GRAPH, "timing": {"kind": "poisson", "rates": "weights"}}, "no weights"),
        (1, {"graph": {**GRAPH, "p": 1e-9}}, "no links"),
    ],
)
def test_absurd_runs_are_refused_with_the_estimate(duration, keys, message):
    with pytest.raises(InputError, match=message):
        network(duration, **keys)


@pytest.mark.parametrize("timing", TIMINGS[:2])
def test_settings_survive_being_written_out(timing):
    source = Source.parse(
        {"kind": "synthetic", "graph": GRAPH, "timing": timing, "shuffle": "link"}
    )
    written = source.model_dump(mode="json")
    assert Source.parse(written).model_dump(mode="json") == written


@given(st.lists(st.one_of(st.integers(0, 9), st.integers(2**62, 2**62 + 9)), max_size=200))
def test_sorting_is_stable_however_wide_the_keys(keys):
    keys = np.array(keys, np.int64)
    in_order, order = sorted_with_order(keys)
    assert order.tolist() == np.argsort(keys, kind="stable").tolist()
    assert in_order.tolist() == sorted(keys)


@pytest.mark.parametrize(
    ("dimension", "timing", "expected", "spread"),
    [
        (2, {"kind": "regular"}, (0.0343, 0.0096), 0.09),
        (2, {"kind": "power_law", "gamma": 3}, (0.0376, 0.0105), 0.09),
        (2, {"kind": "poisson"}, (0.0508, 0.0130), 0.09),
        (2, {"kind": "power_law", "gamma": 2.2}, (0.0719, 0.0230), 0.09),
        (2, {"kind": "hawkes", "alpha": 0.8}, (0.0988, 0.0248), 0.09),
        (3, {"kind": "poisson"}, (0.0401, 0.0051), 0.09),
        (9, {"kind": "poisson"}, (0.0254, 0.00034), 0.17),
    ],
)
def test_mixing_matches_runs_on_events_drawn_by_reticula(dimension, timing, expected, spread):
    """The expected values are means of six runs, one of which varies by up to `spread`."""
    graph = {"kind": "geometric", "nodes": 2048, "mean_degree": 10, "dimension": dimension}
    curves = [
        [
            reading.excess
            for reading in ipr_readings(
                network(3, Streams(seed), graph=graph, timing=timing),
                [SECOND, 3 * SECOND],
                columns=256,
                streams=Streams(seed),
            )
        ]
        for seed in range(12)
    ]
    standard_error = spread * np.sqrt(1 / 6 + 1 / 12)
    assert np.mean(curves, axis=0) == pytest.approx(expected, rel=2 * standard_error)
