"""Attacks and defences against the plain simulator, ByzFL, and runs that are forked or resumed."""

import numpy as np
import pytest
import torch
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from devsim import Attack, Defence, Simulation
from tests.adversaries.plain_adversaries import Exposed, by_byzfl
from tests.plain import assert_agree, last
from tests.simulation.test_against_plain import BASELINES, PROTOCOLS
from tests.small import small, weights

ATTACKS = [
    {"kind": "label_flip"},
    {"kind": "label_flip", "source": 0, "target": 2, "merges": False, "start": 3, "end": 9},
    {"kind": "sign_flip", "scale": 2},
    {"kind": "noise", "deviation": 0.05, "start": 2},
    {"kind": "backdoor", "target": 1, "share": 0.5},
    {"kind": "backdoor", "size": 2, "replace": True, "start": 4, "memory": 2},
    {"kind": "backdoor", "replace": True, "omniscient": True},
    {"kind": "alie", "memory": 3},
    {"kind": "alie", "omniscient": True, "z": 1},
    {"kind": "free_rider", "end": 8},
    {"kind": "screen_aware"},
]
DEFENCES = [
    {"kind": "clipped_gossip", "peers": 3, "quantile": 0.5},
    {"kind": "clipped_gossip", "radius": 0.1},
    {"kind": "balance", "gamma": 0.25},
    {"kind": "screen", "samples": 5},
    {"kind": "median", "peers": 3},
    {"kind": "trimmed_mean", "max_age": 2.5},
    {"kind": "krum", "peers": 5},
    {"kind": "geometric_median"},
]


def attacked(attack, defence=None, changes=None):
    bad = {"devices": ["d1", "d4"], "attack": attack}
    base = {"contacts.devices": 8, "contacts.count": 90, "learning.init": "shared"}
    return small(base | {"groups": {"bad": bad}, "defence": defence} | (changes or {}))


def both(scenario):
    simulation, plain = Simulation(scenario, threads=2).run(), Exposed(scenario).run()
    is_iterated = any(one.kind == "geometric_median" for one in scenario.defence)
    assert_agree(simulation, plain, 1e-3 if is_iterated else 1e-9)
    return simulation, plain


def test_no_built_in_kind_is_left_out():
    for family, tested in (Attack, [*ATTACKS, {"kind": "honest"}]), (Defence, DEFENCES):
        built_in = {kind for kind, one in family.kinds.items() if one.is_built_in()}
        assert built_in <= {one["kind"] for one in tested}


@pytest.mark.parametrize("attack", ATTACKS, ids=str)
def test_each_attack_and_what_the_probe_says_of_it(attack):
    simulation, plain = both(attacked(attack, "screen", {"learning.loss": "balanced"}))
    honest, counts = [device for device in plain.devices if not device.attack], plain.messages
    accuracy = np.mean([plain.score(device, plain.task.data.test)[0] for device in honest])
    expected = {
        "accuracy": accuracy,
        "attacker_influence": np.mean([device.influence for device in honest]),
        "honest_refused": 1 - counts[False, "trust"] / counts[False, "all"],
    }
    if attack["kind"] != "free_rider":
        expected["poisoned_accepted"] = counts[True, "trust"] / counts[True, "all"]
    assert {name: last(simulation, name) for name in expected} == pytest.approx(expected)


@pytest.mark.parametrize("defence", DEFENCES, ids=str)
def test_each_defence(defence):
    simulation, plain = both(attacked({"kind": "sign_flip"}, defence))
    if Defence.parse(defence).defines("replace"):
        assert "poisoned_accepted" not in set(simulation.results.metrics.metric)
    else:
        accepted = plain.messages[True, "trust"] / plain.messages[True, "all"]
        assert 0 < accepted == pytest.approx(last(simulation, "poisoned_accepted")) != 1


@settings(phases=[Phase.generate])
@given(
    st.sampled_from(ATTACKS),
    st.lists(st.sampled_from(DEFENCES[:-1]), max_size=2, unique_by=lambda one: "peers" in one),
    st.fixed_dictionaries(
        {
            "seed": st.integers(0, 100),
            "protocol": st.sampled_from(["average", "decdiff", "rescaled", "age_weighted", "push"]),
            "channel": st.sampled_from([None, None, "quantise", {"kind": "layers", "only": "1"}]),
            "links": st.sampled_from([{}, {}, {"latency": 0.4, "loss": 0.2}]),
            "learning.model": st.sampled_from([{"kind": "mlp", "hidden": [9]}, "normed"]),
        }
    ),
)
def test_any_attack_defence_channel_and_protocol(attack, defences, changes):
    defences = [
        *{"inbox" if Defence.parse(one).extra_rows else str(one): one for one in defences}.values()
    ]
    both(attacked(attack, defences, changes))


@pytest.mark.parametrize("kind", ["median", "trimmed_mean", "krum", "geometric_median"])
@pytest.mark.parametrize("count", [5, 8, 21])
def test_aggregators_agree_with_byzfl(kind, count):
    aggregator = Defence.parse({"kind": kind, "attackers": (count - 3) // 2})
    models = torch.randn(count, 300, generator=torch.Generator().manual_seed(count)).double()
    models[: aggregator.attackers] *= 1e4
    before = models.clone()
    torch.testing.assert_close(aggregator.aggregate(list(models)), by_byzfl(aggregator, models))
    assert models.equal(before)


@pytest.mark.parametrize("k", range(len(ATTACKS)))
def test_attacks_and_defences_survive_a_fork_and_a_checkpoint(k, tmp_path):
    links = {"links": {"latency": 0.6} if k % 3 == 0 else {}, "learning.loss": "balanced"}
    scenario = attacked(ATTACKS[k], DEFENCES[k % len(DEFENCES)], links)
    whole = Simulation(scenario, threads=1).run()
    Simulation(scenario).run(3.2).fork().run(7.3).save(tmp_path / "saved")
    resumed = Simulation.load(tmp_path / "saved").run()
    np.testing.assert_array_equal(weights(resumed), weights(whole))
    assert resumed.results.metrics.equals(whole.results.metrics)


def test_a_fork_can_begin_an_attack_and_add_a_defence():
    group = {"devices": ["d1", "d4"], "attack": "sign_flip"}
    fork = Simulation(attacked(None, None, {"groups": {}})).run(4.5).fork({"groups.bad": group})
    planned = Simulation(attacked({"kind": "sign_flip", "start": 4.6})).run()
    np.testing.assert_allclose(weights(fork.fork().run()), weights(planned), atol=1e-12)
    assert last(fork.fork().run(), "attacker_influence") == last(planned, "attacker_influence")
    defended = fork.fork({"defence": "screen"}).run()
    late = fork.fork().run(9).fork({"defence": {"kind": "balance", "gamma": 1e-9}}).run()
    assert last(late, "poisoned_accepted") == 0
    assert last(defended, "poisoned_accepted") < last(planned, "poisoned_accepted") == 1
    np.testing.assert_array_equal(weights(Simulation(defended.scenario).run()), weights(defended))


def test_state_follows_the_rows_when_a_fork_reorders_them():
    """Noise of almost nothing is a channel, under which rows are in PyTorch's order."""
    scenario = attacked("alie", "median", {"protocol": "fedprox"})
    simulation = Simulation(scenario).run(6)
    fork = simulation.fork({"channel": {"kind": "noise", "deviation": 1e-30}})
    layouts = [one.devices[0].population.models.task.layout for one in (simulation, fork)]
    assert [layout.is_packed for layout in layouts] == [True, False]
    assert simulation.devices[0].state["anchor"].equal(fork.devices[0].state["anchor"])
    np.testing.assert_allclose(weights(fork.run()), weights(simulation.run()), atol=1e-12)


@pytest.mark.parametrize(
    "protocol",
    [one for one in PROTOCOLS + BASELINES if one["kind"] not in ("group", "central", "clipped")],
    ids=str,
)
def test_under_every_protocol_an_attack_that_overflows_is_measured_and_can_be_stopped(protocol):
    def honest_weights(defence):
        attack = {"kind": "noise", "deviation": 1e308}
        simulation = Simulation(attacked(attack, defence, {"protocol": protocol})).run()
        assert np.isfinite(simulation.results.metrics.query("metric == 'loss'").value).all()
        return simulation, np.delete(weights(simulation), [1, 4], 0)

    simulation, found = honest_weights(None)
    broken = np.sum(~np.isfinite(found).all(1))
    assert last(simulation, "devices_not_finite") >= broken
    assert (
        bool(broken)
        == bool(last(simulation, "messages_not_finite"))
        == simulation.settings.protocol.merges
    )
    assert any("knew nothing" in note for note in simulation.results.notes) == bool(broken)
    assert np.abs(honest_weights("screen")[1]).max() < 100
