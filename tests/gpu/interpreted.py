"""The Triton kernels on the CPU. `test_cuda_parts.py` runs this file with TRITON_INTERPRET=1."""

import numpy as np
import pytest

from devsim.backends.gpu import kernels, merging
from devsim.backends.gpu.rounds import InRounds
from devsim.simulation import Simulation
from tests.gpu.test_agreement import assert_same_readings, both
from tests.small import small

PROTOCOLS = [
    "push_sum",
    "partitioned",
    {"kind": "decdiff", "s": 1.3},
    {"kind": "decdiff", "include_self": False, "norm": "tensor"},
]


@pytest.mark.parametrize("protocol", PROTOCOLS, ids=str)
def test_merges_agree_with_the_plain_simulator(stand_in, monkeypatch, protocol):
    monkeypatch.setattr(merging, "InRounds", kernels.InOneLaunch)
    monkeypatch.setattr(InRounds, "rounds", None)
    for options in kernels.MIX, kernels.APPROACH:
        monkeypatch.setitem(options, "tile", 128)  # Several tiles, even of a small model.
    changes = {"protocol": protocol, "contacts.devices": 9, "duration": 5}
    simulation, _ = both(changes)
    if simulation.scenario.protocol.has_mixing_weights:
        scenario = small(changes | {"probes": ["ipr"]})
        assert_same_readings(Simulation(scenario, device="cuda").run(), Simulation(scenario).run())


@pytest.mark.parametrize("broken", [None, "mix", "approach"])
def test_only_kernels_that_pass_their_trial_are_used(stand_in, monkeypatch, caplog, broken):
    if broken:
        monkeypatch.setattr(kernels.InOneLaunch, broken, lambda *_: np.zeros(12))
    chosen = merging.checked_merger(stand_in, "float32")
    assert type(chosen) is (InRounds if broken else kernels.InOneLaunch)
    assert ("differ from plain torch" in caplog.text) == bool(broken)
