"""DP-SGD against Opacus, the account against what was really done, and membership inference."""

import copy

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from opacus import GradSampleModule
from opacus.accountants import RDPAccountant
from opacus.optimizers import DPOptimizer
from scipy import stats
from sklearn.metrics import roc_auc_score
from torch import nn

import devsim
from devsim import InputError, Simulation
from devsim.backends import step
from devsim.learning.minibatches import minibatch
from devsim.learning.privacy import Privacy
from devsim.probes.membership import inference
from tests.adversaries.test_against_plain import attacked
from tests.plain import Plain, assert_agree, last
from tests.small import small, weights

pytestmark = pytest.mark.filterwarnings("ignore:Optimal order", "ignore:Full backward hook")

PRIVATE = {"learning.privacy": {"noise": 0.7, "clip": 1.5}, "learning.batch_size": 3}


class WithOpacus(Plain):
    def gradient(self, device, number, pool=None):
        held = self.task.holdings.of(device.index) if pool is None else pool
        device.drawn = number = getattr(device, "drawn", -1) + 1
        inputs, targets = self.minibatch(device, number, held)
        seed = (self.streams.key("privacy") + number * len(self.devices) + device.index) % 2**32
        privacy, module = self.learning.privacy, GradSampleModule(copy.deepcopy(device.module))
        optimizer = DPOptimizer(
            torch.optim.SGD(module.parameters()),
            noise_multiplier=privacy.noise,
            max_grad_norm=privacy.clip,
            expected_batch_size=min(self.learning.batch_size, len(held)),
            generator=torch.Generator().manual_seed(seed),
        )
        if len(targets):
            self.loss(module.train()(inputs), targets).backward()
        else:
            self.counts["empty"] += 1
            for parameter in module.parameters():
                parameter.grad_sample = parameter.new_zeros(0, *parameter.shape)
        optimizer.pre_step()
        for own, other in zip(device.module.parameters(), module.parameters(), strict=True):
            own.grad = other.grad
        return {}


class Branching(nn.Sequential):
    """`vmap` cannot follow this."""

    def forward(self, inputs):
        return super().forward(inputs) if inputs.isfinite().all() else None


@devsim.model("private_layers")
def private_layers(shape, classes, branches: bool = False):
    layers = nn.Conv2d(1, 4, 3), nn.GroupNorm(2, 4), nn.Tanh(), nn.Flatten(), nn.Linear(64, classes)
    return (Branching if branches else nn.Sequential)(*layers)


def epsilon_by_opacus(history, delta=1e-5):
    accountant = RDPAccountant()
    accountant.history = history
    return accountant.get_epsilon(delta)


@pytest.mark.parametrize(
    "changes",
    [
        {"learning.model.hidden": [9, 5], "learning.optimizer": {"kind": "adam", "clip": 1}},
        {"learning.model": "linear", "learning.loss": "mse", "probes": [], "protocol": "central"},
        {"learning.model": "private_layers", "learning.step_time": 0.3},
        {"learning.model": {"kind": "private_layers", "branches": True}},
    ],
    ids=str,
)
def test_steps_are_those_of_opacus(changes):
    scenario = small(PRIVATE | changes)
    plain = WithOpacus(scenario).run()
    assert plain.counts["empty"] or scenario.protocol.kind == "central"
    assert_agree(Simulation(scenario).run(), plain)


@pytest.mark.parametrize(
    ("rate", "steps", "published"), [(0.01, 1000, 2.1014), (32 / 337, 120, 8.1548)]
)
def test_known_epsilons(rate, steps, published):
    assert Privacy().spent(rate, steps) == pytest.approx(published, abs=5e-5)


@given(st.floats(0.4, 20), st.floats(1e-3, 1), st.integers(1, 10**5), st.sampled_from([None, 4.0]))
def test_searching_the_orders_finds_what_opacus_does(noise, rate, steps, count_noise):
    history = [(noise, rate, steps), *[(count_noise, 1, 1)] * bool(count_noise)]
    found = Privacy(noise=noise, count_noise=count_noise).spent(rate, steps)
    assert found == pytest.approx(epsilon_by_opacus(history), rel=1e-9)


def test_samples_join_a_minibatch_independently():
    simulation = Simulation(small(PRIVATE | {"learning.partition": "iid"}))
    sampler = simulation.devices[0].population.models.task.sampler
    batches = [minibatch(sampler, 2, number, 0) for number in range(4000)]
    sizes = np.bincount([min(len(batch), 7) for batch in batches])
    shares = np.diff([0, *stats.binom.cdf(range(7), 12, 3 / 12), 1])
    assert stats.chisquare(sizes, 4000 * shares).pvalue > 0.01
    _, joined = np.unique(np.concatenate(batches), return_counts=True)
    assert len(joined) == 12 and stats.chisquare(joined).pvalue > 0.01


class Greedy(devsim.Protocol):
    """It asks for gradients wherever it can, and counts those that it gets."""

    kind: str = "greedy"

    def setup(self, me):
        me.state["got"] = 0

    def gradient(self, me, gradient):
        again = me.gradient_at(me.weights)
        assert not again.equal(gradient)
        me.state["got"] += 1 + bool(again.any())
        return gradient

    def receive(self, me, peer, message):
        before = me.steps
        me.take_step()
        me.state["got"] += me.steps - before


@pytest.mark.parametrize("target", [None, 4.0])
def test_every_gradient_is_paid_for_and_a_target_is_never_passed(target):
    privacy = {"learning.privacy": {"epsilon": target, "count_noise": 3}, "protocol": "greedy"}
    simulation = Simulation(small(PRIVATE | privacy | {"learning.partition": "zipf"})).run()
    each = simulation.results.device_readings("epsilon").groupby("device").value.last()
    for device in simulation.devices:
        rate, got = min(3 / len(device.samples), 1), device.state["got"]
        spent, next_one = (epsilon_by_opacus([(1, rate, n), (3, 1, 1)]) for n in (got, got + 1))
        assert each[device.id] == pytest.approx(spent)
        assert not target or spent <= target < next_one
    assert last(simulation, "epsilon") == each.max()


@pytest.mark.parametrize("protocol", ["average", "union", "central"])
def test_training_stops_at_the_target_on_every_path_and_after_a_resume(protocol, tmp_path):
    changes = {
        "learning.privacy": {"epsilon": 4},
        "learning.partition": "iid",
        "protocol": protocol,
    }
    scenario = small(PRIVATE | changes | {"learning.clock.steps": 8})
    whole = Simulation(scenario).run()
    holders, rate = (1, 3 / 60) if protocol == "central" else (5, 3 / 12)
    steps = last(whole, "train_steps") / holders
    assert last(whole, "epsilon") == pytest.approx(epsilon_by_opacus([(1, rate, steps)]))
    assert last(whole, "epsilon") <= 4 < epsilon_by_opacus([(1, rate, steps + 1)])
    assert last(whole, "steps_declined") > 0
    Simulation(scenario, threads=1).run(0.7).save(tmp_path / "saved")
    np.testing.assert_array_equal(
        weights(Simulation.load(tmp_path / "saved").run()), weights(whole)
    )


class Counting(devsim.Protocol):
    kind: str = "counting"

    def setup(self, me):
        me.state["counts"], me.state["total"] = me.class_counts, me.sample_count


def test_counts_are_noisy_by_as_much_as_is_paid_for():
    changes = {"protocol": "counting", "learning.dataset.count": 30_000, "contacts.devices": 100}
    changes |= {"learning.partition": "iid", "learning.privacy": {"count_noise": 4}}
    devices = Simulation(small(changes)).devices
    true = np.array([np.bincount(device.samples % 3) for device in devices])
    told = np.array([device.state["counts"] for device in devices])
    assert (told - true).std() == pytest.approx(4, rel=0.12)
    assert [device.state["total"] for device in devices] == told.sum(1).tolist()


@pytest.mark.parametrize(
    "reading",
    [
        "data",
        "validation",
        "batch",
        "sample_count",
        "class_counts",
        "quick_loss(me.weights)",
        "evaluate(me.weights)",
    ],
)
def test_a_hook_cannot_read_samples(reading):
    class Prying(devsim.Protocol):
        kind: str = "prying"

        def after_step(self, me):
            eval(f"me.{reading}")

    with pytest.raises(InputError, match=r"learning\.privacy"):
        Simulation(
            small(PRIVATE | {"protocol": "prying", "learning.partition.validation": 0.2})
        ).run()


class OwnLoss(devsim.Protocol):
    kind: str = "own_loss"

    def loss(self, me, outputs, targets):
        return me.learning_loss(outputs, targets)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"learning.accept": {}}, "judges steps"),
        ({"learning.init": "pretrained"}, "pretrained"),
        ({"learning.loss": "balanced"}, "count_noise"),
        *(({"protocol": kind}, "count_noise") for kind in ("size_weighted", "cached", "fedavg")),
        ({"protocol": "own_loss"}, "hook `loss`"),
        ({"defence": "screen", "learning.init": "shared"}, "margin to null"),
        ({"tune": {"learning.optimizer.lr": [0.1, 1]}}, "Tuning reads"),
        ({"learning.partition": "shared"}, "same samples"),
        ({"learning.model": "normed"}, "BatchNorm"),
        ({"learning.model": "awkward"}, "buffer 'level'"),
        ({"learning.privacy": {"epsilon": 0.5}}, "first step"),
        ({"learning.privacy": {"count_noise": 1, "epsilon": 1}}, "counts alone"),
        ({"interventions": [{"at": 1, "set": {"learning.batch_size": 9}}]}, "cannot change"),
        ({"interventions": [{"at": 1, "set": {"protocol": "central"}}]}, "cannot change"),
        ({"interventions": [{"at": 1, "set": {"learning.privacy.noise": 2}}]}, "cannot change"),
        ({"interventions": [{"at": 1, "set": {"learning.loss": "balanced"}}]}, "count_noise"),
    ],
    ids=str,
)
def test_what_the_account_would_miss_is_refused(changes, message):
    with pytest.raises(InputError, match=message):
        Simulation(small(PRIVATE | changes))


def test_a_table_is_not_scaled_by_private_samples(tmp_path):
    rows = "".join(f"{k % 7},{k % 5},{k % 2}\n" for k in range(80))
    (tmp_path / "rows.csv").write_text(f"a,b,y\n{rows}")
    table = {"kind": "table", "path": tmp_path / "rows.csv", "target": "y"}
    with pytest.raises(InputError, match="scale set to false"):
        Simulation(small(PRIVATE | {"learning.dataset": table}))
    with pytest.raises(InputError, match="several samples"):
        Simulation(small(PRIVATE | {"learning.dataset": table | {"scale": False, "window": 2}}))
    unscaled = Simulation(small(PRIVATE | {"learning.dataset": table | {"scale": False}}))
    assert last(unscaled.run(), "epsilon") > 0


def test_inference_gives_the_auc_of_sklearn_and_the_rate_of_a_closed_form():
    random = np.random.default_rng(0)
    members, others = random.normal(-1, 1, 20_000).round(1), random.normal(0, 1, 20_000).round(1)
    auc, tpr = inference((members, 0 * members), (others, 0 * others), 0.01)
    assert auc == pytest.approx(
        roc_auc_score(np.repeat([0, 1], 20_000), np.append(members, others))
    )
    assert tpr == pytest.approx(stats.norm.cdf(stats.norm.ppf(0.01) + 1), abs=0.01)


def test_inference_gains_nothing_from_labels_or_from_few_non_members():
    random, found = np.random.default_rng(0), []
    for _ in range(3000):
        own, other = random.choice(2, 30, p=[0.9, 0.1]), np.repeat([0, 1], 10)
        found.append(inference(*((5 * y + random.random(len(y)), y) for y in (own, other)), 0.12))
    assert np.mean(found, 0) == pytest.approx([0.5, 0.12], rel=0.05)
    assert inference((own - 9.0, own), (other + 9.0, other), 0.1) == (1, 1)
    assert np.isnan(inference((own - 9.0, own), (other + 9.0, other), 0.01)[1])


@pytest.mark.parametrize("loss", ["cross_entropy", "mse"])
def test_the_probe_sees_memorising_and_privacy_stops_it(loss):
    """The labels of these samples have nothing to do with their pixels."""
    changes = {
        "protocol": "isolated",
        "learning.partition": {"kind": "iid", "test": 0.5 * (loss == "mse")},
    }
    changes |= {"learning.loss": loss, "learning.dataset.count": 200, "learning.clock.steps": 20}
    changes |= {"probes": {"membership": {"points": 1}}, "learning.model.hidden": [30]}
    open_run = Simulation(small(changes | {"learning.optimizer.lr": 0.05})).run()
    private = Simulation(small(changes | {"learning.privacy": {"noise": 20}})).run()
    assert last(open_run, "membership_auc") > 0.85
    assert last(private, "membership_auc") == pytest.approx(0.5, abs=0.1)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ({"learning.clock.steps": 4}, {"learning.clock.steps": 1}),
        ({"protocol": "opportunistic"}, {"protocol": "random_walk"}),
    ],
)
def test_no_minibatch_or_noise_comes_twice_after_a_fork(before, after, monkeypatch):
    drawn, draw = [], step.minibatch
    monkeypatch.setattr(step, "minibatch", lambda *given: drawn.append(given[1:3]) or draw(*given))
    scenario = small(PRIVATE | before | {"learning.privacy": {"count_noise": 2}})
    Simulation(scenario).run(6).fork(after).run()
    assert len(set(drawn)) == len(drawn) > 30


def test_epsilon_covers_an_honest_group_and_never_a_former_attacker():
    def epsilons(simulation):
        each = simulation.run().results.device_readings("epsilon").query("time == 12")
        return each.dropna().set_index("device").value.to_dict()

    everyone = epsilons(Simulation(attacked(None, None, PRIVATE)))
    assert epsilons(Simulation(attacked("honest", None, PRIVATE))) == everyone
    reformed = Simulation(attacked("noise", None, PRIVATE)).run(6).fork({"groups.bad.attack": None})
    assert everyone.keys() - epsilons(reformed).keys() == {"d1", "d4"}


class Choosy(devsim.Protocol):
    kind: str = "choosy"

    def wants_step(self, me):
        return int(me.now * 10) % 4 == 3


def test_a_declined_step_does_not_count_toward_the_target():
    changes = {"protocol": "choosy", "learning.clock.mean_interval": 0.1, "contacts.count": 2}
    changes |= {"learning.privacy": {"noise": 3, "epsilon": 3}}
    seldom, often = (
        Simulation(small(PRIVATE | changes | {"probes": {"epsilon": {"points": points}}})).run()
        for points in (1, 100)
    )
    np.testing.assert_array_equal(weights(seldom), weights(often))
