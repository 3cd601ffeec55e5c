"""The probes that follow initial models: `ipr` and `influence`."""

import numpy as np
import pytest

from devsim.core.errors import InputError
from devsim.diffusion import Diffusion
from devsim.simulation.simulation import Simulation
from tests.small import small, weights

NO_TRAINING = {"learning.clock.start": "1h"}


def by_time(simulation, metric):
    table = simulation.results.devices.query("metric == @metric")
    return table.pivot(index="time", columns="device", values="value")


def overall(simulation, metric):
    return simulation.results.metrics.query("metric == @metric").set_index("time").value


@pytest.mark.parametrize("protocol", ["average", "decdiff", "push", "group", "size_weighted"])
def test_both_probes_follow_the_coefficients_that_the_models_got(protocol):
    probes = {"ipr": {"points": 1}, "influence": {"source": "d2", "points": 1}}
    changes = {"protocol": protocol, "probes": probes, "contacts.count": 8}
    simulation = Simulation(small(changes | NO_TRAINING))
    before = weights(simulation)
    matrix = np.linalg.lstsq(before.T, weights(simulation.run()).T)[0].T

    ipr = (matrix**2).sum(axis=1)
    assert 0.21 < ipr.mean() < 0.9
    np.testing.assert_allclose(by_time(simulation, "ipr"), [np.ones(5), ipr])
    np.testing.assert_allclose(overall(simulation, "ipr_excess"), [0.8, ipr.mean() - 0.2])
    np.testing.assert_allclose(by_time(simulation, "influence").loc[12], matrix[:, 2], atol=1e-12)
    has_kernel = "influence_kernel" in set(simulation.results.metrics.metric)
    assert has_kernel == (protocol in ("average", "decdiff"))


def test_a_run_reads_what_the_analysis_gives():
    probes = {"ipr": {"every": 3, "columns": 32}, "influence": {"every": 3}}
    changes = {"learning": None, "probes": probes, "protocol": {"weight": 0.2}}
    simulation = Simulation(small(changes)).run(until=4).fork().run()
    diffusion, times = Diffusion(simulation.network, weight=0.2, columns=32), range(0, 13, 3)

    for metric, expected in diffusion.ipr(times).items():
        np.testing.assert_allclose(overall(simulation, metric), expected)
    assert (overall(simulation, "ipr_error") > 0).all()
    np.testing.assert_allclose(by_time(simulation, "influence"), diffusion.spread("d0", times))
    np.testing.assert_allclose(
        by_time(simulation, "influence_kernel"), diffusion.expected_spread("d0", times), atol=1e-14
    )


def test_exact_overrides_a_sketch():
    scenario = small({"learning": None, "probes": {"ipr": {"columns": 8, "exact": True}}})
    assert (overall(Simulation(scenario).run(), "ipr_error") == 0).all()


def test_following_cannot_start_late_or_from_no_device():
    simulation = Simulation(small({"learning": None, "probes": {"ipr": {}}})).run(until=4)
    with pytest.raises(InputError, match="cannot be added or changed"):
        simulation.fork({"probes.ipr.columns": 8})
    with pytest.raises(InputError, match="No device has the id 'x'"):
        Simulation(small({"probes": {"influence": {"source": "x"}}}))


@pytest.mark.parametrize(("include_self", "weight"), [(True, 1 / 8), (False, 1 / 4)])
def test_decdiff_approaches_its_linear_limit(include_self, weight):
    """Eq. 12: the influences miss those of linear averaging in proportion to the models' gap."""

    def miss(size):
        changes = {
            "protocol": {"kind": "decdiff", "s": 4, "include_self": include_self},
            "learning.init": "shared",
            "impulse": {"size": size},
            "probes": {"influence": {"every": 2}},
        }
        simulation = Simulation(small(changes | NO_TRAINING)).run()
        linear = Diffusion(simulation.network, weight=weight)
        kernel = linear.expected_spread("d0", range(0, 13, 2))
        np.testing.assert_allclose(by_time(simulation, "influence_kernel"), kernel, atol=1e-14)
        return abs(by_time(simulation, "influence") - linear.spread("d0", kernel.index)).max(
            axis=None
        )

    far, near, nearer = miss(10), miss(1e-2), miss(1e-4)
    assert far > 0.05
    assert nearer < 1e-5
    assert near / nearer == pytest.approx(100, rel=0.02)
