"""The GPU's store against the plain simulator and the CPU's."""

from itertools import cycle

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn

from devsim.backends.gpu import store
from devsim.core.errors import DivergedError
from devsim.simulation import Simulation, decorators
from tests.adversaries.test_against_plain import attacked
from tests.plain import Plain, assert_agree, last
from tests.simulation.test_against_plain import MODELS, OPTIMIZERS, PROTOCOLS, SCENARIOS
from tests.small import small, weights


@decorators.model("stackable_norm")
def stackable_norm(shape, classes, tracked: bool = True):
    """BatchNorm as it is by default, behind a last layer that starts at zero."""
    norm, last = nn.BatchNorm2d(2, track_running_stats=tracked), nn.Linear(32, classes)
    nn.init.zeros_(last.weight)
    return nn.Sequential(nn.Conv2d(shape[0], 2, 3, bias=False), norm, nn.Tanh(), nn.Flatten(), last)


class Masked(nn.Module):
    """Constant buffers of two types, and a tensor that is made as it runs."""

    def __init__(self, shape, classes):
        super().__init__()
        self.linear = nn.Linear(int(np.prod(shape)), classes)
        self.register_buffer("mask", torch.arange(shape[-1]) % 3 == 0)
        self.register_buffer("offset", torch.rand(classes))

    def forward(self, inputs):
        logits = self.linear(inputs.masked_fill(self.mask, 0).flatten(1))
        return logits + self.offset * torch.arange(len(self.offset))


@decorators.model("masked")
def masked(shape, classes):
    return Masked(shape, classes)


@decorators.protocol("branching")
def branching(own, peer):
    own.mul_(0.9)
    return own if own.sum() > peer.sum() else (own + peer) / 2


@decorators.protocol("noisy")
def noisy(own, peer):
    return torch.where(torch.rand_like(own) < 0.5, own, peer)


# Whether a model's steps are stacked, and whether short minibatches are padded.
ROUTES = {
    "linear": (MODELS["linear"], True, True),
    "dense": (MODELS["dense"], True, True),
    "cnn": (MODELS["cnn"], True, True),
    "masked": ({"learning.model": "masked"}, True, True),
    "awkward": (MODELS["awkward"], True, False),
    "norm": ({"learning.model": "stackable_norm"}, True, False),
    "untracked": ({"learning.model": {"kind": "stackable_norm", "tracked": False}}, True, False),
    "reads its count": (MODELS["batch norm"], False, False),
}
DROPOUT = MODELS["dropout"]


def on_gpu(changes):
    return Simulation(small(changes), device="cuda")


def both(changes, tolerance=1e-9):
    simulation, plain = on_gpu(changes).run(), Plain(small(changes)).run()
    assert_agree(simulation, plain, tolerance)
    return simulation, plain


def assert_same_readings(one, other):
    for table in "metrics", "devices":
        tables = (getattr(simulation.results, table) for simulation in (one, other))
        pd.testing.assert_frame_equal(*tables, rtol=1e-8, atol=1e-11)


@pytest.mark.parametrize(("model", "optimizer"), list(zip(ROUTES, cycle([2, 3]))))
def test_each_route_trains_and_scores_as_torch_does(gpu, model, optimizer):
    changes, *route = ROUTES[model]
    simulation, plain = both(changes | {"learning.optimizer": OPTIMIZERS[optimizer], "duration": 6})
    stack = simulation.devices[0].population.models._stack
    assert [stack.can_stack, stack.can_pad] == route
    sizes = plain.task.holdings.size
    assert sizes[sizes > 0].min() < 8 < sizes.max(), "Some minibatches must be short."
    scores = np.mean([plain.score(device, plain.task.data.test) for device in plain.devices], 0)
    assert [last(simulation, "accuracy"), last(simulation, "loss")] == pytest.approx(scores)


@pytest.mark.parametrize("model", ["dense", "cnn"])
def test_float32_is_not_rounded_further(gpu, model):
    both(MODELS[model] | {"learning.dtype": "float32", "duration": 5}, 2e-5)


@pytest.mark.parametrize("protocol", [*PROTOCOLS, {"kind": "branching"}], ids=str)
def test_each_protocol(gpu, protocol):
    changes = {"protocol": protocol, "contacts.devices": 7, "seed": 3, "duration": 8}
    if protocol["kind"] == "branching":
        cpu = Simulation(small(changes)).run()
        np.testing.assert_allclose(weights(on_gpu(changes).run()), weights(cpu), 1e-9, 1e-9)
    else:
        both(changes)


@pytest.mark.parametrize("model", ["dense", "norm", "reads its count"])
def test_a_rejected_step_restores_weights_buffers_and_optimiser(gpu, model):
    accept = {"learning.accept": {}, "learning.optimizer": OPTIMIZERS[3], "duration": 6}
    _, plain = both(ROUTES[model][0] | accept)
    assert 0 < plain.counts["accepted_steps"] < plain.counts["train_steps"]


def test_random_scenarios(gpu):
    @settings(max_examples=6)
    @given(SCENARIOS, st.sampled_from([changes for changes, *_ in ROUTES.values()]))
    def agree(changes, model):
        both(changes | model | {"duration": 4})

    agree()


def test_work_that_is_cut_up_to_fit_in_memory(gpu, monkeypatch):
    monkeypatch.setattr("devsim.backends.store.MOST_VALUES", 1)
    monkeypatch.setattr("devsim.backends.gpu.rounds.MOST_VALUES", 1)
    monkeypatch.setattr(store, "VALUES_AT_ONCE", 300)
    changes = {"protocol": "decdiff", "learning.accept": {"split": "test"}, "duration": 4}
    assert_same_readings(on_gpu(changes).run(), Simulation(small(changes)).run())


@pytest.mark.parametrize(
    "protocol", ["average", "decdiff", {"kind": "fedavg", "every": 3}], ids=str
)
def test_every_probe_and_intervention_reads_as_on_the_cpu(gpu, protocol):
    kinds = ["accuracy", "variance", "ipr", "influence", "residual"]
    changes = {
        "protocol": protocol,
        "probes": {kind: {"every": 4} for kind in kinds},
        "impulse": {"at": 2},
        "interventions": [{"at": 5, "impulse": {}, "set": {"learning.optimizer": "adam"}}],
    }
    assert_same_readings(on_gpu(changes).run(), Simulation(small(changes)).run())


@pytest.mark.parametrize("changes", [DROPOUT, {"protocol": "noisy"}], ids=["model", "protocol"])
def test_random_draws_are_seeded(gpu, changes):
    changes = changes | {"duration": 5}
    first, state = weights(on_gpu(changes).run()), torch.get_rng_state()
    np.testing.assert_array_equal(first, weights(on_gpu(changes).run(2).run()))
    assert torch.equal(state, torch.get_rng_state())
    if not gpu.is_cuda:  # CUDA has a generator of its own, and so other draws.
        np.testing.assert_allclose(first, weights(Simulation(small(changes)).run()), 1e-9, 1e-9)


@pytest.mark.parametrize("protocol", ["average", "cached", "top_k"])
def test_a_checkpoint_moves_between_devices_and_a_fork_stands_alone(gpu, tmp_path, protocol):
    changes = {"protocol": protocol, "learning.optimizer": "adam"} | ROUTES["norm"][0]
    whole, path = Simulation(small(changes)).run(), tmp_path / "saved"
    Simulation(small(changes)).run(3).save(path)
    moved = Simulation.load(path, device="cuda").run(7)
    moved.save(path)
    fork = moved.fork()
    assert fork.devices[0].population.models.gpu is gpu
    for simulation in fork, moved, Simulation.load(path):
        assert_same_readings(simulation.run(), whole)


@pytest.mark.parametrize("model", ["dense", "cnn"])
def test_slices_change_no_bit(gpu, model):
    changes = MODELS[model] | {"learning.dtype": "float32", "duration": 6}
    sliced = on_gpu(changes)
    for until in 1, 2.5, 4, 6:
        sliced.run(until)
    np.testing.assert_array_equal(weights(sliced), weights(on_gpu(changes).run()))


@decorators.protocol("exploding")
def exploding(own, peer):
    return (own + peer) * 1e200


@pytest.mark.parametrize("changes", [{"learning.optimizer.lr": 1e200}, {"protocol": "exploding"}])
def test_divergence_names_the_same_device_and_time(gpu, changes):
    messages = []
    for device in "cpu", "cuda":
        with pytest.raises(DivergedError) as failure:
            Simulation(small(changes), device=device).run()
        messages.append(str(failure.value))
    assert messages[0] == messages[1]


@pytest.mark.parametrize(
    ("attack", "defence", "changes"),
    [
        ("sign_flip", ["screen", "geometric_median"], {"probes.membership.points": 1}),
        ("label_flip", "clipped_gossip", {"learning.loss": "balanced"}),
        ("alie", "balance", {"learning.privacy": {"noise": 0.01, "clip": 1e-3}}),
    ],
)
def test_attacks_defences_and_privacy(gpu, attack, defence, changes):
    """A GPU draws other noise, so there is very little of it."""
    scenario = attacked(attack, defence, changes | {"duration": 5})
    on_cpu, on_gpu = (Simulation(scenario, device=device).run() for device in ("cpu", "cuda"))
    np.testing.assert_allclose(weights(on_gpu), weights(on_cpu), atol=1e-5)
    assert on_gpu.results.metrics.metric.equals(on_cpu.results.metrics.metric)
