"""A compiled merge function gives what calling it gives."""

import numpy as np
import pytest
import torch

import devsim
from devsim import Simulation
from devsim.backends.elementwise import scalar_code
from tests.small import small, weights

CALLS = []


def in_place(own, peer):
    before = own
    own -= peer
    own /= 2
    return before.mul_(0.5).add_(peer, alpha=0.9).clamp_(max=0.1) + 0 * own


ELEMENTWISE = {
    "clipped": lambda own, peer, limit=0.05: own + ((peer - own) / 2).clamp(-limit, limit),
    "in place": in_place,
    "larger": lambda own, peer: torch.where(own.abs() > abs(peer), own, peer),
    "method": lambda own, peer: own.where(own < 0, torch.lerp(own, peer, 0.3)),
    "signs": lambda own, peer: own - 0.01 * (own - peer).sign() * (peer > 0),
    "bounds": lambda own, peer: 1 / (9 + torch.minimum(own, -peer)) + own.maximum(peer).sub(0.1),
    "norms": lambda own, peer: own.sign() * ((own.square() + peer * peer) / 2).sqrt(),
}
OTHERS = {
    "reduces": lambda own, peer: own + (peer - own) / (peer - own).norm(),
    "indexes": lambda own, peer: (own + peer[0]) / 2,
    "branches": lambda own, peer: own if own > peer else peer,
    "either": lambda own, peer: own * ((own > 0) + (peer > 0)),
    "draws": lambda own, peer: own + torch.rand(1),
    "records": lambda own, peer: CALLS.append(1) or own,
    "rounds": lambda own, peer: own.div(2, rounding_mode="floor"),
}


def protocol(function):
    devsim.protocol("under_test")(function)
    return small({"protocol": "under_test"})


@pytest.mark.parametrize("name", ELEMENTWISE)
def test_it_agrees_with_the_function_called_on_tensors(name):
    scenario = protocol(ELEMENTWISE[name])
    assert scalar_code(scenario.protocol)
    compiled = Simulation(scenario).run()
    scenario = protocol(lambda own, peer: ELEMENTWISE[name](own, peer))
    assert not scalar_code(scenario.protocol)
    called = Simulation(scenario).run()
    np.testing.assert_allclose(weights(compiled), weights(called), atol=1e-10)
    np.testing.assert_allclose(compiled.results.metrics.value, called.results.metrics.value)


@pytest.mark.parametrize("name", OTHERS)
def test_any_other_function_is_called(name):
    assert scalar_code(protocol(OTHERS[name]).protocol) is None
    assert not CALLS


def test_it_diverges_when_the_function_does():
    messages = []
    for function in lambda own, peer: (own + peer) * 1e99, lambda a, b: (a + b).clone() * 1e99:
        with pytest.raises(devsim.DivergedError) as error:
            Simulation(protocol(function)).fork({"learning.clock.start": 99}).run()
        messages.append(str(error.value))
    assert messages[0] == messages[1]
