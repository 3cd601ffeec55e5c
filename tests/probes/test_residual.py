import numpy as np
import pytest
from scipy.linalg import expm

from devsim.core.errors import InputError
from devsim.core.time import SECOND
from devsim.diffusion import Diffusion, laplacian
from devsim.simulation.simulation import Simulation
from tests.small import small, weights


def struck(changes=None):
    probes = {"residual": {"every": 1, "coordinates": "all"}}
    impulse = {"at": 3, "device": "d1", "size": 2}
    return small({"impulse": impulse, "probes": probes} | (changes or {}))


def residuals(simulation, name):
    table = simulation.results.devices
    table = table[table.metric == f"residual_{name}"]
    return table.pivot(index="time", columns="device", values="value")


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"impulse.at": 0, "probes.residual.coordinates": 16},
        {"protocol": "decdiff", "learning.optimizer": "adam"},
        {"protocol": "push", "learning.model": "normed"},
        {"learning.accept": {"samples": 10}},
    ],
    ids=str,
)
def test_every_impulse_under_the_real_contacts_leaves_only_rounding(changes):
    simulation = Simulation(struck(changes)).run()
    assert residuals(simulation, "realised").max(axis=None) < 1e-12
    assert residuals(simulation, "empirical").loc[12].min() > 1e-3


@pytest.mark.parametrize("dense_up_to", [100, 0], ids=["dense", "sparse"])
def test_the_three_predictions_are_the_stated_formulas(dense_up_to, monkeypatch):
    monkeypatch.setattr(laplacian, "DENSE_UP_TO", dense_up_to)
    # Steps fall on multiples of 1.3 s and contacts on whole seconds, so each can be seen alone.
    clock = {"kind": "regular", "mean_interval": 1.3, "synchronised": True}
    scenario = struck({"learning.clock": clock, "protocol": {"weight": 0.3}})
    stepped = Simulation(scenario)
    start = weights(stepped.run(until=3))
    rates = laplacian.laplacian(stepped.network).toarray()
    kernel = expm(-0.3 * rates * 9) @ start
    superposed = kernel.copy()
    for time in np.arange(3, 10) * 13 / 10:
        before = weights(stepped.run(until=time - 1 / SECOND))
        superposed += expm(-0.3 * rates * (12 - time)) @ (weights(stepped.run(until=time)) - before)
    empirical = Diffusion(stepped.network, weight=0.3).matrix(since=3.5).to_numpy() @ start

    whole = Simulation(scenario).run()
    expected = {"empirical": empirical, "kernel": kernel, "superposed": superposed}
    for name, predicted in expected.items():
        found = residuals(whole, name)
        assert found.index.min() == 3
        assert (found.loc[3] == 0).all()
        distances = np.linalg.norm(weights(whole) - predicted, axis=1)
        np.testing.assert_allclose(found.loc[12], distances / 2)


def test_predictions_survive_forks_saving_and_threads(tmp_path):
    scenario = struck({"probes.residual": {"at": [10]}, "learning.accept": {"samples": 10}})
    whole = Simulation(scenario, threads=1).run()
    Simulation(scenario).run(until=2).fork().run(until=6.5).save(tmp_path / "saved")
    resumed = Simulation.load(tmp_path / "saved").run()
    for name in "empirical", "kernel", "superposed":
        np.testing.assert_allclose(residuals(resumed, name), residuals(whole, name), rtol=1e-9)
    assert Simulation(scenario, threads=3).run().results.devices.equals(whole.results.devices)


def test_the_fingerprint_can_change_before_the_impulse_and_not_after():
    probes = {"probes.residual.coordinates": 8}
    simulation = Simulation(struck()).run(until=2)
    changed = residuals(simulation.fork(probes).run(), "kernel")
    np.testing.assert_allclose(changed, residuals(Simulation(struck(probes)).run(), "kernel"))
    with pytest.raises(InputError, match="from 3 s on"):
        simulation.run(until=3).fork(probes)
