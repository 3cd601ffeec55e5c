"""A user's model and data are their own after a run, and the same in every run."""

import copy
import random

import numpy as np
import pytest
import torch
from torch import nn

from devsim import InputError, Simulation
from devsim.learning import datasets
from devsim.simulation import decorators
from tests.small import small, weights

WIDTH = 36


def trained(build, **changes):
    decorators.model("own")(build)
    scenario = small({"learning.model": "own", "protocol": "isolated", "duration": 4} | changes)
    return weights(Simulation(scenario).run())


def head(classes):
    return nn.Sequential(nn.Tanh(), nn.Linear(5, classes))


def test_a_top_level_backbone_is_copied_for_each_device_and_left_as_it_was():
    backbone = nn.Sequential(nn.Flatten(), nn.Linear(WIDTH, 5), nn.BatchNorm1d(5))
    before = copy.deepcopy(backbone)
    expected = trained(lambda shape, classes: nn.Sequential(copy.deepcopy(before), head(classes)))
    for _ in range(2):
        found = trained(lambda shape, classes: nn.Sequential(backbone, head(classes)))
        np.testing.assert_array_equal(found, expected)
    torch.testing.assert_close(backbone.state_dict(), before.state_dict(), rtol=0, atol=0)


@pytest.mark.filterwarnings("ignore:.*weight_norm:FutureWarning")
@pytest.mark.parametrize("shared", ["module", "weight_norm", "memory"])
def test_whatever_is_shared_is_left_as_it_was(shared):
    layer = nn.Linear(WIDTH, 3).double()
    whole = nn.Sequential(
        nn.Flatten(), layer if shared != "weight_norm" else nn.utils.weight_norm(layer)
    )

    def build(shape, classes):
        if shared != "memory":
            return whole
        fresh = nn.Linear(WIDTH, 3)
        fresh.weight = nn.Parameter(layer.weight.data)
        return nn.Sequential(nn.Flatten(), fresh)

    before = copy.deepcopy(whole.state_dict())
    first = trained(build)
    np.testing.assert_array_equal(trained(build), first)
    assert np.ptp(first, axis=0).any()
    torch.testing.assert_close(whole.state_dict(), before, rtol=0, atol=0)


def test_a_closure_over_the_model_goes_on_seeing_its_layers():
    backbone = nn.Linear(WIDTH, 5)

    class Net(nn.Module):
        def __init__(self, classes, by_closure):
            super().__init__()
            self.first, self.rest = backbone, head(classes)
            self.closure = (lambda x: self.rest(self.first(x))) if by_closure else None

        def forward(self, x):
            x = x.flatten(1)
            return self.closure(x) if self.closure else self.rest(self.first(x))

    found, expected = (trained(lambda shape, classes: Net(classes, by)) for by in (True, False))  # noqa: B023
    np.testing.assert_array_equal(found, expected)


def test_a_model_that_goes_round_its_own_copy_is_refused():
    backbone = nn.Linear(WIDTH, 3).double()

    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.backbone = backbone

        def forward(self, x):
            return backbone(x.flatten(1))

    with pytest.raises(InputError, match="all devices would share"):
        trained(lambda shape, classes: Net())


def drawn_by(draw):
    def build(shape, classes):
        layer = nn.Linear(WIDTH, classes, bias=False)
        layer.weight.data = torch.tensor([[draw() for _ in range(WIDTH)] for _ in range(classes)])
        return nn.Sequential(nn.Flatten(), layer)

    return build


@pytest.mark.parametrize("draw", [np.random.rand, random.random])
def test_weights_from_numpy_or_python_are_repeatable_and_differ_by_device(draw):
    untrained = {"learning.init": "independent", "learning.optimizer.lr": 0}
    first = trained(drawn_by(draw), **untrained)
    draw()
    np.testing.assert_array_equal(trained(drawn_by(draw), **untrained), first)
    assert len(np.unique(first[:, 0])) == len(first)


def test_noise_from_numpy_in_the_forward_pass_is_repeatable():
    class Noisy(nn.Linear):
        def forward(self, x):
            return super().forward(x.flatten(1) + np.random.normal())  # noqa: NPY002

    first, second = (trained(lambda shape, classes: Noisy(WIDTH, classes)) for _ in range(2))
    np.testing.assert_array_equal(first, second)


def test_weights_from_a_generator_that_devsim_cannot_seed_are_refused():
    with pytest.raises(InputError, match="no run could be repeated"):
        trained(drawn_by(np.random.default_rng().random))


def test_a_data_set_drawn_at_random_is_the_same_in_every_process():
    @decorators.dataset("drawn")
    def drawn():
        x = torch.randn(40, 3) + np.random.rand()  # noqa: NPY002
        return torch.utils.data.random_split([(row, int(row[0] > 0)) for row in x], [30, 10])

    first = datasets.Dataset.parse("drawn").data().train.raw
    datasets._loaded.cache_clear()
    np.testing.assert_array_equal(datasets.Dataset.parse("drawn").data().train.raw, first)
