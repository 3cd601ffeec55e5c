import math
from collections import Counter
from itertools import combinations

import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError
from scipy import integrate, stats

from devsim.contacts.graphs import Graph
from devsim.contacts.graphs.geometric import log_reach
from devsim.contacts.graphs.pairs import pair_count, pairs_at
from devsim.contacts.graphs.static import MOST_NODES
from devsim.core.streams import Streams
from tests.contacts.generated import UNLIKELY, assert_alike, degrees, graph, network, pairs


def links_of(reference):
    return sorted(tuple(sorted(link)) for link in reference.edges)


def test_complete_graph_and_ring_are_those_of_networkx():
    assert sorted(pairs(graph("complete", nodes=7))) == links_of(nx.complete_graph(7))
    ring = graph("ring", nodes=9, degree=4)
    assert sorted(pairs(ring)) == links_of(nx.circulant_graph(9, [1, 2]))


@pytest.mark.parametrize("periodic", [False, True])
@pytest.mark.parametrize("shape", [(5,), (3, 4), (2, 3, 4), (1, 6)])
def test_lattice_is_that_of_networkx(shape, periodic):
    grid = nx.grid_graph(shape[::-1], periodic=periodic)
    grid.remove_edges_from(list(nx.selfloop_edges(grid)))
    numbered = nx.convert_node_labels_to_integers(grid, ordering="sorted")
    assert sorted(pairs(graph("lattice", shape=shape, periodic=periodic))) == links_of(numbered)


@given(nodes=st.integers(6, 40), share=st.floats(0.3, 1), seed=st.integers(0, 99))
def test_random_graphs_are_simple_at_any_density(nodes, share, seed):
    even = max(2, int(share * (nodes - 1)) // 2 * 2)
    for kind, keys, count in [
        ("erdos_renyi", {"p": share}, None),
        ("geometric", {"mean_degree": share * (nodes - 1), "temperature": seed % 3}, None),
        ("random_regular", {"degree": even}, nodes * even // 2),
        ("small_world", {"degree": even, "p": share}, nodes * even // 2),
        ("barabasi_albert", {"m": even}, (nodes - even) * even),
    ]:
        links = pairs(graph(kind, seed, nodes=nodes, **keys))
        assert len(set(links)) == len(links) == (count or len(links))
        assert all(0 <= low < high < nodes for low, high in links)


def test_pairs_are_numbered_exactly_up_to_the_most_devices():
    last = pair_count(MOST_NODES - 1)
    first, second = pairs_at(np.array([last - 1, last]))
    assert (first.tolist(), second.tolist()) == (
        [MOST_NODES - 3, 0],
        [MOST_NODES - 2, MOST_NODES - 1],
    )


def test_erdos_renyi_links_each_pair_independently():
    drawn = [pairs(graph("erdos_renyi", seed, nodes=8, p=0.4)) for seed in range(1000)]
    counts = Counter(link for links in drawn for link in links)
    assert len(counts) == 28
    assert all(abs(count - 400) < 4.5 * math.sqrt(240) for count in counts.values())
    assert np.var([len(links) for links in drawn]) == pytest.approx(28 * 0.24, rel=0.2)


def test_random_regular_is_uniform():
    every = [
        links
        for links in combinations(combinations(range(6), 2), 9)
        if set(Counter(sum(links, ())).values()) == {3}
    ]
    seen = Counter(
        tuple(sorted(pairs(graph("random_regular", seed, nodes=6, degree=3))))
        for seed in range(1400)
    )
    assert set(seen) == set(every)
    assert stats.chisquare(list(seen.values())).pvalue > UNLIKELY


def test_random_regular_forgets_the_ring_it_starts_from():
    drawn = graph("random_regular", nodes=5000, degree=6)
    assert set(degrees(drawn, 5000)) == {6}
    assert np.count_nonzero(drawn.second - drawn.first <= 3) < 40  # Chance gives 18.


def test_small_world_has_the_clustering_and_degrees_of_networkx():
    drawn = graph("small_world", nodes=3000, degree=6, p=0.2)
    reference = nx.watts_strogatz_graph(3000, 6, 0.2, seed=0)
    clustering = nx.transitivity(nx.Graph(pairs(drawn)))
    assert clustering == pytest.approx(nx.transitivity(reference), rel=0.08)
    assert_alike(degrees(drawn, 3000), [degree for _, degree in reference.degree])


@pytest.mark.parametrize(
    ("kind", "keys", "name", "arguments"),
    [
        ("erdos_renyi", {"mean_degree": 8}, "random_gnp_graph", (8 / 9999,)),
        ("barabasi_albert", {"m": 3}, "random_barabasi_albert_graph", (3,)),
    ],
)
def test_degrees_are_distributed_as_in_reticula(kind, keys, name, arguments):
    ret = pytest.importorskip("reticula")
    reference = getattr(ret, name)[ret.int64](10_000, *arguments, ret.mersenne_twister(0))
    ours = degrees(graph(kind, nodes=10_000, **keys), 10_000)
    assert_alike(ours, ret.degree_sequence(reference))


def test_stochastic_block_has_the_densities_of_its_matrix():
    sizes, p = np.array([200, 300, 100]), np.array([[0.3, 0.02, 0], [0.02, 0.1, 1], [0, 1, 0.5]])
    drawn = graph("stochastic_block", sizes=sizes.tolist(), p=p.tolist())
    block = np.array(list(drawn.attributes["block"]), int)
    found = np.zeros((3, 3))
    np.add.at(found, (block[drawn.first], block[drawn.second]), 1)
    assert (found + found.T) / (np.outer(sizes, sizes) - np.diag(sizes)) == pytest.approx(
        p, rel=0.1
    )
    assert len(set(pairs(drawn))) == len(drawn.first)


def angles(nodes, dimension):
    """Return the angle of each pair, between the points that a geometric graph of seed 0 has."""
    points = Streams(0).generator("graph").standard_normal((nodes, dimension + 1), np.float32)
    points = points / np.linalg.norm(points.astype(float), axis=1, keepdims=True)
    return np.arccos(np.clip(points @ points.T, -1, 1))


@pytest.mark.parametrize("dimension", [1, 2, 3, 9, 40])
def test_cold_geometric_graph_links_exactly_the_nearest_pairs(dimension):
    drawn = graph("geometric", nodes=1500, mean_degree=10, dimension=dimension)
    angle = angles(1500, dimension)
    farthest_link = angle[drawn.first, drawn.second].max()
    angle[drawn.first, drawn.second] = np.inf
    assert farthest_link < angle[np.triu_indices(1500, 1)].min() + 1e-6
    assert 2 * len(drawn.first) / 1500 == pytest.approx(10, rel=0.05)


WARM = [(1, 0.5), (2, 0.05), (2, 1), (2, 5), (3, 0.5), (9, 1), (2, 1000)]


@pytest.mark.parametrize(("dimension", "temperature"), WARM)
def test_warm_geometric_graph_follows_equation_13(dimension, temperature):
    drawn = graph(
        "geometric", nodes=1500, mean_degree=30, dimension=dimension, temperature=temperature
    )
    decay, angle = dimension / temperature, angles(1500, dimension)
    every, linked = angle[np.triu_indices(1500, 1)], angle[drawn.first, drawn.second]
    chance = np.exp(np.minimum(0, decay * (log_reach(30 / 1499, dimension, decay) - np.log(every))))
    bins = np.r_[0, np.quantile(linked, np.linspace(0, 1, 13)[1:-1]), np.pi]
    expected = np.histogram(every, bins, weights=chance)[0]
    spread = np.sqrt(np.histogram(every, bins, weights=chance * (1 - chance))[0])
    assert (abs(np.histogram(linked, bins)[0] - expected) < 4.5 * spread + 1).all()


@pytest.mark.parametrize(("dimension", "temperature"), WARM)
def test_geometric_constant_gives_the_mean_degree(dimension, temperature):
    decay, density = dimension / temperature, 10 / 32767
    reach = log_reach(density, dimension, decay)

    def surface(angle):
        return math.sin(angle) ** (dimension - 1)

    def linked(angle):
        return surface(angle) * math.exp(min(0, decay * (reach - math.log(angle))))

    part = integrate.quad(linked, 0, math.pi, points=np.geomspace(1e-6, 3, 40), limit=400)[0]
    assert part / integrate.quad(surface, 0, math.pi)[0] == pytest.approx(density, rel=2e-3)


def test_components_are_reported_and_the_largest_is_offered():
    sparse = {"kind": "erdos_renyi", "nodes": 300, "mean_degree": 1.5}
    whole = network(1, graph=sparse)
    reference = nx.empty_graph(300)
    reference.add_edges_from(pairs(whole.links()))
    parts = sorted(nx.connected_components(reference), key=len)
    assert f"{len(parts)} components, and the largest holds {len(parts[-1])} " in whole.notes[0]

    kept = network(1, graph={**sparse, "largest_component": True})
    names = [int(name) for name in kept.ids]
    assert names == sorted(parts[-1])
    renamed = sorted((names[a], names[b]) for a, b in pairs(kept.links()))
    assert renamed == links_of(reference.subgraph(parts[-1]))


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"kind": "complete", "nodes": 10**6}, "about 499,999,500,000 links"),
        ({"kind": "erdos_renyi", "nodes": 10}, "either p or mean_degree"),
        ({"kind": "geometric", "nodes": 5}, "only 4 others"),
        ({"kind": "geometric", "nodes": 10**6, "dimension": 100}, "comparisons"),
        ({"kind": "random_regular", "nodes": 7, "degree": 3}, "must be even"),
        ({"kind": "lattice", "shape": [10**5, 10**5]}, "10,000,000,000 devices"),
        ({"kind": "stochastic_block", "sizes": [3, 3], "p_in": 1}, "p_in and p_out"),
        ({"kind": "stochastic_block", "sizes": [3, 3], "p": [[1, 0], [1, 1]]}, "symmetric"),
    ],
)
def test_impossible_graphs_are_refused_before_they_are_drawn(keys, message):
    with pytest.raises(ValidationError, match=message):
        Graph.parse(keys)
