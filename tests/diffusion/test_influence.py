"""The influence matrix against the paper's equations, each worked out another way."""

import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from devsim.core.errors import InputError
from devsim.diffusion import Diffusion
from tests.diffusion.networks import random_contacts, small_contacts, trace

SIZE = 5


def by_paths(events):
    """Eqs. 4 and 6: sum, over time-respecting paths, one over the size of each incident event."""

    def paths(device, later):
        for k, event in enumerate(later):
            if device in event:
                for step in event:
                    for end, share in paths(step, later[k + 1 :]):
                        yield end, share / len(event)
                return
        yield device, 1.0

    matrix = np.zeros((SIZE, SIZE))
    for source in range(SIZE):
        for end, share in paths(source, events):
            matrix[end, source] += share
    return matrix


def groups_of(contacts):
    graphs = [nx.Graph([c[1:] for c in contacts if c[0] == time]) for time in range(7)]
    return [group for graph in graphs for group in nx.connected_components(graph)]


@given(small_contacts(SIZE), st.integers(0, 3), st.integers(4, 6), st.booleans())
def test_influence_is_the_sum_over_paths_forward_and_in_reverse(contacts, since, at, groups):
    window = [c for c in contacts if since <= c[0] <= at]
    expected = by_paths(groups_of(window) if groups else [c[1:] for c in window])
    diffusion = Diffusion(trace(SIZE, contacts, end=6), groups=groups)

    np.testing.assert_allclose(diffusion.matrix(at, since), expected)
    np.testing.assert_allclose(diffusion.spread(1, [at], since).loc[at], expected[:, 1])
    np.testing.assert_allclose(diffusion.origins("2", at, since), expected[2])
    assert diffusion.influence(1, on=2, at=at, since=since) == pytest.approx(expected[2, 1])


def test_a_group_of_any_shape_takes_its_mean():
    # Two pairs form first, and the last two contacts join them and close a cycle.
    contacts = [(1, 0, 1), (1, 2, 3), (1, 1, 3), (1, 0, 2), (2, 3, 4)]
    matrix = Diffusion(trace(SIZE, contacts), groups=True).matrix()
    np.testing.assert_allclose(matrix, by_paths([{0, 1, 2, 3}, {3, 4}]))


@pytest.mark.parametrize("weight", [0.5, 0.2])
def test_a_lazy_walk_back_in_time_lands_as_the_influence_matrix_says(weight):
    size, walkers = 12, 20_000
    contacts, random = random_contacts(size, 40, seed=1), np.random.default_rng(2)
    place = np.repeat(np.arange(size), walkers)
    for _, one, other in contacts[::-1]:
        moves = ((place == one) | (place == other)) & (random.random(len(place)) < weight)
        place[moves] = one + other - place[moves]
    landed = [np.bincount(row, minlength=size) / walkers for row in place.reshape(size, -1)]

    matrix = Diffusion(trace(size, contacts), weight=weight).matrix().to_numpy()
    five_errors = 5 * np.sqrt(matrix * (1 - matrix) / walkers) + 1 / walkers
    assert (abs(landed - matrix) <= five_errors).all()
    assert (abs(landed - matrix.T) > five_errors).any()  # The direction of time matters.


@given(small_contacts(SIZE))
def test_ipr_by_device_and_by_source_are_the_rows_and_columns(contacts):
    squares = by_paths([c[1:] for c in contacts]) ** 2
    diffusion = Diffusion(trace(SIZE, contacts, end=6))
    np.testing.assert_allclose(diffusion.ipr_by_device(), squares.sum(axis=1))
    np.testing.assert_allclose(diffusion.ipr_by_source(), squares.sum(axis=0))
    assert diffusion.ipr(["6s"]).ipr[6.0] == pytest.approx(squares.sum() / SIZE)


def test_only_the_reading_at_time_zero_precedes_its_contacts():
    table = Diffusion(trace(3, [(0, 0, 1), (2, 1, 2)])).spread(0, [2, 0, 1])
    assert table.to_numpy().tolist() == [[1, 0, 0], [0.5, 0.5, 0], [0.5, 0.25, 0.25]]


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda n: Diffusion(n).origins("seven"), "no device 'seven'"),
        (lambda n: Diffusion(n).matrix("1h"), "where the contacts end"),
        (lambda n: Diffusion(n).matrix(at=1, since=2), "must rise"),
        (lambda n: Diffusion(n).time_to_mix(0), "above 0"),
        (lambda n: Diffusion(n, weight=1.5), "at most 1"),
        (lambda n: Diffusion(n, weight=0.1, groups=True), "plain mean"),
        (lambda n: Diffusion(n, columns=1), "at least 2"),
        (lambda n: Diffusion(n, duration=1), "its own duration"),
    ],
)
def test_mistakes_are_named(ask, message):
    with pytest.raises(InputError, match=message):
        ask(trace(3, [(0, 0, 1), (2, 1, 2)]))
