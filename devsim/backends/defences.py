"""Carrying out defences, on messages that have arrived and before the protocol gets them."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from torch import Tensor

from devsim.adversaries.aggregators import Aggregator
from devsim.adversaries.defence import Defence
from devsim.backends.carried import MODEL_NAMES, as_sent
from devsim.backends.device_views import DeviceViews
from devsim.backends.distances import ROUNDING, relative_gap
from devsim.backends.messages import Packet
from devsim.backends.view import View
from devsim.core.devices import ByDevice
from devsim.core.errors import InputError
from devsim.protocols.view import Peer


class Judgement(NamedTuple):
    """Of the models of a message that differ from the receiver's own."""

    trust: float
    is_finite: bool
    refuses_all: bool


class Defences:
    def __init__(self, views: DeviceViews, defences: ByDevice[Sequence[Defence]]) -> None:
        self._call = views.call
        named = [
            [(f"defence {k} {one.kind}", one) for k, one in enumerate(own)]
            for own in defences.values
        ]
        self._named = [named[place] for place in defences.index.tolist()]
        self._of_server = defences.values[0]
        for me in views:
            for name, defence in self._named[me.index]:
                views.set_up(me, name, defence)

    def guard(self, device: int) -> bool:
        return bool(self._named[device])

    def judge(
        self,
        me: View,
        peer: Peer,
        models: dict[str, Tensor],
        message: dict[str, Any],
        packet: Packet,
        event: tuple[int, int],
    ) -> Judgement | None:
        """Put into `message` what the protocol is to get. A refused model becomes the own one."""
        trusts, are_finite = [], True
        for name, model in models.items():
            if (gap := relative_gap(me.row, model)) <= ROUNDING:
                continue
            is_finite = math.isfinite(gap) or bool(model.isfinite().all())
            admitted, trust = self._admitted(me, peer, model, is_finite, event)
            trusts.append(trust)
            are_finite &= is_finite
            if admitted is not model:
                sent = as_sent(me, name, admitted if trust else me.row).to(
                    message[name].dtype, copy=True
                )
                if type(packet[name]) is list:  # What was not sent must still change nothing.
                    places = packet[name][1]
                    sent = message[name].index_copy(0, places, sent[places])
                message[name] = sent
        if not trusts:
            return None
        return Judgement(sum(trusts) / len(trusts), are_finite, trusts == [0] * len(models))

    def _admitted(
        self, me: View, peer: Peer, model: Tensor, is_finite: bool, event: tuple[int, int]
    ) -> tuple[Tensor, float]:
        call, total = self._call, 1.0
        for name, defence in self._named[me.index]:
            if not is_finite:
                return me.row, 0.0
            if event[1] < 0 and isinstance(defence, Aggregator):  # The server has applied it.
                continue
            answer = call.of(defence, name, "trust", me, *event, peer, model)
            if not (trust := call.run("trust", me, _as_share, answer, owner=defence)):
                return me.row, 0.0
            model, total = model if trust == 1 else me.row.lerp(model, trust), total * trust
            if defence.defines("replace"):
                if (model := call.of(defence, name, "replace", me, *event, peer, model)) is None:
                    return me.row, 0.0
                call.run("replace", me, me.check_flat, model, "what it returns", owner=defence)
                model = model.detach().to(me.row.dtype, copy=True)
        return model, total

    def at_server(self, reply: Packet, packets: Sequence[Packet]) -> Packet | None:
        """Return the server's reply with aggregates for means, or None if too few have sent."""
        for aggregator in (one for one in self._of_server if isinstance(one, Aggregator)):
            for name in (name for name in reply if name.startswith(MODEL_NAMES)):
                models = [packet[name] for packet in packets if name in packet]
                if any(type(model) is list for model in models):
                    raise InputError(
                        f"A server needs whole models for the defence '{aggregator.kind}', and "
                        "only parts of them arrive. Leave out the channel that drops the rest."
                    )
                if len(models) < aggregator.least:
                    return None
                reply[name] = aggregator.aggregate(models)
        return reply


def _as_share(answer: Any) -> float:
    """NaN comes of models that overflow, and refuses them."""
    if answer is None or getattr(answer, "shape", None):
        raise TypeError("it must return True, False or one number from 0 to 1")
    if math.isnan(share := float(answer)):
        return 0.0
    if not 0 <= share <= 1:
        raise ValueError(f"it must return a number from 0 to 1, and not {share:g}")
    return share
