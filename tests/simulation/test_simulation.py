import gc
import subprocess
import sys
import weakref

import numpy as np
import pandas as pd
import pytest
import torch

from devsim.backends.store import ModelStore
from devsim.core import store
from devsim.core.errors import DevsimError, DivergedError, InputError
from devsim.core.time import SECOND
from devsim.engine import engine
from devsim.simulation import Simulation, decorators, estimate
from tests.plain import Plain, last
from tests.small import small, weights

HARSH = {
    "links": {"bandwidth": "40kbit/s", "loss": 0.1, "contact_duration": 2},
    "churn": {"online": 6, "offline": 1},
    "energy": {"per_step": 1},
    "policy.cooldown": 2,
}
CASES = {
    "average": {"probes.ipr": {"every": 1}},
    "decdiff, adam": {"protocol": "decdiff", "learning.optimizer": "adam"},
    "dropout": {"learning.model": {"kind": "normed", "dropout": 0.3}},
    "cached": {"protocol": {"kind": "cached", "max_age": 3}},
    "top_k": {"protocol": "top_k"},
    "fedavg": {"protocol": {"kind": "fedavg", "every": 2}, "churn": HARSH["churn"]},
    "harsh": HARSH | {"protocol": "push_sum"},
    "impulse": {"impulse": {"at": 4, "device": "d2"}},
    "generated": {
        "contacts": {"kind": "synthetic", "graph": {"kind": "complete", "nodes": 4}},
        "duration": 12,
    },
}


def assert_same(one, other):
    np.testing.assert_array_equal(weights(one), weights(other))
    pd.testing.assert_frame_equal(one.results.metrics, other.results.metrics, check_exact=True)
    pd.testing.assert_frame_equal(one.results.devices, other.results.devices, check_exact=True)


@pytest.mark.parametrize("case", CASES)
def test_slices_forks_checkpoints_and_threads_change_no_bit(case, tmp_path, monkeypatch):
    scenario = small(CASES[case] | {"learning.dtype": "float32"})
    unbroken = Simulation(scenario, threads=1).run()
    sliced = Simulation(scenario, threads=3)
    for until in (0, 0, 0.5, 4, 5):
        sliced.run(until)
    fork = sliced.fork()
    sliced.save(tmp_path / "saved")
    assert_same(sliced.run(), unbroken)
    assert_same(fork.run(7.3).fork().run(), unbroken)
    assert_same(Simulation.load(tmp_path / "saved").run(), unbroken)
    monkeypatch.setattr(engine, "QUEUED_CONTACTS", 1)
    assert_same(Simulation(scenario).run(), unbroken)


def test_more_probes_change_nothing():
    more = small({"probes": {"ipr": {"every": 0.3}, "accuracy": {"every": 1}}})
    np.testing.assert_array_equal(
        weights(Simulation(more).run()), weights(Simulation(small()).run())
    )


def test_replicates_and_seeds_differ_and_global_randomness_is_untouched():
    before = torch.get_rng_state()
    scenario = small(CASES["dropout"])
    runs = [
        Simulation(scenario),
        Simulation(scenario, 1),
        Simulation(small(CASES["dropout"] | {"seed": 1})),
    ]
    assert len({weights(run.run()).tobytes() for run in runs}) == 3
    assert torch.equal(before, torch.get_rng_state())


def test_the_protocol_changes_no_contact_clock_or_minibatch(monkeypatch):
    def events(protocol):
        seen, train = [], ModelStore.train

        def spy(models, steps, sampler=None):
            seen.extend(zip(steps.time, steps.device, steps.number, strict=True))
            return train(models, steps, sampler)

        with monkeypatch.context() as patch:
            patch.setattr(ModelStore, "train", spy)
            simulation = Simulation(small({"protocol": protocol}))
            start = weights(simulation).tolist()
            simulation.run()
        task = simulation.devices[0].population.models.task
        contacts = [(*b.time, *b.first, *b.second) for b in simulation.network.blocks()]
        held = [device.samples.tolist() for device in simulation.devices]
        return sorted(seen), contacts, held, task.sampler.key, start

    assert events("average")[0]
    assert events("average") == events("decdiff") == events("isolated")


def test_a_fork_leaves_its_parent_alone_and_shares_its_past():
    parent = Simulation(small()).run(5)
    fork = parent.fork({"protocol": "isolated", "learning.optimizer": "adam"}).run()
    assert_same(parent.run(), Simulation(small()).run())
    ours, theirs = (
        run.results.metrics.query("metric == 'variance'").value.tolist() for run in (parent, fork)
    )
    assert ours[:2] == theirs[:2]
    assert ours[-1] < theirs[-1]
    assert last(parent, "train_steps") == last(fork, "train_steps")


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"learning.model.hidden": [4]}, "learning.model.hidden cannot change"),
        ({"seed": 9}, "seed cannot change"),
        ({"duration": 1}, "before now"),
        ({"contacts.devices": 3}, "contacts.devices cannot change"),
        ({"probes.ipr": {}}, "cannot be added"),
    ],
)
def test_a_fork_refuses_what_would_rewrite_the_past(changes, message):
    with pytest.raises(InputError, match=message):
        Simulation(small()).run(5).fork(changes)


def test_probes_read_before_events_at_zero_and_after_them_at_the_end():
    simulation = Simulation(
        small({"contacts.count": 200, "probes": {"ipr": {"at": [3, 12, 99]}}})
    ).run()
    times = next(simulation.network.blocks()).time / SECOND
    counts = simulation.results.metrics.query("metric == 'contacts'")
    assert {0, 3, 12} <= set(times)
    assert counts.time.tolist() == [0, 3, 12]
    assert counts.value.tolist() == [0, np.sum(times <= 3), len(times)]


@pytest.mark.parametrize("protocol", ["average", "decdiff", "group", "partitioned", "quantised"])
def test_symmetric_rules_conserve_the_mean(protocol):
    simulation = Simulation(small({"protocol": protocol, "learning.clock.start": "1d"}))
    before = weights(simulation)
    after = weights(simulation.run())
    np.testing.assert_allclose(after.mean(0), before.mean(0), atol=1e-14)
    assert after.var(0).mean() < 0.5 * before.var(0).mean()


def test_variances_are_those_of_the_weights():
    simulation = Simulation(small({"learning.model.hidden": [200]})).run()
    rows = weights(simulation)
    assert last(simulation, "variance") == pytest.approx(rows.var(0).mean(), rel=1e-9)
    within = simulation.results.devices.query("metric == 'variance_within' and time == 12")
    assert within.device.tolist() == [device.id for device in simulation.devices]
    np.testing.assert_allclose(within.value, rows.var(1))


@pytest.mark.parametrize("protocol", ["average", "decdiff", "group"])
def test_without_training_variance_falls_with_ipr(protocol):
    changes = {"protocol": protocol, "learning.clock.start": "1d", "learning.model.hidden": [1000]}
    probes = {"ipr": {"every": 2}, "variance": {"every": 2}}
    table = (
        Simulation(small(changes | {"probes": probes, "contacts.devices": 12}))
        .run()
        .results.metrics
    )
    curves = table.pivot(index="time", columns="metric", values="value")
    ratio = curves.variance / curves.ipr_excess
    assert curves.ipr_excess.iloc[-1] < 0.7 * curves.ipr_excess.iloc[0]
    np.testing.assert_allclose(ratio, ratio.iloc[0], rtol=0.03)


def test_ideal_links_give_the_instantaneous_result():
    through_the_gate = Simulation(small({"energy": {"per_step": 1}})).run()
    direct = Simulation(small()).run()
    np.testing.assert_array_equal(weights(through_the_gate), weights(direct))
    assert last(through_the_gate, "exchanges_finished") == last(direct, "contacts")
    assert last(through_the_gate, "bytes") == last(direct, "bytes") > 0


@pytest.mark.parametrize("seed", range(4))
def test_an_offline_device_never_changes(seed):
    changes = {"seed": seed, "churn": {"online": 4, "offline": 4}, "links.latency": 0.4}
    simulation = Simulation(small(changes)).run(0)
    population, still = simulation.devices[0].population, 0
    for until in np.arange(1, 49) / 4:
        spell, before = (
            population.state.arrays["links/spells"][0].copy(),
            population.models.weights.copy(),
        )
        simulation.run(until)
        away = ~population.online & (population.state.arrays["links/spells"][0] == spell)
        np.testing.assert_array_equal(population.models.weights[away], before[away])
        still += away.sum()
    assert still > 30
    assert last(simulation, "train_steps") > 0


@pytest.mark.parametrize("model", ["mlp", "awkward"])
def test_divergence_names_the_earliest_device_and_time_and_keeps_readings(model):
    blow_up = {"learning.optimizer": {"lr": 1e15, "weight_decay": 1}, "learning.dtype": "float32"}
    scenario = small(blow_up | {"learning.model": model, "probes": {"variance": {"points": 1}}})

    class Watched(Plain):
        def step(self, device, *rest):
            super().step(device, *rest)
            if not all(tensor.isfinite().all() for tensor in device.tensors().values()):
                raise FloatingPointError(f"device d{device.index} .* at {self.now / 1e9:.4g} s")

    with pytest.raises(FloatingPointError) as expected:
        Watched(scenario).run()
    simulation = Simulation(scenario)
    with pytest.raises(DivergedError, match=str(expected.value)):
        simulation.run()
    assert set(simulation.results.metrics.time) == {0}
    with pytest.raises(DevsimError, match="failed or was interrupted"):
        simulation.run()


def test_a_damaged_or_newer_checkpoint_is_refused(tmp_path, monkeypatch):
    path, simulation = tmp_path / "saved", Simulation(small()).run(3)
    simulation.save(path)
    whole = path.read_bytes()
    for place in np.random.default_rng(0).integers(len(whole), size=40):
        path.write_bytes(whole[:place] + bytes([whole[place] ^ 4]) + whole[place + 1 :])
        with pytest.raises(InputError):
            Simulation.load(path)
    path.write_bytes(whole[:-9])
    with pytest.raises(InputError, match="damaged"):
        Simulation.load(path)
    with monkeypatch.context() as patch:
        patch.setattr(store, "FORMAT", 99)
        simulation.save(path)
    with pytest.raises(InputError, match="format 99"):
        Simulation.load(path)


def test_a_run_too_large_for_memory_is_refused_with_the_estimate():
    graph = {"kind": "ring", "nodes": 200_000}
    changes = {"contacts": {"kind": "synthetic", "graph": graph}, "duration": 1}
    scenario = small(changes | {"learning.model.hidden": [60_000]})
    with pytest.raises(InputError, match=rf"needs about {estimate(scenario).memory / 1e12:.1f} TB"):
        Simulation(scenario)


def test_a_mixing_only_run_never_imports_torch():
    program = """
import sys, devsim
contacts = {"kind": "synthetic", "graph": {"kind": "complete", "nodes": 5}}
results = devsim.run(devsim.load({"contacts": contacts, "duration": 2, "links": {"loss": 0.1}}))
assert "ipr" in set(results.metrics.metric) and "torch" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", program], check=True)


def test_a_users_random_protocol_repeats_and_a_users_probe_is_recorded():
    @decorators.protocol("noisy")
    def noisy(own, peer):
        return (own + peer) / 2 + 0.01 * torch.randn_like(own)

    @decorators.probe("held")
    def held(device, factor=1):
        return factor * len(device.samples)

    scenario = small({"protocol": "noisy", "probes": {"held": {"factor": 2, "points": 1}}})
    simulation = Simulation(scenario).run()
    assert_same(simulation, Simulation(scenario, threads=1).run(3).run())
    assert last(simulation, "held") == 2 * 60 / 5


def test_a_users_protocol_that_gives_nan_or_the_wrong_shape_is_named():
    decorators.protocol("nan")(lambda own, peer: own * torch.nan)
    decorators.protocol("sum")(lambda own, peer: own.sum())
    with pytest.raises(DivergedError):
        Simulation(small({"protocol": "nan"})).run()
    with pytest.raises(InputError, match=r"'sum' failed .* must be a tensor of shape"):
        Simulation(small({"protocol": "sum"})).run()


def test_a_dropped_simulation_frees_its_models_without_the_garbage_collector():
    Simulation(small()).run()  # Compiling leaves frames behind.
    gc.disable()
    try:
        simulation = Simulation(small()).run(5)
        models = weakref.ref(simulation.devices[0].population.models.weights)
        del simulation
        assert models() is None
    finally:
        gc.enable()
