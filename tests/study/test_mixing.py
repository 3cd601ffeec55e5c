import numpy as np
import pytest

import devsim
from devsim.contacts.network import Source
from devsim.contacts.recorded import Recorded
from devsim.core.errors import InputError
from devsim.diffusion import Diffusion
from devsim.study import mixing_report
from devsim.study.mixing_report import summary
from devsim.study.null_models import Question, compare_with_null_models
from tests.diffusion.networks import random_contacts, random_trace, trace


def with_a_straggler():
    """Twenty devices that mix at random, and a 21st that meets one of them at the very end."""
    return trace(21, [*random_contacts(20, 300, seed=0), (301, 0, 20)])


def test_the_high_school_mixes_in_its_known_times(real_data):
    school = Recorded(path=real_data / "sociopatterns/highschool_2012.csv.gz", core=True).read()
    hours = compare_with_null_models(school, Question(), jobs=2).models.seconds / 3600
    known = {"original": 203, "weight": 109, "activity": 101, "topology": 79}
    known |= {"timeline": 13, "link": 11, "link+timeline": 5.0}
    for model, expected in known.items():
        assert abs(hours[model] - expected) <= 0.25 * expected + 24 * (expected > 48), model


def test_a_straggler_is_found_and_blamed():
    network = with_a_straggler()
    found = compare_with_null_models(network, Question(replicates=2))
    assert found.threshold == pytest.approx(Diffusion(network).ipr([None]).ipr_excess.item())
    assert found.models.seconds["original"] == pytest.approx(301)
    sources = 1 / Diffusion(network).ipr_by_device()
    np.testing.assert_allclose(found.devices.sources[sources.index], sources)
    assert set(found.devices.index[:2]) == {"0", "20"}
    assert found.devices.loc["20", ["contacts", "peers"]].tolist() == [1, 1]
    factor = 301 / found.models.seconds["link+timeline"]
    assert factor > 1.5
    assert f"is {factor:.2g} times too optimistic" in summary(found)


def test_the_findings_do_not_depend_on_the_cores():
    one, three = (compare_with_null_models(with_a_straggler(), Question(2), n) for n in (1, 3))
    assert one.metrics.equals(three.metrics)


def test_nothing_is_extrapolated():
    found = compare_with_null_models(with_a_straggler(), Question(2, threshold=1e-3))
    assert np.isnan(found.models.seconds["original"])
    assert found.models.faster.isna().all()
    assert "does not reach the threshold" in summary(found)
    assert "times too optimistic" not in summary(found)


def test_a_trace_that_mixes_completely_is_not_timed_on_rounding_error():
    found = compare_with_null_models(random_trace(10, 5000), Question(4))
    assert found.models.seconds.max() < 400
    assert 0.7 < found.models.faster["link+timeline"] < 1.4


def test_a_trace_faster_than_random_is_not_called_slow():
    hypercube = [
        (8 * bit + k + 1, i, i | 1 << bit)
        for bit in range(4)
        for k, i in enumerate(i for i in range(16) if not i & 1 << bit)
    ]
    text = summary(compare_with_null_models(trace(16, hypercube), Question(1)))
    assert "not optimistic" in text
    assert "not reached" in text


@pytest.mark.parametrize("threshold", [0, -1, 1, float("nan")])
def test_a_threshold_out_of_range_is_refused(threshold):
    with pytest.raises(InputError, match="threshold must lie between"):
        compare_with_null_models(with_a_straggler(), Question(threshold=threshold))


def test_the_list_of_spreaders_is_what_the_selector_takes():
    contacts = {"kind": "trace", "name": "sample_sociopatterns"}
    groups = {"wide": {"devices": {"widest_influence": 2}}}
    simulation = devsim.Simulation(devsim.load({"contacts": contacts, "groups": groups}))
    found = compare_with_null_models(Source.parse(contacts).read(), Question(replicates=2))
    listed = found.spreading.dropna()
    assert sorted(listed.index[:2]) == sorted(simulation.groups["wide"])
    assert listed["alone"].iloc[0] == listed["together"].iloc[0] == found.spreading["alone"].max()
    assert listed.index[0] in mixing_report.summary(found).partition("influence alone")[2]
