import numpy as np
import pytest
from scipy import stats

from devsim.core.time import DAY, HOUR, SECOND, YEAR
from tests.contacts.generated import UNLIKELY, assert_alike, contacts, network, ring, timelines

LINKS = 20_000

TIMINGS = {
    "regular": {"kind": "regular"},
    "poisson": {"kind": "poisson"},
    "power_law": {"kind": "power_law", "gamma": 2.2},
    "hawkes": {"kind": "hawkes", "alpha": 0.8, "theta": 2},
}


def gaps(timing, links=4, duration=50_000):
    """Return the gaps of a few links in seconds, over several windows."""
    lines = timelines(contacts(network(duration, graph=ring(links), timing=timing)))
    return np.concatenate([np.diff(line) for line in lines.values()]) / SECOND


def ring_link(block):
    return np.where(block.second - block.first == 1, block.first, block.second)


def counts(block, start, stop):
    """Return how often each link of a ring fires between two times in seconds."""
    inside = block.split(start * SECOND)[1].split(stop * SECOND)[0]
    return np.bincount(ring_link(inside), minlength=LINKS)


def waits(block, start, most):
    """Return each link's wait for its next contact, cut off at `most` seconds."""
    later, wait = block.split(start * SECOND)[1], np.full(LINKS, float(most))
    np.minimum.at(wait, ring_link(later), later.time / SECOND - start)
    return wait


def test_regular_gaps_are_exact_and_phases_uniform():
    timing = {"kind": "regular", "mean_interval": "1.5s"}
    assert set(gaps(timing)) == {1.5}
    phases = waits(contacts(network(2, graph=ring(LINKS), timing=timing)), 0, 2)
    assert stats.kstest(phases, stats.uniform(0, 1.5).cdf).pvalue > UNLIKELY


@pytest.mark.parametrize(
    ("timing", "law"),
    [
        ({"kind": "poisson"}, stats.expon(scale=2)),
        ({"kind": "poisson", "rates": {"kind": "lognormal", "sigma": 0}}, stats.expon(scale=2)),
        ({"kind": "hawkes", "alpha": 0}, stats.expon(scale=2)),
        ({"kind": "power_law", "gamma": 3}, stats.pareto(2, scale=1)),
        ({"kind": "power_law", "gamma": 2.5}, stats.pareto(1.5, scale=2 / 3)),
    ],
)
def test_gaps_follow_their_distribution(timing, law):
    assert stats.kstest(gaps({**timing, "mean_interval": 2}), law.cdf).pvalue > UNLIKELY


def test_hawkes_time_rescaled_by_its_intensity_is_poisson():
    alpha, theta, mean = 0.7, 3.0, 2.0
    timing = {"kind": "hawkes", "alpha": alpha, "theta": theta, "mean_interval": mean}
    rescaled, fading = [], 1.0
    for gap in gaps(timing):
        rescaled.append((1 - alpha) / mean * gap + alpha * fading * -np.expm1(-theta * gap))
        fading = fading * np.exp(-theta * gap) + 1
    assert stats.kstest(rescaled, "expon").pvalue > UNLIKELY


@pytest.mark.parametrize("name", TIMINGS)
def test_timings_are_stationary_from_time_zero(name):
    early, late = (
        contacts(network(duration, graph=ring(LINKS), timing={**TIMINGS[name], "seed": duration}))
        for duration in (3, 43)
    )
    assert_alike(waits(early, 0, 3), waits(late, 40, 3))
    assert_alike(counts(early, 0, 1), counts(late, 40, 41))
    for start in (0, 0.25, 1):
        assert counts(early, start, start + 0.25).mean() == pytest.approx(0.25, rel=0.12)


@pytest.mark.parametrize(
    ("timing", "law", "arguments"),
    [
        ({"kind": "regular"}, "delta_distribution", (1,)),
        ({"kind": "poisson"}, "exponential_distribution", (1,)),
        ({"kind": "power_law", "gamma": 3}, "power_law_with_specified_mean", (3, 1)),
        (TIMINGS["hawkes"], "hawkes_univariate_exponential", (0.2, 0.8, 2)),
    ],
)
def test_counts_are_distributed_as_in_reticula(timing, law, arguments):
    """Reticula's links warm up first: in 0.10.1 its residual power law is not stationary."""
    ret = pytest.importorskip("reticula")
    links, warm_up = 3000, 40.25
    drawn = ret.random_link_activation_temporal_network(
        ret.cycle_graph[ret.int64](links),
        warm_up + 4,
        getattr(ret, law)[ret.double](*arguments),
        ret.mersenne_twister(0),
    )
    theirs = [
        sum(event.cause_time() > warm_up for event in line) for _, line in ret.link_timelines(drawn)
    ]
    ours = counts(contacts(network(4, graph=ring(LINKS), timing=timing)), 0, 4)
    assert_alike(ours, theirs + [0] * (links - len(theirs)))


def test_the_heaviest_tails_do_not_overflow():
    timing = {"kind": "power_law", "gamma": 2.001, "mean_interval": "1y"}
    block = contacts(network("100y", graph=ring(500), timing=timing))
    assert len(block) and block.time[0] >= 0 and block.time[-1] <= 100 * YEAR
    assert (np.diff(block.time) >= 0).all()


@pytest.mark.parametrize("name", ["regular", "poisson", "hawkes"])
def test_each_link_fires_at_its_own_rate(name):
    drawn = network(1000, graph=ring(300), timing={"kind": name, "rates": "lognormal"})
    links = drawn.links()
    expected = links.rate[np.argsort(ring_link(links))] * 1000
    assert links.rate.mean() == pytest.approx(1)
    assert np.log(links.rate).std() == pytest.approx(1, rel=0.15)
    found = np.bincount(ring_link(contacts(drawn)), minlength=300)
    assert (abs(found - expected) < 10 * np.sqrt(expected)).all()


@pytest.mark.parametrize("name", ["regular", "poisson", "hawkes"])
def test_a_daily_rhythm_shares_out_the_same_contacts(name):
    rhythm = {"kind": "daily", "hours": [0, 1, 3, 0], "start": "3h"}
    timing = {"kind": name, "mean_interval": "1h", "rhythm": rhythm}
    drawn = network("3d", graph=ring(3000), timing=timing)
    quarters = np.bincount((contacts(drawn).time + 3 * HOUR) % DAY // (6 * HOUR), minlength=4)
    assert quarters == pytest.approx(np.array([0, 1, 3, 0]) / 4 * 72 * 3000, rel=0.03)
    assert drawn.expected_contacts() == pytest.approx(72 * 3000)


def test_a_weekly_rhythm_starts_on_monday():
    rhythm = {"kind": "weekly", "days": [2, 1, 1, 1, 1, 1, 0]}
    timing = {"kind": "poisson", "mean_interval": "1h", "rhythm": rhythm}
    time = contacts(network("7d", graph=ring(1000), timing=timing)).time
    days = np.bincount(time // DAY, minlength=7)
    assert days == pytest.approx(np.array(rhythm["days"]) * 24_000, rel=0.03)
    hours = np.bincount(time % DAY // HOUR)
    assert hours[8:20].mean() / hours[:8].mean() == pytest.approx(10, rel=0.05)
