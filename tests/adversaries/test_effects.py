"""What attacks and defences do, and how a user writes and misuses them."""

import numpy as np
import pytest
import torch

import devsim
from devsim import InputError, Simulation
from devsim.diffusion.spreading import influences
from tests.adversaries.test_against_plain import attacked
from tests.plain import last
from tests.small import small, weights

DIGITS = {
    "duration": "6h",
    "contacts": {"kind": "synthetic", "graph": {"kind": "ring", "nodes": 12}},
    "learning": {
        "partition": {"kind": "shards"},
        "model": {"kind": "mlp", "hidden": [16]},
        "optimizer": {"lr": 0.2},
        "loss": "balanced",
        "clock": {"mean_interval": "5min"},
    },
    "probes": {"accuracy": {"points": 1}, "attack": {"points": 1}},
    "groups": {"bad": {"devices": ["0", "4", "8"], "attack": "honest"}},
}


def on_digits(attack, defence=None):
    changes = {"groups.bad.attack": attack, "defence": defence}
    changes["contacts.timing"] = {"kind": "poisson", "mean_interval": "10min"}
    return Simulation(devsim.load(DIGITS, changes), threads=1).run()


@pytest.fixture(scope="module")
def clean():
    return last(on_digits("honest"), "accuracy")


@pytest.mark.parametrize(
    "attack",
    ["label_flip", "sign_flip", "noise", {"kind": "alie", "z": 3}, "free_rider", "screen_aware"],
    ids=str,
)
def test_each_attack_does_harm(attack, clean):
    assert last(on_digits(attack), "accuracy") < clean - 0.02


def test_a_backdoor_takes_hold_and_is_absent_until_it_starts():
    planted, late = on_digits("backdoor"), on_digits({"kind": "backdoor", "start": "1d"})
    tried = late.fork({"groups.bad.attack": "honest", "probes.attack.backdoor": "backdoor"}, at=0)
    assert last(tried.run(), "backdoor_success") == pytest.approx(
        last(late, "backdoor_success"), abs=0.01
    )
    assert any("backdoor" in note for note in planted.results.notes)
    assert last(planted, "backdoor_success") > 0.3 + last(late, "backdoor_success")
    test = planted.devices[1].population.models.task.data.test
    inputs = torch.tensor(test.inputs("f4")[test.targets != 0])
    inputs[..., 5:, 5:] = 3
    devices = planted.results.device_readings("backdoor_success").groupby("device").value.last()
    expected = (planted.devices[1].model(inputs).argmax(1) == 0).double().mean()
    assert devices[planted.devices[1].id] == pytest.approx(float(expected), abs=0.01)


def test_the_screen_does_as_well_under_noise_as_if_the_attackers_sent_nothing(clean):
    assert last(on_digits("noise", "screen"), "accuracy") == pytest.approx(
        last(on_digits("free_rider"), "accuracy"), abs=0.02
    )
    assert last(on_digits("honest", "screen"), "accuracy") > clean - 0.01


@pytest.mark.parametrize("omniscient", [False, True])
def test_replacement_leaves_the_victim_with_the_attackers_model(omniscient):
    attack = {"kind": "backdoor", "replace": True, "omniscient": omniscient}
    changes = {"contacts.devices": 2, "groups.bad.devices": ["d0"], "learning.init": "independent"}
    scenario = attacked(attack, None, changes | {"learning.clock.start": "1d"})
    simulation = Simulation(scenario)
    before, second_contact = weights(simulation), simulation.network.contacts.time[1 - omniscient]
    after = weights(simulation.run(second_contact / 1e9))
    np.testing.assert_allclose(after, before[[0, 0]], atol=1e-15)


def test_an_honest_group_changes_only_who_is_in_the_means():
    marked, plain = (Simulation(attacked(one)).run() for one in ("honest", None))
    np.testing.assert_array_equal(weights(marked), weights(plain))
    each = plain.results.device_readings("accuracy").groupby("device").value.last()
    assert last(marked, "accuracy") == pytest.approx(each.drop(["d1", "d4"]).mean())
    assert last(marked, "accuracy/bad") == pytest.approx(each[["d1", "d4"]].mean())


def test_a_server_takes_the_aggregate_in_place_of_its_mean():
    changes = {"protocol": {"kind": "fedavg", "every": 12}, "learning.partition": "iid"}
    served = Simulation(attacked({"kind": "sign_flip", "scale": 3}, "median", changes))
    start = weights(served)[0]
    sent = weights(Simulation(attacked(None, None, changes | {"protocol": "isolated"})).run())
    sent[[1, 4]] = start - 3 * (sent[[1, 4]] - start)
    np.testing.assert_allclose(weights(served.run())[0], np.median(sent, 0), atol=1e-12)


def test_weights_that_overflow_before_any_attack_still_end_the_run():
    scenario = attacked({"kind": "noise", "start": 11}, None, {"learning.optimizer.lr": 1e200})
    with pytest.raises(devsim.DivergedError):
        Simulation(scenario).run()
    cancelled = Simulation(attacked({"kind": "noise", "start": 5})).run(2)
    with pytest.raises(devsim.DivergedError):
        cancelled.fork({"groups.bad.attack": None}).run(6).fork(
            {"learning.optimizer.lr": 1e200}
        ).run()


def test_finite_weights_whose_outputs_overflow_are_counted():
    attack = {"kind": "noise", "deviation": 1e25, "start": 10}
    changes = {"learning.dtype": "float32", "learning.clock.start": "1d"}
    simulation = Simulation(attacked(attack, None, changes)).run()
    assert np.isfinite(weights(simulation)).all() and last(simulation, "devices_not_finite") > 0


@pytest.mark.parametrize(
    ("protocol", "held", "total"), [("push_sum", "mass", 8), ("random_walk", "holds", 2)]
)
def test_a_refusal_destroys_neither_mass_nor_walks(protocol, held, total):
    simulation = Simulation(attacked("honest", "krum", {"protocol": protocol})).run()
    assert sum(device.state[held] for device in simulation.devices) == pytest.approx(total)


@devsim.attack("mirror")
def mirror(me, peer, weights, scale: float = 1.0):
    return me.common_start - scale * (weights - me.common_start)


@devsim.defence("near")
def near(me, peer, weights, radius: float = 0.1):
    return min(radius / float(weights.dist(me.weights)), 1)


def test_a_users_own_are_a_few_lines():
    own = attacked({"kind": "mirror", "scale": 2, "start": 3}, "near")
    built_in = attacked(
        {"kind": "sign_flip", "scale": 2, "start": 3}, {"kind": "clipped_gossip", "radius": 0.1}
    )
    np.testing.assert_allclose(
        *(weights(Simulation(one).run()) for one in (own, built_in)), atol=1e-12
    )


class Boaster(devsim.Attack):
    kind: str = "boaster"

    def setup(self, me):
        me.state["age"] = 10**9

    def send(self, me, peer, message):
        return {**message, "age": me.state["age"]}


def test_an_attack_can_lie_about_numbers_and_has_a_state_of_its_own():
    simulation = Simulation(attacked("boaster", None, {"protocol": "age_weighted"}))
    assert simulation.devices[1].state["age"] == 0
    assert simulation.run().devices[0].state["age"] >= 10**9


class SendsUpdates(devsim.Protocol):
    kind: str = "sends_updates"
    name: str = "update"

    def send(self, me, peer):
        return {self.name: me.weights - me.common_start}

    def receive(self, me, peer, message):
        me.state["longest"] = max(me.state.get("longest", 0), float(message[self.name].norm()))


def test_an_update_is_judged_as_the_model_that_it_leads_to():
    def longest(defence):
        scenario = attacked("noise", defence, {"protocol": "sends_updates"})
        return max(device.state["longest"] for device in Simulation(scenario).run().devices)

    assert longest(None) > 5
    assert longest({"kind": "clipped_gossip", "radius": 0.01}) == pytest.approx(0.01)


@pytest.mark.parametrize(("attack", "defence"), [("noise", None), (None, "screen")])
def test_a_message_never_slips_past_for_its_name(attack, defence):
    scenario = attacked(attack, defence, {"protocol": {"kind": "sends_updates", "name": "mine"}})
    with pytest.raises(InputError, match="cannot tell what 'mine' is"):
        Simulation(scenario).run()


def test_mistakes_in_hooks_name_their_owner_and_line():
    @devsim.attack("short")
    def short(me, peer, weights):
        return weights[:3]

    @devsim.attack("forgetful")
    def forgetful(me, peer, weights):
        weights.neg_()

    with pytest.raises(InputError, match=r"'poison' of 'forgetful'.*not None"):
        Simulation(attacked("forgetful")).run()

    class Idle(devsim.Defence):
        kind: str = "idle"

        def accept(self, me, peer, weights):
            return False

    with pytest.raises(InputError, match="does nothing"):
        attacked(None, "idle")

    class Beyond(devsim.Attack):
        kind: str = "beyond"

        def samples(self, me, inputs, targets):
            return inputs, targets + 10

    with pytest.raises(InputError, match=r"'samples' of 'beyond'.*from 0 to 2"):
        Simulation(attacked("beyond")).run()

    @devsim.defence("silent")
    def silent(me, peer, weights):
        pass

    with pytest.raises(
        InputError, match=r"test_effects.py, line \d+: The hook 'poison' of 'short'.*shape"
    ):
        Simulation(attacked("short")).run()
    with pytest.raises(
        InputError, match=r"test_effects.py, line \d+: The hook 'trust' of 'silent'.*True"
    ):
        Simulation(attacked(None, "silent")).run()


@pytest.mark.parametrize(
    ("attack", "defence", "changes", "message"),
    [
        ("noise", None, {"protocol": "central"}, "'central' has none"),
        (None, "screen", {"learning.init": "independent"}, "start from one model"),
        (None, {"kind": "krum", "peers": 3}, {}, "at least 4 `peers`"),
        (None, {"kind": "krum", "attackers": 3}, {"protocol": "fedavg"}, "needs 9 models"),
        (None, "median", {"probes": "ipr"}, "one weight for each merge"),
        ({"kind": "noise", "start": 5, "end": 2}, None, {}, "after the start"),
        ({"kind": "backdoor", "target": 3}, None, {}, "from 0 to 2"),
        ({"kind": "label_flip", "source": 1}, None, {}, "both `source` and `target`"),
        ("label_flip", None, {"learning.loss": "mse", "probes": []}, "targets are values"),
        ("noise", None, {"groups.bad.devices": "all"}, "Every device is an attacker"),
        (
            "noise",
            None,
            {"interventions": [{"at": 1, "set": {"groups.bad.devices": ["d0"]}}]},
            "Who is in",
        ),
    ],
)
def test_what_cannot_work_is_refused_before_the_run(attack, defence, changes, message):
    with pytest.raises(InputError, match=message):
        Simulation(attacked(attack, defence, changes))


def test_the_selector_adds_the_device_that_most_raises_the_attackers_influence():
    def influence(devices):
        changes = {"contacts.devices": 9, "probes": {"attack": {"points": 8}}}
        run = Simulation(small(changes | {"groups.bad": {"devices": devices, "attack": "noise"}}))
        table = run.run().results.metrics
        return table.query("metric == 'attacker_influence' and time > 0").value.mean(), run

    chosen, ids = [], [f"d{k}" for k in range(9)]
    for count in (1, 2):
        best, device = max((influence([*chosen, one])[0], one) for one in ids if one not in chosen)
        found, run = influence({"widest_influence": count})
        allies = np.array([ids.index(one) for one in chosen], int)
        (predicted,) = influences(run.network, np.array([ids.index(device)]), allies)
        assert run.groups["bad"] == sorted([*chosen, device])
        assert found == best == pytest.approx(predicted, rel=1e-5)
        chosen.append(device)
