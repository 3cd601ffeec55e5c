import numpy as np
import pytest
import torch
from torch import nn

import devsim
from devsim import Simulation
from tests.plain import Plain, assert_agree, last
from tests.small import small, weights

CHANNELS = [
    [{"kind": "quantise", "bits": 4}],
    [{"kind": "top_k", "share": 0.2}],
    [{"kind": "noise"}],
    [{"kind": "layers", "without": "3"}],
    [{"kind": "layers", "only": "1"}, {"kind": "top_k"}, {"kind": "quantise"}],
]


@pytest.mark.parametrize("channel", CHANNELS, ids=str)
@pytest.mark.parametrize("protocol", ["average", "decdiff", "age_weighted", "push_sum", "clipped"])
def test_a_channel_combines_with_any_protocol(channel, protocol, tmp_path):
    links = {"bandwidth": "100kbit/s", "loss": 0.3} if protocol < "d" else {}
    lit = {"learning.dataset.density": 1}  # Blank pixels' weights would tie at the cut of top-k.
    scenario = small({"protocol": protocol, "channel": channel, "links": links} | lit)
    Simulation(scenario).run(5.01).save(tmp_path / "saved")
    assert_agree(Simulation.load(tmp_path / "saved").run(), Plain(scenario).run())


class SendsOnce(devsim.Protocol):
    """The first message holds all the weights as an update, and later ones nothing new."""

    kind: str = "sends_once"

    def setup(self, me):
        me.state["unsent"] = me.weights.clone()
        me.weights.zero_()

    def send(self, me, peer):
        return {"update": me.state["unsent"]}

    def receive(self, me, peer, message):
        me.state["unsent"].zero_()
        me.weights += message["update"]


def test_error_feedback_delivers_all_that_top_k_held_back():
    pair = {"contacts.devices": 2, "contacts.count": 200, "learning.clock.start": 99}
    start = weights(Simulation(small(pair)))
    simulation = Simulation(small(pair | {"protocol": "sends_once", "channel": "top_k"}))
    assert np.count_nonzero(weights(simulation.run(2))) == 2 * 3 * 36
    np.testing.assert_array_equal(weights(simulation.run()), start[::-1])


def test_an_unknown_layer_is_refused_before_the_run():
    with pytest.raises(devsim.InputError, match="no layer 'head'"):
        Simulation(small({"channel": {"kind": "layers", "without": "head"}}))


@devsim.model("frozen_body")
def frozen_body(shape, classes):
    body = nn.Sequential(nn.Flatten(), nn.Linear(36, 8), nn.BatchNorm1d(8), nn.Dropout(0.5))
    return nn.Sequential(body.requires_grad_(False).eval(), nn.Linear(8, classes))


@pytest.mark.parametrize("protocol", ["average", "decdiff", "top_k", "clipped", "partitioned"])
def test_a_frozen_body_in_evaluation_mode_is_not_sent_charged_or_changed(protocol):
    scenario = small({"learning.model": "frozen_body", "protocol": protocol})
    simulation = Simulation(scenario)
    before = [device.model[0].state_dict() for device in simulation.devices]
    assert_agree(simulation.run(), Plain(scenario).run())
    for device, body in zip(simulation.devices, before, strict=True):
        torch.testing.assert_close(device.model[0].state_dict(), body, rtol=0, atol=0)
    assert last(simulation, "bytes") <= last(simulation, "contacts") * 2 * (8 * 3 + 3) * 8


class Erases(devsim.Channel):
    kind: str = "erases"
    returns_values: bool = False

    def transmit(self, me, name, tensor, memory):
        tensor.values.zero_()
        return tensor.values if self.returns_values else tensor.replace(bits=1)


def test_a_users_channel_changes_the_message_and_not_the_sender():
    one_contact = {"contacts.devices": 2, "contacts.count": 1, "learning.clock.start": 99}
    simulation = Simulation(small(one_contact | {"channel": "erases"}))
    start = weights(simulation)
    np.testing.assert_array_equal(weights(simulation.run()), start / 2)
    assert last(simulation, "bytes") == 2 * 46
    with pytest.raises(devsim.InputError, match=r"test_channels\.py, .*channel 'erases' must"):
        Simulation(small({"channel": {"kind": "erases", "returns_values": True}})).run()
