from collections import Counter
from dataclasses import replace
from itertools import combinations, permutations, product

import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import TypeAdapter, ValidationError
from scipy import stats

from devsim.contacts.network import Block
from devsim.contacts.shuffles import NULL_MODELS, Shuffle, shuffled
from devsim.contacts.trace import Trace
from devsim.core.streams import Streams
from devsim.core.time import SECOND
from tests.contacts.generated import (
    UNLIKELY,
    assert_alike,
    contacts,
    network,
    pairs,
    rows,
    same,
    timelines,
)


def trace_of(lines, nodes, end):
    events = sorted((time, *pair) for pair, line in lines.items() for time in line)
    time, first, second = np.array(events).T
    block = Block(time.copy(), first.astype(np.int32), second.astype(np.int32))
    return Trace([str(device) for device in range(nodes)], block, end)


def gaps(line):
    return sorted(np.diff(line).tolist())


def per_link(feature):
    return lambda lines: {pair: feature(line) for pair, line in lines.items()}


CONSERVED = {
    "topology": lambda lines: (set(lines), sorted(lines.values())),
    "degree": lambda lines: (Counter(sum(lines, ())), sorted(lines.values())),
    "link": lambda lines: sorted(lines.values()),
    "inter_event": per_link(lambda line: (line[0], gaps(line))),
    "interval": per_link(gaps),
    "activity": per_link(lambda line: (line[0], line[-1], len(line))),
    "weight": per_link(len),
    "timeline": set,
}


@st.composite
def traces(draw):
    """Small traces, some in windows so short that most instants are taken."""
    nodes, end = draw(st.integers(2, 8)), draw(st.sampled_from([0, 3, 10, 10**18]))
    line = st.lists(st.integers(0, end), min_size=1, max_size=8, unique=True).map(sorted)
    pair = st.sampled_from(list(combinations(range(nodes), 2)))
    return trace_of(draw(st.dictionaries(pair, line, min_size=1)), nodes, end)


def assert_valid(drawn, trace):
    block = contacts(drawn)
    assert (drawn.ids, drawn.end) == (trace.ids, trace.end)
    assert len(set(rows(block))) == len(block) == len(trace.contacts)
    assert (np.diff(np.r_[0, block.time, trace.end]) >= 0).all()
    assert all(0 <= low < high < trace.size for low, high in pairs(block))


@pytest.mark.parametrize("name", NULL_MODELS)
@given(trace=traces(), seed=st.integers(0, 99))
def test_each_null_model_conserves_what_it_says(name, trace, seed):
    before = rows(trace.contacts)
    drawn = shuffled(trace, name, Streams(seed))
    assert_valid(drawn, trace)
    assert CONSERVED[name](timelines(drawn.contacts)) == CONSERVED[name](timelines(trace.contacts))
    assert rows(trace.contacts) == before


@given(traces(), st.lists(st.sampled_from(NULL_MODELS), min_size=2, max_size=4))
def test_compositions_conserve_events_and_links_and_repeat_exactly(trace, names):
    drawn = shuffled(trace, names, Streams(0))
    assert_valid(drawn, trace)
    assert len(timelines(drawn.contacts)) == len(timelines(trace.contacts))
    assert same(contacts(drawn), contacts(shuffled(trace, names, Streams(0))))


def frozen(lines):
    return tuple(sorted((pair, tuple(line)) for pair, line in lines.items()))


def placements(lines, nodes, end):
    """Yield every way to put the same timelines on other pairs."""
    for chosen in permutations(combinations(range(nodes), 2), len(lines)):
        yield dict(zip(chosen, lines.values(), strict=True))


def retimings(lines, nodes, end):
    """Yield every way to give the same links as many events at other times."""
    choices = [combinations(range(end + 1), len(line)) for line in lines.values()]
    for chosen in product(*choices):
        yield dict(zip(lines, chosen, strict=True))


PATH = {(0, 1): [0], (1, 2): [1], (2, 3): [0, 1]}


def assert_drawn_as(chances, trace, names):
    draws = max(600, 25 * len(chances))
    seen = Counter(
        frozen(timelines(shuffled(trace, names, Streams(seed)).contacts)) for seed in range(draws)
    )
    assert len(chances) > 2 and set(seen) == set(chances)
    expected = np.array([chances[outcome] for outcome in seen]) / sum(chances.values()) * draws
    assert stats.chisquare(list(seen.values()), expected).pvalue > UNLIKELY
    return seen


@pytest.mark.parametrize(
    ("name", "lines", "nodes", "end", "candidates"),
    [
        ("topology", PATH, 4, 1, placements),
        ("degree", PATH, 4, 1, placements),
        ("link", PATH, 4, 1, placements),
        ("inter_event", {(0, 1): [1, 2, 4, 7], (1, 2): [0, 1, 3]}, 3, 7, retimings),
        ("interval", {(0, 1): [1, 2, 4], (1, 2): [3]}, 3, 4, retimings),
        ("activity", {(0, 1): [0, 1, 2, 5], (1, 2): [1, 2, 5]}, 3, 5, retimings),
        ("weight", {(0, 1): [0, 1, 2], (1, 2): [0, 1]}, 3, 3, retimings),
    ],
)
def test_null_models_are_uniform_over_all_that_they_allow(name, lines, nodes, end, candidates):
    allowed = [
        other
        for other in candidates(lines, nodes, end)
        if CONSERVED[name]({pair: list(line) for pair, line in other.items()})
        == CONSERVED[name](lines)
    ]
    assert_drawn_as(dict.fromkeys(map(frozen, allowed), 1), trace_of(lines, nodes, end), name)


@pytest.mark.parametrize("dense", [False, True])
def test_degree_is_uniform_where_graphs_admit_unequal_numbers_of_swaps(dense):
    every = list(combinations(range(6), 2))
    hexagon = [(0, 1), (1, 2), (2, 3), (3, 4), (4, 5), (0, 5)]
    links = [pair for pair in every if (pair in hexagon) != dense]
    allowed = [
        frozen({pair: [0] for pair in other})
        for other in combinations(every, len(links))
        if Counter(sum(other, ())) == Counter(sum(links, ()))
    ]
    trace = trace_of({pair: [0] for pair in links}, 6, 0)
    seen = assert_drawn_as(dict.fromkeys(allowed, 1), trace, "degree")

    def is_two_triangles(outcome):
        sparse = [pair for pair in every if (pair in dict(outcome)) != dense]
        return not nx.is_connected(nx.Graph(sparse))

    # Ten of the 70 graphs. A chain that does not count rejected swaps draws them one time in five.
    triangles = sum(count for outcome, count in seen.items() if is_two_triangles(outcome))
    assert stats.binomtest(triangles, seen.total(), 1 / 7).pvalue > UNLIKELY


def test_timeline_draws_multinomial_counts_and_then_uniform_times():
    chances = {}
    for count in (1, 2, 3):
        lines = {(0, 1): range(count), (1, 2): range(4 - count)}
        outcomes = [frozen(other) for other in retimings(lines, 3, 3)]
        chances |= dict.fromkeys(outcomes, stats.binom.pmf(count - 1, 2, 0.5) / len(outcomes))
    assert_drawn_as(chances, trace_of({(0, 1): [0], (1, 2): [0, 1, 2]}, 3, 3), "timeline")


def test_link_and_timeline_give_poisson_contacts_on_a_random_graph():
    graph = {"kind": "barabasi_albert", "nodes": 2000, "m": 3}
    trace = Trace.of(network(10, graph=graph, timing={"kind": "hawkes", "rates": "lognormal"}))
    lines = timelines(shuffled(trace, ["link", "timeline"], Streams(0)).contacts)
    extra = np.array([len(line) - 1 for line in lines.values()])
    degree = np.bincount(np.ravel(list(lines)))
    assert [extra.var(), degree.var()] == pytest.approx([extra.mean(), degree.mean()], rel=0.12)


def test_durations_follow_whole_timelines_and_no_others():
    trace = trace_of(PATH, 4, 9)
    trace = replace(trace, contacts=replace(trace.contacts, until=trace.contacts.time + 5))
    moved = contacts(shuffled(trace, "link", Streams(0)))
    assert (moved.until == moved.time + 5).all()
    assert shuffled(trace, "weight", Streams(0)).contacts.until is None


def beside_reticula(name, theirs):
    """Return the timelines of a bursty trace, of our null model of it, and of reticula's."""
    ret = pytest.importorskip("reticula")
    graph = {"kind": "barabasi_albert", "nodes": 500, "m": 3}
    trace = Trace.of(network(12, graph=graph, timing={"kind": "hawkes", "rates": "lognormal"}))
    original = ret.undirected_temporal_network[ret.int64, ret.double](
        [(*pair, time / SECOND) for time, pair in rows(trace.contacts)]
    )
    drawn = getattr(ret.microcanonical_reference_models, theirs)(original, ret.mersenne_twister(0))
    reference = {
        tuple(link.incident_verts()): [round(event.cause_time() * SECOND) for event in line]
        for link, line in ret.link_timelines(drawn)
    }
    return (
        timelines(trace.contacts),
        timelines(shuffled(trace, name, Streams(0)).contacts),
        reference,
    )


def test_activity_spreads_inner_events_as_reticula_spreads_all():
    original, ours, theirs = beside_reticula("activity", "activity_constrained_timeline_shuffling")
    spans = {pair: (line[0], line[-1]) for pair, line in original.items() if len(line) > 2}

    def places(lines, which):
        return np.concatenate([np.interp(lines[k][which], spans[k], (0, 1)) for k in spans])

    assert_alike(places(ours, slice(1, -1)), places(theirs, slice(None)))


@pytest.mark.parametrize(
    ("name", "theirs"),
    [
        ("topology", "topology_constrained_link_shuffling"),
        ("link", "link_shuffling"),
        ("inter_event", "inter_event_shuffling"),
        ("weight", "weight_constrained_timeline_shuffling"),
        ("timeline", "timeline_shuffling"),
    ],
)
def test_null_models_give_the_distributions_of_reticula(name, theirs):
    def features(lines):
        yield np.bincount(np.ravel(list(lines)))
        yield [len(line) for line in lines.values()]
        yield [line[0] for line in lines.values()]
        yield [line[len(line) // 2] for line in lines.values()]
        yield [line[1] - line[0] for line in lines.values() if len(line) > 1]

    _, ours, reference = beside_reticula(name, theirs)
    for one, other in zip(features(ours), features(reference), strict=True):
        assert_alike(one, other)


def test_degree_leaves_the_neighbours_that_reticula_leaves():
    ret = pytest.importorskip("reticula")
    trace = Trace.of(network(20, graph={"kind": "geometric", "nodes": 600}))
    before = pairs(trace.links())
    drawn = ret.microcanonical_reference_models.degree_sequence_preserving_shuffling(
        ret.undirected_network[ret.int64](before), ret.mersenne_twister(0)
    )
    theirs = np.array([sorted(link.incident_verts()) for link in drawn.edges()])
    ours = np.array(pairs(shuffled(trace, "degree", Streams(0)).links()))
    degree = np.bincount(np.ravel(before))
    assert_alike(degree[ours].prod(axis=1), degree[theirs].prod(axis=1))
    kept = [len(set(before) & set(map(tuple, links.tolist()))) for links in (ours, theirs)]
    assert stats.binomtest(kept[0], sum(kept)).pvalue > UNLIKELY


@pytest.mark.parametrize(
    ("written", "names"),
    [
        (None, ()),
        ("none", ()),
        ([], ()),
        ("Inter-event", ("inter_event",)),
        ("link, timeline", ("link", "timeline")),
        (["link", "timeline"], ("link", "timeline")),
    ],
)
def test_shuffle_is_read_as_people_write_it(written, names):
    assert TypeAdapter(Shuffle).validate_python(written) == names


def test_an_unknown_null_model_gets_a_suggestion():
    with pytest.raises(ValidationError, match="Did you mean 'timeline'"):
        TypeAdapter(Shuffle).validate_python(["link", "timelime"])
