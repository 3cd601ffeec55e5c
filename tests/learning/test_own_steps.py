"""Users' own losses, optimisers, schedules and partitions."""

import numpy as np
import pytest
import torch
from torch.nn.functional import log_softmax

import devsim
from devsim import Simulation
from tests.small import small, weights


@devsim.loss("by_hand")
def by_hand(outputs, targets, scale: float = 1.0):
    return -scale * log_softmax(outputs, 1).gather(1, targets[:, None])


@devsim.optimizer("heavy_ball", moments=1)
def heavy_ball(weights, gradient, moments, lr, step, beta: float = 0.9):
    weights -= lr * moments[0].mul_(beta).add_(gradient)


@devsim.schedule("straight")
def straight(progress):
    return 1 - progress


@devsim.partition("by_label")
def by_label(labels, network, random, skip: int = 0):
    return labels + skip


@pytest.mark.parametrize("model", ["mlp", "normed"])
@pytest.mark.parametrize(
    ("own", "built_in"),
    [
        ({"learning.loss": {"kind": "by_hand", "scale": 2}}, {"learning.optimizer.lr": 0.1}),
        ({"learning.optimizer": "heavy_ball"}, {"learning.optimizer.momentum": 0.9}),
        ({"learning.optimizer.schedule": "straight"}, {"learning.optimizer.schedule": "linear"}),
    ],
    ids=["loss", "optimizer", "schedule"],
)
def test_it_trains_as_the_built_in_kind_that_it_copies(model, own, built_in):
    mine = Simulation(small({"learning.model": model} | own)).run(6).fork().run()
    expected = Simulation(small({"learning.model": model} | built_in)).run()
    np.testing.assert_allclose(weights(mine), weights(expected), atol=1e-9)


def test_a_partition_gives_out_the_samples():
    devices = Simulation(small({"learning.partition": {"kind": "by_label", "skip": 1}})).devices
    assert [set(device.samples % 3) for device in devices] == [set(), {0}, {1}, {2}, set()]
    with pytest.raises(devsim.InputError, match="from 0 to 4"):
        Simulation(small({"learning.partition": {"kind": "by_label", "skip": 3}}))


def test_mistakes_that_would_silently_stop_training_are_refused():
    devsim.optimizer("returns")(lambda weights, gradient, moments, lr, step: weights - gradient)
    devsim.schedule("negative")(lambda progress: 1 if progress < 0.5 else -1)
    devsim.partition("lists")(lambda labels, network, random: [[0], [1, 2]])
    for key, kind in (
        ("optimizer", "returns"),
        ("optimizer.schedule", "negative"),
        ("partition", "lists"),
    ):
        with pytest.raises(devsim.InputError, match=f"'{kind}'"):
            Simulation(small({f"learning.{key}": kind})).run()


@devsim.optimizer("langevin")
def langevin(weights, gradient, moments, lr, step):
    weights -= lr * gradient + 0.01 * torch.randn_like(weights)


@devsim.loss("shaky")
def shaky(outputs, targets):
    return by_hand(outputs + torch.randn_like(outputs), targets)


@pytest.mark.parametrize("own", [{"learning.optimizer": "langevin"}, {"learning.loss": "shaky"}])
def test_its_random_numbers_are_seeded(own):
    whole, forked = Simulation(small(own)).run(), Simulation(small(own)).run(5).fork().run()
    np.testing.assert_array_equal(weights(whole), weights(forked))
