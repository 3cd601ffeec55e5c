"""Replayed gradients against autograd."""

import random

import numpy as np
import pytest
import torch
from torch import nn

import devsim
from devsim.backends import replayed
from tests.plain import Plain, assert_agree
from tests.small import small, weights


class Odd(nn.Module):
    def __init__(self, how):
        super().__init__()
        self.how, self.calls = how, 0
        self.first, self.last = nn.Linear(36, 6), nn.Linear(6, 3)
        self.norm, self.table = nn.BatchNorm1d(6), nn.Embedding(4, 6)
        self.gru, self.lstm = nn.GRU(6, 6, batch_first=True), nn.LSTM(6, 6, batch_first=True)
        self.block = nn.TransformerEncoderLayer(6, 2, 8, batch_first=True)

    def forward(self, inputs):
        return self.last(self.how(self, self.first(inputs.flatten(1)).tanh(), inputs[:, 0]))


def counting(self, hidden, rows):
    self.calls += 1
    return hidden


REPLAYED = {
    "batch norm": lambda self, hidden, rows: self.norm(hidden),
    "dropout": lambda self, hidden, rows: nn.functional.dropout(hidden, 0.3, self.training),
    "noise": lambda self, hidden, rows: hidden + torch.randn(hidden.shape, dtype=hidden.dtype),
    "an embedding": lambda self, hidden, rows: (
        hidden + self.table(rows.long().clamp(0, 3)).sum((1, 2))
    ),
    "a GRU": lambda self, hidden, rows: hidden + self.gru(rows)[0][:, -1],
    "an LSTM": lambda self, hidden, rows: hidden + self.lstm(rows)[1][0][0],
    "a transformer": lambda self, hidden, rows: hidden + self.block(rows).mean(1),
    "a changed constant": lambda self, hidden, rows: hidden * torch.tensor(2.0).add_(1),
    "indices": lambda self, hidden, rows: hidden[:, hidden[0].argsort()].masked_fill(
        hidden > 9, -torch.inf
    ),
}
NOT_REPLAYED = {
    "a branch": lambda self, hidden, rows: -hidden if hidden.sum() > 1e3 else hidden,
    "a mask": lambda self, hidden, rows: hidden + hidden[hidden > -2].mean(),
    "NumPy": lambda self, hidden, rows: hidden * (1 + (rows.numpy().max() > 99)),
    "a list": lambda self, hidden, rows: hidden * (1 + (rows.sum().tolist() > 1e9)),
    "Python's generator": lambda self, hidden, rows: hidden * (1 + (random.random() < 1e-6)),
    "a count of calls": counting,
}


@devsim.model("odd")
def odd(shape, classes, how: str):
    return Odd((REPLAYED | NOT_REPLAYED)[how])


def run(changes, after, monkeypatch):
    monkeypatch.setattr(replayed, "STEPS_BEFORE_RECORDING", after)
    base = {"learning.partition": "iid", "learning.dtype": "float32", "duration": 4, "probes": []}
    simulation = devsim.Simulation(small(base | changes), threads=2).run()
    return weights(simulation), simulation.devices[0].population.models.general._replays


@pytest.mark.parametrize("how", [*REPLAYED, *NOT_REPLAYED])
def test_a_replay_gives_the_bits_of_autograd_or_is_not_used(how, monkeypatch):
    changes = {"learning.model": {"kind": "odd", "how": how}, "learning.loss": "balanced"}
    (expected, _), (found, replays) = (run(changes, after, monkeypatch) for after in (10**9, 2))
    np.testing.assert_array_equal(found, expected)
    assert (replays.has_succeeded, replays.has_failed) == (how in REPLAYED, how in NOT_REPLAYED)


@pytest.mark.parametrize("protocol", ["average", "cached", "clipped"])
def test_replays_agree_with_the_plain_simulator_on_any_path(protocol, monkeypatch):
    monkeypatch.setattr(replayed, "STEPS_BEFORE_RECORDING", 1)
    scenario = small(
        {"learning.model": "awkward", "protocol": protocol, "learning.optimizer": "adam"}
    )
    simulation = devsim.Simulation(scenario).run()
    assert simulation.devices[0].population.models.general._replays.has_succeeded
    assert_agree(simulation, Plain(scenario).run())


def test_a_global_that_changes_during_a_pause_is_not_replayed_as_it_was(monkeypatch):
    def found(after):
        scale = [1.0]
        monkeypatch.setitem(REPLAYED, "scaled", lambda self, hidden, rows: hidden * scale[0])
        monkeypatch.setattr(replayed, "STEPS_BEFORE_RECORDING", after)
        changes = {"learning.model": {"kind": "odd", "how": "scaled"}, "learning.partition": "iid"}
        simulation = devsim.Simulation(small(changes)).run(4)
        scale[0] = 2.0
        return weights(simulation.run(8))

    np.testing.assert_array_equal(found(1), found(10**9))
