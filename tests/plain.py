"""The plain simulator: one event at a time, with a module and a torch optimiser for each device.

It is the oracle for every executor and protocol. It takes its random draws from devsim (contacts,
split, waits, minibatches, seeds), and shares none of its arithmetic or scheduling.
"""

import copy
import heapq
import math
from collections import Counter, defaultdict

import networkx as nx
import numpy as np
import pytest
import torch
from torch.nn import functional
from torch.nn.functional import cross_entropy

from devsim.backends.pairs import contact_key
from devsim.core.streams import Streams, subkey, uniform
from devsim.learning.holdings import Holdings
from devsim.learning.isolation import single_threaded
from devsim.learning.minibatches import minibatch
from devsim.learning.task import Task
from devsim.scenario.changes import changed
from devsim.simulation.deployment import Deployment
from tests import plain_protocols

STEP_END, PROLONG, END, CHURN, CONTACT, RETRY, GROUP, TICK, ROUND = range(9)

OPTIMIZERS = {"sgd": torch.optim.SGD, "adam": torch.optim.Adam, "adamw": torch.optim.AdamW}


LOSSES = {
    "mse": functional.mse_loss,
    "mae": functional.l1_loss,
    "huber": functional.huber_loss,
    "binary_cross_entropy": functional.binary_cross_entropy_with_logits,
}


def first_of(outputs):
    if isinstance(outputs, dict):
        return outputs["logits"]
    return outputs[0] if isinstance(outputs, tuple) else outputs


class PlainDevice:
    def __init__(self, plain, index, module, scenario):
        self.plain, self.index, self.module, self.scenario = plain, index, module, scenario
        self.learning, self.energy = scenario.learning, scenario.energy
        self.settings = scenario.learning.optimizer
        self.reset_optimizer()
        self.age, self.steps, self.past, self.training = 0, 0, 0.0, None
        self.exchange, self.online, self.has_merged, self.spent = None, True, False, 0.0
        self.evaluating = [name for name, layer in module.named_modules() if not layer.training]
        self.tensor_count = sum(t.is_floating_point() for t in module.state_dict().values())

    @property
    def size(self):
        return len(self.plain.arrived(self.plain.task.holdings.of(self.index)))

    def reset_optimizer(self):
        options = self.settings.model_dump(exclude={"kind", "reset_on_merge", "clip", "schedule"})
        options["nesterov"] = options.pop("nesterov", False) and options["momentum"] > 0
        options = {name: value for name, value in options.items() if value is not False}
        self.optimizer = OPTIMIZERS[self.settings.kind](self.module.parameters(), **options)

    def train(self):
        self.module.train()
        for name in self.evaluating:
            self.module.get_submodule(name).training = False
        return self.module

    def tensors(self):
        """Those that are sent."""
        named = [(name, p) for name, p in self.module.named_parameters() if p.requires_grad]
        named += [
            (name, buffer)
            for name, buffer in self.module.named_buffers()
            if buffer.is_floating_point() and name.rpartition(".")[0] not in self.evaluating
        ]
        return {name: tensor.detach().clone() for name, tensor in named}

    def load(self, tensors):
        self.module.load_state_dict(tensors, strict=False)


class Plain:
    def __init__(self, scenario, replicate=0):
        self.scenario, self.learning = scenario, scenario.learning
        self.streams = Streams(scenario.seed, replicate)
        deployment = Deployment(scenario, self.streams, scenario.duration)
        self.network, self.groups, self.now = deployment.network, deployment.groups, 0
        self.task = Task(
            self.learning.model_copy(update={"reuse_features": False}),
            *(self.network, self.streams, None, self.groups.is_relay, deployment.surroundings),
        )
        self.bandwidth_of = lambda *_: math.inf
        self.dtype = getattr(torch, self.learning.dtype)
        self.devices = [self.new_device(k) for k in range(self.network.size)]
        self.counts, self.queue, self.pushed = Counter(), [], 0
        self.last_merge, self.instant = {}, defaultdict(list)
        self.rule = plain_protocols.RULES.get(scenario.protocol.kind, plain_protocols.Rule)(self)
        self.peer_of = {}
        for device in self.devices:
            self.rule.start(device)

    def new_device(self, index):
        def construct(device):
            torch.manual_seed(self.streams.key("init", device))
            return self.learning.model.build(self.task.data.shape, self.task.objective.outputs).to(
                self.dtype
            )

        init = self.learning.init
        kind = "shared" if self.scenario.protocol.kind in ("fedavg", "central") else init.kind
        module = construct(0 if kind == "shared" else index)
        for layer in module.modules():
            if kind == "gain" and isinstance(layer, torch.nn.Linear | torch.nn.Conv2d):
                layer.weight.data *= init.gain or math.sqrt(self.network.size)
        own = changed(self.scenario, {"groups": {}, "relays": None})
        if self.groups.is_relay[index]:
            own = changed(own, {"links": {}, "churn": None, "energy": None})
            own = changed(own, self.scenario.relays.set)
        for name, group in self.scenario.groups.items():
            own = changed(own, group.set) if self.groups.named[name][index] else own
        if own.protocol.kind == "central":
            own = changed(own, {"learning.optimizer": self.learning.optimizer})
        return PlainDevice(self, index, module, own)

    def change(self, scenario):
        """Go on under other settings, with the same optimisers."""
        self.scenario, self.learning = scenario, scenario.learning
        self.rule = plain_protocols.RULES.get(scenario.protocol.kind, plain_protocols.Rule)(self)
        for device in self.devices:
            device.scenario, device.settings = scenario, scenario.learning.optimizer

    def arrived(self, samples):
        """In order of time, if they have one."""
        if (times := self.task.data.train.times) is None:
            return samples
        so_far = [k for k in samples if times[k] - self.network.origin <= self.now]
        return np.array(sorted(so_far, key=times.__getitem__), np.int64)

    def at(self, time, phase, action, *arguments):
        self.pushed += 1
        heapq.heappush(self.queue, (time, phase, self.pushed, action, arguments))

    @single_threaded()
    def run(self):
        self.waiting = []
        self.schedule()
        while self.queue and self.queue[0][0] <= self.network.end:
            self.now, _, _, action, arguments = heapq.heappop(self.queue)
            action(*arguments)
        if self.scenario.protocol.kind == "central":
            for device in self.devices:
                device.module.load_state_dict(self.devices[0].module.state_dict())
        return self

    def schedule(self):
        scenario, links = self.scenario, self.scenario.links
        lasts = (
            self.network.resolution if links.contact_duration is None else links.contact_duration
        )
        for block in self.network.blocks():
            for k, time in enumerate(block.time.tolist()):
                pair = self.devices[block.first[k]], self.devices[block.second[k]]
                parting = time + (lasts or 0) if block.until is None else int(block.until[k])
                self.at(time, PROLONG, self.prolong, *pair, parting)
                self.at(time, CONTACT, self.contact, *pair, parting)
        for device in self.devices:
            if len(self.task.holdings.of(device.index)):
                self.next_tick(device, device.learning.clock.start, 0)
            if churn := device.scenario.churn:
                offline = churn.offline / (churn.offline + churn.online)
                key = subkey(self.streams.key("churn"), device.index)
                self.at(0, CHURN, self.begin_spell, device, key, int(uniform(key, 0) < offline))
        if scenario.protocol.kind == "fedavg":
            self.at(0, CONTACT, self.first_model)
            for time in range(0, self.network.end + 1, scenario.protocol.every)[1:]:
                self.at(time, ROUND, plain_protocols.server_round, self)

    def first_model(self):
        for device in self.devices:
            device.has_merged = device.online

    def merged(self, device):
        device.has_merged = True
        if device.settings.reset_on_merge:
            device.reset_optimizer()

    def next_tick(self, device, after, tick):
        clock = device.learning.clock
        (wait,) = clock.waits(self.streams.key("clock", device.index), tick, 1)
        interval = clock.intervals(len(self.devices), self.streams)[device.index]
        time = after + max(round(wait * interval), 1)
        self.at(time, TICK, self.tick, device, tick)

    def begin_spell(self, device, key, spell):
        device.online = spell % 2 == 0
        if device.exchange:
            self.end(device.exchange)
        device.training = None
        mean = device.scenario.churn.online if device.online else device.scenario.churn.offline
        length = max(int(-mean * math.log(uniform(key, spell + 1))), 1)
        self.at(self.now + length, CHURN, self.begin_spell, device, key, spell + 1)

    def can_pay(self, device, steps=0, sent=0):
        energy = device.energy
        if not (energy and energy.budget):
            return True
        return device.spent + steps * energy.per_step + sent * energy.per_byte <= energy.budget

    def tick(self, device, tick):
        self.next_tick(device, self.now, tick + 1)
        steps, waiting = device.learning.clock.steps, device.scenario.policy.train_after_merge
        is_talking = device.exchange and not device.scenario.policy.talk_while_training
        if (
            is_talking
            or device.training
            or not device.online
            or not device.size
            or not self.can_pay(device, steps=steps)
        ):
            return
        never_merges = self.scenario.protocol.kind in ("isolated", "central")
        if waiting and not device.has_merged and not never_merges:
            return
        device.has_merged = False
        device.spent += steps * device.energy.per_step if device.energy else 0
        self.begin_steps(device, list(range(tick * steps, (tick + 1) * steps)))

    def begin_steps(self, device, numbers):
        """The gradient is taken now, and the step when `step_time` is over."""
        if not numbers:
            self.rule.after_tick(device)
            return
        is_central = self.scenario.protocol.kind == "central"
        changes = None
        if self.rule.trains(device):
            changes = not is_central and self.gradient(device, numbers[0])
        device.training = training = numbers, changes
        if device.learning.step_time:
            self.at(self.now + device.learning.step_time, STEP_END, self.end_step, device, training)
        else:
            self.end_step(device, training)

    def end_step(self, device, training):
        if device.training is not training:
            return
        device.training, (numbers, buffer_changes) = None, training
        self.counts["steps_declined" if buffer_changes is None else "train_steps"] += 1
        if self.scenario.protocol.kind == "central":
            own = numbers[0] * len(self.devices) + device.index
            self.step(self.devices[0], self.gradient(self.devices[0], own, self.task.holdings.pool))
        elif buffer_changes is not None:
            self.step(device, buffer_changes)
            self.rule.after_step(device)
        device.age += 1
        self.begin_steps(device, numbers[1:])

    def tensors(self, samples):
        inputs = torch.tensor(samples.raw * samples.scale + samples.shift, dtype=self.dtype)
        targets = torch.tensor(samples.targets)
        return (
            inputs.long() if samples.are_ids else inputs,
            targets.to(self.dtype) if targets.is_floating_point() else targets,
        )

    def loss(self, outputs, targets):
        loss = self.learning.loss
        if not loss.is_built_in():
            return loss.compute(outputs, targets).mean()
        outputs = first_of(outputs)
        if loss.kind in LOSSES:
            options = {"delta": loss.delta} if loss.kind == "huber" else {}
            return LOSSES[loss.kind](outputs.view_as(targets), targets, **options)
        if targets.ndim > 1:
            return cross_entropy(outputs.transpose(1, 2), targets)
        beta, classes = getattr(loss, "beta", 1.0), self.task.objective.outputs
        shares = torch.full((len(targets), classes), (1 - beta) / (classes - 1), dtype=self.dtype)
        shares[range(len(targets)), targets] = beta
        return cross_entropy(outputs, shares)

    def minibatch(self, device, number, held):
        sampler = self.task.sampler._replace(holdings=Holdings.in_common(held, len(self.devices)))
        return self.tensors(self.task.data.train[minibatch(sampler, device.index, number, 0)])

    def labels(self, device, held):
        return torch.tensor(self.task.data.train.targets[held]).flatten()

    def gradient(self, device, number, pool=None):
        """Leave the gradient in the module. Return how its buffers are to change."""
        held = self.arrived(self.task.holdings.of(device.index) if pool is None else pool)
        inputs, targets = self.minibatch(device, number, held)
        before = copy.deepcopy(dict(device.module.named_buffers()))
        self.rule.before_gradient(device)
        torch.manual_seed(self.streams.key("forward", device.index, number))
        device.module.zero_grad()
        outputs = device.train()(inputs)
        if self.learning.loss.kind == "balanced":
            labels = self.labels(device, held)
            counts = labels[labels >= 0].bincount(minlength=first_of(outputs).shape[-1])
            outputs = first_of(outputs) + (counts.to(self.dtype) + 0.01).log()
        (self.loss(outputs, targets) + self.rule.penalty(device)).backward()
        self.rule.change_gradients(device)
        changes = {k: b.double() - before[k].double() for k, b in device.module.named_buffers()}
        device.load(before)
        return changes

    def rate(self, device):
        """The built-in schedules, as the manual words them."""
        schedule, lr = device.settings.schedule, device.settings.lr
        if schedule is None:
            return lr
        length = schedule.steps or schedule.over or self.network.end
        done, warmup = device.steps if schedule.steps else self.now, schedule.warmup * length
        if done < warmup:
            return lr * done / warmup
        progress = (done - warmup) / (length - warmup)
        if schedule.kind == "exponential":
            return lr * schedule.decay ** (int(progress) if schedule.staircase else progress)
        progress = min(progress, 1)
        left = math.cos(math.pi * progress / 2) ** 2 if schedule.kind == "cosine" else 1 - progress
        return lr * (left + schedule.final * (1 - left))

    def step(self, device, buffer_changes):
        if accept := self.learning.accept:
            before = copy.deepcopy((device.module.state_dict(), device.optimizer.state_dict()))
            _, loss_before = self.score(device, self.task.held_out)
        if clip := device.settings.clip:
            torch.nn.utils.clip_grad_norm_(device.module.parameters(), clip)
        device.optimizer.param_groups[0]["lr"] = self.rate(device)
        device.optimizer.step()
        device.steps += 1
        device.load({k: b + buffer_changes[k] for k, b in device.module.named_buffers()})
        if accept and self.score(device, self.task.held_out)[1] > loss_before - accept.tolerance:
            device.module.load_state_dict(before[0])
            device.optimizer.load_state_dict(before[1])
        elif accept:
            self.counts["accepted_steps"] += 1

    def score(self, device, samples):
        inputs, labels = self.tensors(samples)
        with torch.no_grad():
            logits = device.module.eval()(inputs)
        return (logits.argmax(1) == labels).double().mean().item(), cross_entropy(
            logits, labels
        ).item()

    def prolong(self, one, other, parting):
        if one.exchange and one.exchange is other.exchange:
            one.exchange["parting"] = max(one.exchange["parting"], parting)
            self.at(one.exchange["parting"], END, self.part, one.exchange)

    def contact(self, one, other, parting):
        self.counts["contacts"] += 1
        self.meet(one, other, parting)

    def retry(self):
        for meeting in list(self.waiting):
            one, other, parting = meeting
            if parting > self.now and not (one.exchange or other.exchange):
                self.waiting.remove(meeting)
                self.counts["contacts_refused"] -= 1
                self.meet(*meeting)

    def meet(self, one, other, parting):
        scenario, pair = self.scenario, (one, other)
        if scenario.protocol.kind in ("isolated", "fedavg", "central"):
            return
        if one.exchange and one.exchange is other.exchange:
            return
        cooldown = max(device.scenario.policy.cooldown for device in pair)
        if self.now < self.last_merge.get(pair, -math.inf) + cooldown or any(
            d.exchange or not d.online or (d.training and not d.scenario.policy.talk_while_training)
            for d in pair
        ):
            self.counts["contacts_refused"] += 1
            if any(d.scenario.links.wait for d in pair) and (one.exchange or other.exchange):
                self.waiting.append((one, other, parting))
            return
        self.meeting = {one: other, other: one}
        if not all([self.rule.agrees(one), self.rule.agrees(other)]):
            self.counts["contacts_declined"] += 1
            return
        self.peer_of |= {one: other, other: one}
        messages = [self.rule.message(device) for device in pair]
        size = sum(map(self.rule.size, messages))
        if not size:
            return
        if not all(self.can_pay(device, sent=size) for device in pair):
            self.counts["contacts_refused"] += 1
            return
        self.counts["exchanges_started"] += 1
        radios = [device.scenario.links for device in pair]
        bandwidth = min(self.bandwidth_of(*pair), *(r.bandwidth or math.inf for r in radios))
        sending = math.ceil(size * 8 * 10**9 / bandwidth)
        finish = self.now + max(radio.latency for radio in radios) + sending
        exchange = {"pair": pair, "began": self.now, "finish": finish, "parting": parting}
        exchange["messages"] = messages
        one.exchange = other.exchange = exchange = exchange | {"size": size, "sending": sending}
        if min(finish, parting) == self.now:
            self.end(exchange)
        else:
            self.at(finish, END, self.end, exchange)
            self.at(parting, END, self.part, exchange)

    def part(self, exchange):
        if exchange["parting"] == self.now:
            self.end(exchange)

    def end(self, exchange):
        one, other = exchange["pair"]
        if one.exchange is not exchange:
            return
        one.exchange = other.exchange = None
        self.at(self.now, RETRY, self.retry)
        left = exchange["finish"] - self.now
        on_air = max(exchange["sending"] - left, 0)
        sent = (
            exchange["size"] * on_air // max(exchange["sending"], 1) if left else exchange["size"]
        )
        self.counts["bytes"] += sent
        for device in (one, other):
            device.spent += sent * device.energy.per_byte if device.energy else 0
        key = contact_key(self.streams.key("loss"), exchange["began"], one.index, other.index)
        if left or uniform(key, 0) < max(device.scenario.links.loss for device in (one, other)):
            self.counts["exchanges_failed"] += 1
            return
        self.counts["exchanges_finished"] += 1
        self.last_merge[one, other] = self.now
        for device in (one, other):
            self.merged(device)
        if self.scenario.protocol.kind == "group":
            self.instant[self.now].append((one, other))
            self.at(self.now, GROUP, self.average_groups)
        else:
            self.rule.deliver(one, *exchange["messages"])
            self.rule.deliver(other, *exchange["messages"][::-1])

    def average_groups(self):
        for group in nx.connected_components(nx.Graph(self.instant.pop(self.now, []))):
            mean = plain_protocols.weighted_mean([d.tensors() for d in group], [1] * len(group))
            for device in group:
                device.load(mean)

    def choose(self, purpose, device, options):
        pair = sorted([device.index, self.peer_of[device].index])
        return contact_key(self.streams.key(purpose), self.now, *pair) % options

    def generator(self, hook, device, peer):
        key = self.streams.key(f"generator {hook}", device.index, self.now, peer.index)
        return torch.Generator().manual_seed(key)


def last(simulation, metric):
    table = simulation.results.metrics
    return table[table.metric == metric].value.iloc[-1]


def assert_agree(simulation, plain, tolerance=1e-9):
    """Compare every tensor of every device, and every count."""
    for device, expected in zip(simulation.devices, plain.devices, strict=True):
        got = device.model.state_dict()
        for name, tensor in expected.module.state_dict().items():
            np.testing.assert_allclose(got[name], tensor, tolerance, tolerance, err_msg=name)
    expected = expected_counts(plain)
    recorded = simulation.results.metrics.groupby("metric")["value"].last()
    probed = (
        "accuracy",
        "loss",
        "own_",
        "f1",
        "rmse",
        "mae",
        "perplexity",
        "variance",
        "ipr",
        "influence",
        "residual",
        *("attacker_", "backdoor_", "honest_", "poisoned_", "epsilon"),
        *("messages_not_finite", "devices_not_finite"),
    )
    counts = {name: count for name, count in recorded.items() if not name.startswith(probed)}
    assert counts == pytest.approx(expected, rel=1e-12)


def expected_counts(plain):
    """Return every running count that the manual says a scenario records, and no other."""
    scenarios, names = [d.scenario for d in plain.devices], ["contacts", "train_steps", "bytes"]
    limits = [
        [
            *dict(s.links, contact_duration=0).values(),
            s.churn,
            s.energy,
            s.learning.step_time,
            s.policy.cooldown,
            s.policy.train_after_merge,
        ]
        for s in scenarios
    ]
    if any(map(any, limits)):
        names += [
            "contacts_refused",
            *(f"exchanges_{k}" for k in ("started", "finished", "failed")),
        ]
    if type(plain.rule).agrees is not plain_protocols.Rule.agrees:
        names.append("contacts_declined")
    if type(plain.rule).trains is not plain_protocols.Rule.trains:
        names.append("steps_declined")
    counts = {name: plain.counts[name] for name in names}
    if plain.learning.accept:
        counts["accepted_steps"] = plain.counts["accepted_steps"]
    if any(scenario.energy for scenario in scenarios):
        counts["energy"] = sum(device.spent for device in plain.devices)
    if any(scenario.churn for scenario in scenarios):
        online = np.array([device.online for device in plain.devices])
        counts["devices_online"] = online[plain.groups.is_counted].sum()
    return counts
