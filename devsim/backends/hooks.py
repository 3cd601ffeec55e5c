"""Any protocol, through its hooks: the general path, to which the accelerators are held."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from devsim.adversaries.attack import Attack
from devsim.adversaries.defence import Defence
from devsim.backends.attacks import Attacks
from devsim.backends.carried import as_model, names_of_models
from devsim.backends.cpu import Cpu
from devsim.backends.defences import Defences
from devsim.backends.device_views import DeviceViews
from devsim.backends.distances import ROUNDING, relative_gap
from devsim.backends.exposure import MESSAGES, Exposure
from devsim.backends.hook_calls import HookCalls, check_answer
from devsim.backends.hook_steps import HookSteps
from devsim.backends.messages import Memory, Packer, Packet, mean_of, unpacked
from devsim.backends.pairs import spread
from devsim.backends.population import Population
from devsim.backends.runner import Runner
from devsim.backends.view import View
from devsim.contacts.network import Block
from devsim.core.arrays import Array
from devsim.core.devices import ByDevice
from devsim.learning.minibatches import Steps
from devsim.protocols.average import Average
from devsim.protocols.channels import Channel
from devsim.protocols.rescaled import Rescaled
from devsim.protocols.view import Peer

SERVER = Peer("server", {})

Sent = tuple[Packet | None, int, Memory]
"""A device's message, its bytes, and what its channels keep if the message arrives."""


class Parts(NamedTuple):
    """What devices have besides their protocol."""

    channels: ByDevice[Sequence[Channel]]
    """With the protocol's own first."""
    attacks: ByDevice[Attack | None]
    defences: ByDevice[Sequence[Defence]]
    have_mixing_weights: bool

    def listed(self) -> list[Channel | Attack | Defence]:
        attacks = filter(None, self.attacks.values)
        return [*chain(*self.channels.values), *attacks, *chain(*self.defences.values)]


class HookRunner(Runner):
    """Takes batches as any runner does, or single events where exchanges and steps take time.

    A message goes through the sender's protocol, attack and channels, and then through the
    receiver's defences and protocol.
    """

    def __init__(self, population: Population, parts: Parts) -> None:
        super().__init__(population)
        protocol, channels = population.protocol, parts.channels
        self._models = models = population.models if population.has_models else None
        frozen_bytes = models.weights[0].nbytes - population.model_bytes if models else 0
        is_fixed = protocol.fixed_size and not protocol.defines("reply")
        packers = [Packer(own, frozen_bytes, is_fixed) for own in channels.values]
        self._packers = [packers[place] for place in channels.index.tolist()]
        hardware, draws = (models.hardware, models.task.is_random) if models else (Cpu(), False)
        self._call = HookCalls(population.protocols, parts.listed(), hardware, draws)
        self._defined, self._declined = self._call.defined, np.zeros(population.size, np.int64)
        if "wants" in self._defined:
            population.counter("contacts_declined")
        self._views = views = DeviceViews(population, self._call)
        self.steps = HookSteps(views)
        with self.running():
            views.set_up_protocol()
            self._attacks = Attacks(views, [parts.attacks[k] for k in range(population.size)])
            self._defences = Defences(views, parts.defences)
        self._exposure = None
        population.replaces_models = any(
            one.defines("replace") for one in chain(*parts.defences.values)
        )
        if parts.attacks.any(bool) or parts.defences.any(bool) or MESSAGES in population.state:
            attacks, defences = filter(None, parts.attacks.values), chain(*parts.defences.values)
            rules = str(sorted({one.model_dump_json() for one in chain(attacks, defences)}))
            self._exposure = Exposure(
                population.state, population.size, parts.have_mixing_weights, rules
            )
        is_plain = type(protocol) in (Average, Rescaled) and not channels.any(bool)
        self._skips_repeats = is_plain and bool(self._exposure) and population.protocols.is_uniform

    @contextmanager
    def running(self) -> Iterator[None]:
        with ExitStack() as stack:
            if models := self._models:
                stack.enter_context(models.hardware.arithmetic(models.task.settings.tf32))
            stack.enter_context(self._call.watching_generators())
            try:
                yield
            except Exception:
                self.population.check_finite()  # A hook may have failed on weights that are NaN.
                raise

    @property
    def reads_all(self) -> Array:
        return self._attacks.omniscient

    @property
    def _is_threaded(self) -> bool:
        models = self._models
        return bool(models and not (models.gpu or models.watchers or self._call.are_seeded))

    def train(self, steps: Steps) -> None:
        """Steps that no hook has a part in go to the store, as they would under an accelerator."""
        is_hooked = self._attacks.alter_samples[steps.device] | self.steps.have_hooks
        super().train(plain := steps[~is_hooked])
        for device in np.unique(plain.device).tolist():
            self._views[device].copy = None
        if hooked := steps[is_hooked]:
            models = self.population.models
            shares = models.shares(hooked.device) if self._is_threaded else [slice(None)]
            self.population.threads.run(lambda share: self.steps.take_all(hooked[share]), shares)

    def merge(self, contacts: Block) -> int:
        found = np.zeros((len(contacts), 3))

        def exchange_each(which: Array) -> None:
            torch.get_num_threads()  # Makes a new thread adopt the limit that the run has set.
            own = contacts[which]
            events = zip(own.first.tolist(), own.second.tolist(), own.time.tolist(), strict=True)
            found[which] = [self._exchange(*event) for event in events]

        if self._is_threaded and not self.reads_all.any():
            spread(self.population, contacts, exchange_each)
        elif contacts:
            exchange_each(np.arange(len(contacts)))
        sizes, *weights = found.T.copy()
        self.population.mix_followers(contacts, *weights)
        return int(sizes.sum())

    def _exchange(self, first: int, second: int, time: int) -> tuple[int, float, float]:
        """Return the bytes sent, and how far each device moved toward the other."""
        one, other = self._pair(first, second, time, time)
        if self._is_repeat(one, other):
            weight = self.population.kernel_coefficient or 0.0
            self._merged(one, other, time, [weight, weight])
            return 2 * self.population.model_bytes, weight, weight
        if (sent := self._open(one, other, time)) is None:
            return 0, 0.0, 0.0
        weights = self._close(one, other, sent, time, time)
        return sent[0][1] + sent[1][1], weights[0], weights[1]

    def _is_repeat(self, one: View, other: View) -> bool:
        """Whether an exchange would change nothing, as at most real contacts."""
        could_be = self._skips_repeats and not self._attacks.involve(one.index, other.index)
        return could_be and relative_gap(one.row, other.row) <= ROUNDING

    def open(self, first: int, second: int, time: int) -> int | None:
        """Begin an exchange unless it is under way. Return its bytes, or None if it is declined."""
        one, other = self._views[first], self._views[second]
        if "sent" not in one.own:
            if (sent := self._open(*self._pair(first, second, time, time), time)) is None:
                return None
            one.own["sent"], other.own["sent"] = sent
        return int(one.own["sent"][1] + other.own["sent"][1])

    def finish(self, first: int, second: int, began: int, time: int, succeeded: bool) -> None:
        sent = [self._views[device].own.pop("sent") for device in (first, second)]
        if succeeded:
            weights = self._close(*self._pair(first, second, began, time), sent, began, time)
            if self.population.has_followers:
                ends = np.array([[first], [second]], np.int32)
                self.population.mix_followers(Block(np.array([time]), *ends), *weights)

    def _pair(self, first: int, second: int, began: int, time: int) -> tuple[View, View]:
        one, other = self._views.at(first, time), self._views.at(second, time)
        one.contact = other.contact = began, first, second
        return one, other

    def _open(self, one: View, other: View, time: int) -> list[Sent] | None:
        ends = (one, other), (other, one)
        if "wants" in self._defined:
            answers = [self._call("wants", me, time, peer.index, peer.as_peer) for me, peer in ends]
            for me, answer in zip((one, other), answers, strict=True):
                self._call.run("wants", me, check_answer, answer)
            if not all(answers):
                self._declined[one.index] += 1
                return None
        sent = [self._send("send", me, peer.as_peer, time, peer.index) for me, peer in ends]
        if sent[0][0] is None and sent[1][0] is None:
            return None
        if "reply" not in self._defined:
            return sent
        return [self._reply(*ends[k], sent[k], sent[1 - k][0], time) for k in (0, 1)]

    def _reply(self, me: View, peer: View, own: Sent, heard: Packet | None, time: int) -> Sent:
        """Return the answer, at the cost of the device's two messages together."""
        _, size, memory = own
        message, _ = self._admit(me, peer.as_peer, heard, time, (time, peer.index), False)
        if message is None:
            return None, size, memory
        packet, more, learnt = self._send("reply", me, peer.as_peer, time, peer.index, message)
        return packet, size + more, memory | learnt

    def _send(self, hook: str, me: View, peer: Peer, time: int, other: int, *heard: Any) -> Sent:
        message = self._call(hook, me, time, other, peer, *heard)
        if self._exposure:
            is_last = hook == "reply" or "reply" not in self._defined
            message = self._attacks.forged(me, peer, message, time, other, is_last)
        if message is None:
            return None, 0, {}
        sent: Sent = self._call.run(hook, me, self._packers[me.index].pack, me, message)
        return sent

    def _close(
        self, one: View, other: View, sent: Sequence[Sent], began: int, time: int
    ) -> list[float]:
        weights = []
        for me, peer, own, theirs in (one, other, sent[0], sent[1]), (other, one, sent[1], sent[0]):
            if own[2]:
                me.own.setdefault("channels", {}).update(own[2])
            weights.append(self._receive(me, peer.as_peer, theirs[0], began, time, peer.index))
        self._merged(one, other, began, weights)
        return weights

    def _merged(self, one: View, other: View, began: int, weights: list[float]) -> None:
        if self._exposure:
            first, second = (self._influence(me.index, began) for me in (one, other))
            self._exposure.move(one.index, second, weights[0])
            self._exposure.move(other.index, first, weights[1])
        if self.population.resets_optimizers:
            self.population.reset_optimizers(np.array([one.index, other.index]))

    def _influence(self, sender: int, time: int) -> float:
        """Return the share of what a device sends that comes from attackers."""
        assert self._exposure
        return 1.0 if self._attacks.active(sender, time) else self._exposure.influence[sender]

    def _admit(
        self,
        me: View,
        peer: Peer,
        packet: Packet | None,
        began: int,
        event: tuple[int, int],
        is_last: bool = True,
    ) -> tuple[dict[str, Any] | None, float]:
        """Return the message that the protocol gets, if any, and how far it was trusted."""
        if packet is None:
            return None, 0.0
        message = self._call.run("send", me, unpacked, me, packet)
        if not self._exposure:
            return message, 1.0
        me.event, insists = ("send", *event), is_last and self._defences.guard(me.index)
        names = self._call.run("send", me, names_of_models, me, message, insists)
        if not (models := {name: as_model(me, name, message[name]) for name in names}):
            return message, 1.0
        if not self._attacks.takes_in(me, peer, [*models.values()], began, *event):
            return None, 0.0
        if not (judged := self._defences.judge(me, peer, models, message, packet, event)):
            return message, 1.0
        if (sender := event[1]) >= 0:
            is_poisoned = bool(self._attacks.active(sender, began))
            self._exposure.count(me.index, is_poisoned, judged.trust, judged.is_finite)
        is_dropped = judged.refuses_all and not self.population.protocol.hands_over
        return None if is_dropped else message, judged.trust

    def _receive(
        self, me: View, peer: Peer, packet: Packet | None, began: int, time: int, other: int
    ) -> float:
        """Return how far the device moved toward the model that was sent."""
        message, trust = self._admit(me, peer, packet, began, (time, other))
        if message is None:
            return 0.0
        call, has_model, spans = self._call, "weights" in message, self._views.shared.frozen
        me.chosen_weight = 0.5 * has_model
        if has_model and "mixing_weight" in self._defined:
            weight = call("mixing_weight", me, time, other, peer, message)
            me.chosen_weight = call.run("mixing_weight", me, float, weight)
        frozen, version = [me.row[span].clone() for span in spans], me.row._version
        returned = call("receive", me, time, other, peer, message)
        if returned is not None and me.row._version == version:
            call.run("receive", me, _check_nothing_returned, me, returned)
        for span, values in zip(spans, frozen, strict=True):
            me.row[span] = values
        if me.row._version != version or not self.population.protocol.is_built_in():
            self._views.check_finite(me, time)
        return me.chosen_weight * trust

    def hold_round(self) -> int:
        population, time = self.population, self.population.now
        online = [self._views.at(k, time) for k in np.flatnonzero(population.online).tolist()]
        if "wants" in self._defined:
            online = [me for me in online if self._call("wants", me, time, -1, SERVER)]
        sent = [self._send("send", me, SERVER, time, -1) for me in online]
        heard = {
            me.index: packet
            for me, (packet, _, _) in zip(online, sent, strict=True)
            if packet and me.sample_count and self._server_accepts(me, packet)
        }
        if not heard:
            return 0
        counts = population.sample_counts(np.array([*heard]), time)
        mean, size = mean_of([*heard.values()], counts.tolist())
        if (reply := self._defences.at_server(mean, [*heard.values()])) is None:
            return sum(own[1] for own in sent)
        weights, shares = np.zeros(population.size), counts / counts.sum()
        for me, (_, _, memory) in zip(online, sent, strict=True):
            me.own.setdefault("channels", {}).update(memory)
            copy = {k: v.clone() if isinstance(v, Tensor) else v for k, v in reply.items()}
            weights[me.index] = self._receive(me, SERVER, copy, time, time, -1)
        population.move_followers(np.array([*heard]), shares, weights)
        if exposure := self._exposure:
            toward = shares @ [self._influence(sender, time) for sender in heard]
            exposure.influence += weights * (toward - exposure.influence)
        return sum(own[1] + size for own in sent)

    def _server_accepts(self, sender: View, packet: Packet) -> bool:
        """Under any defence it leaves out what is not finite."""
        if not self._exposure:
            return True
        tensors = (one[0] if type(one) is list else one for one in packet.values())
        is_finite = all(one.isfinite().all() for one in tensors if isinstance(one, Tensor))
        self._exposure.count_at_server(is_finite)
        return is_finite or not self._defences.guard(sender.index)

    def catch_up(self, now: int) -> None:
        self._views.catch_up(now)
        self.steps.count()
        if "wants" in self._defined:
            self.population.counter("contacts_declined")[0] += self._declined.sum()
            self._declined[:] = 0

    def on_impulse(self, device: int) -> None:
        self._views[device].copy = None

    def arrays(self) -> dict[str, Array]:
        return self._views.arrays()


def _check_nothing_returned(me: View, returned: object) -> None:
    is_state = any(returned is kept for kept in me.state.values())  # As `copy_` returns.
    if isinstance(returned, Tensor) and returned is not me.row and not is_state:
        raise TypeError("what it returns is not used. Assign new weights to me.weights")
