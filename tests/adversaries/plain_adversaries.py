"""Each attack and defence written out for the plain simulator. The aggregators are ByzFL's."""

import copy
import math
from collections import Counter
from types import SimpleNamespace

import byzfl
import torch
from torch.nn.functional import cross_entropy

from tests.plain import Plain
from tests.plain_protocols import flatten, unflatten


class Exposed(Plain):
    def __init__(self, scenario):
        super().__init__(scenario)
        self.rule.__class__ = type("Rule", (Attacked, type(self.rule)), {})
        self.messages = Counter()
        for device in self.devices:
            groups = (g for n, g in scenario.groups.items() if self.groups.named[n][device.index])
            device.attack = next((g.attack for g in groups if g.attack), None)
            device.seen, device.distances, device.inbox, device.influence = {}, {}, {}, 0.0
            device.last_sent = None
        first = self.devices[0]
        self.like, trained = first.tensors(), dict(first.module.named_parameters())
        self.mask = flatten({k: torch.full_like(v, k in trained) for k, v in self.like.items()})
        self.start = flatten(self.like) * (self.learning.init.kind == "shared")

    def attack_of(self, device):
        attack = device.attack
        return attack if attack and attack.start <= self.now < (attack.end or math.inf) else None

    def generator_of(self, hook, device, time, other):
        key = self.streams.key(f"generator {device.attack.kind} {hook}", device.index, time, other)
        return torch.Generator().manual_seed(key)

    def altered(self, device, inputs, targets, time, number):
        attack = self.attack_of(device)
        if attack and attack.kind == "label_flip":
            to = [2, 1, 0] if attack.source is None else [0, 1, 2]
            if attack.source is not None:
                to[attack.source] = attack.target
            return inputs, torch.tensor(to)[targets]
        if attack and attack.kind == "backdoor":
            random = self.generator_of("samples", device, time, number)
            for k, luck in enumerate(
                torch.rand(len(targets), generator=random, dtype=torch.double)
            ):
                if luck < attack.share:
                    inputs[k, :, -attack.size :, -attack.size :] = attack.value
                    targets[k] = attack.target
        return inputs, targets

    def minibatch(self, device, number, held):
        return self.altered(device, *super().minibatch(device, number, held), self.now, number)

    def labels(self, device, held):
        return self.altered(device, *self.tensors(self.task.data.train[held]), 0, 0)[1]

    def noise(self, device, peer):
        random = self.generator_of("poison", device, self.now, peer.index)
        parts = [torch.randn(t.shape, generator=random, dtype=t.dtype) for t in self.like.values()]
        return flatten(dict(enumerate(parts))) * self.mask

    def forged(self, device, peer, attack):
        own, seen = flatten(device.tensors()), device.seen
        if attack.omniscient:
            seen = {one: flatten(one.tensors()) for one in self.devices if not one.attack}
        forged = own
        if attack.kind == "sign_flip":
            forged = self.start - attack.scale * (own - self.start)
        elif attack.kind == "noise":
            forged = own + attack.deviation * self.noise(device, peer)
        elif attack.kind == "alie" and len(seen) > 1:
            known = torch.stack(list(seen.values()))
            return torch.tensor(byzfl.ALittleIsEnough(-attack.z)(known.numpy())).where(
                self.mask > 0, known.mean(0)
            )
        elif attack.kind == "backdoor" and attack.replace:
            forged = device.last_sent = (2 * own - seen.get(peer, own)).where(self.mask > 0, own)
        elif attack.kind == "screen_aware":
            return self.past_the_screen(device, peer, seen.get(peer, own), attack.screen)
        return forged.where(self.mask > 0, own)

    def past_the_screen(self, device, peer, victim, screen):
        if not (change := (victim - self.start) * self.mask).any():
            return self.start
        noise = self.noise(device, peer)
        noise -= change * (noise @ change) / (change @ change)
        angle = math.acos(screen.cosine / 2)
        way = math.cos(angle) * change / change.norm() + math.sin(angle) * noise / noise.norm()
        for share in (1 / 2, 1 / 4, 1 / 8, 1 / 16):
            model = self.start + share * self.longest(change, screen) * way
            if self.passes(device, victim, model, screen):
                return model
        return self.start

    def longest(self, change, screen):
        return screen.length * change.norm() + screen.slack * (self.start * self.mask).norm()

    def passes(self, device, own, model, screen):
        a, b = ((one - self.start) * self.mask for one in (own, model))
        if b.norm() > self.longest(a, screen) or a @ b < screen.cosine * a.norm() * b.norm():
            return False
        held = self.arrived(self.task.holdings.of(device.index))
        if screen.margin is None or not len(held):
            return True
        count = min(screen.samples, len(held))
        chosen = held[[k * len(held) // count for k in range(count)]]
        inputs, targets = self.tensors(self.task.data.train[chosen])
        prior = (Plain.labels(self, device, held).bincount(minlength=3).double() + 0.01).log()

        def loss(weights, offsets):
            module = copy.deepcopy(device.module).eval()
            module.load_state_dict(unflatten(weights, self.like), strict=False)
            return cross_entropy(module(inputs) + offsets, targets)

        return loss(model, prior) <= loss(self.start, prior) + screen.margin * loss(self.start, 0)

    def defended(self, device, peer, own, model, defence):
        """Return the model to merge, or None, and the share of the way to it that is kept."""
        gap = ((model - own) * self.mask).norm()
        if defence.kind == "screen":
            return (model, 1) if self.passes(device, own, model, defence) else (None, 0)
        if defence.kind == "balance":
            allowed = defence.gamma * math.exp(-defence.kappa * self.now / self.network.end)
            return (model, 1) if gap <= allowed * (own * self.mask).norm() else (None, 0)
        if defence.kind == "clipped_gossip":
            keep(device.distances, peer, max(device.distances.get(peer, 0), gap), defence.peers)
            known = [((own - self.start) * self.mask).norm(), *device.distances.values()]
            adaptive = torch.stack(known).quantile(defence.quantile, interpolation="lower")
            share = min(float((defence.radius or adaptive) / gap), 1)
            return (own + share * (model - own), share) if share else (None, 0)
        keep(device.inbox, peer, (self.now, model), defence.peers)
        fresh = [one for time, one in device.inbox.values() if self.now - time <= defence.max_age]
        models = torch.stack([own, *fresh])
        if len(models) < 2 * defence.attackers + (3 if defence.kind == "krum" else 1):
            return None, 0
        return by_byzfl(defence, models), 1


def by_byzfl(aggregator, models):
    """ByzFL's Krum counts one more neighbour than the paper's. It keeps float64 only in NumPy."""
    rule = {
        "median": byzfl.Median(),
        "trimmed_mean": byzfl.TrMean(aggregator.attackers),
        "krum": byzfl.Krum(aggregator.attackers + 1),
        "geometric_median": byzfl.GeometricMedian(nu=1e-12, T=300),
    }[aggregator.kind]
    return torch.tensor(rule(models.numpy()))


def keep(slots, peer, value, most):
    slots.pop(peer, None)
    slots[peer] = value
    if len(slots) > most:
        del slots[next(iter(slots))]


class Attacked:
    """Comes before any rule that sends one model."""

    def offer(self, device, *channels, **part):
        plain, true = self.plain, device.tensors()
        if (attack := plain.attack_of(device)) and attack.kind == "free_rider":
            return None
        if attack:
            device.load(unflatten(plain.forged(device, plain.peer_of[device], attack), true))
        offer = super().offer(device, *channels, **part)
        device.load(true)
        offer.attack, offer.influence = attack, 1.0 if attack else device.influence
        offer.receivers_attack = plain.attack_of(plain.peer_of[device])
        return offer

    def deliver(self, device, mine, theirs):
        if not (offer := theirs[0]):
            return super().deliver(device, mine, theirs)
        if (model := self.admitted(device, offer)) is None:
            device.past = mine[0].past if mine[0] else device.past
            return None
        model = unflatten(model.where(offer.mask, flatten(device.tensors())), offer.like)
        return super().deliver(device, mine, (SimpleNamespace(seen_by=lambda _: model), theirs[1]))

    def admitted(self, device, offer):
        plain, peer = self.plain, offer.device
        own, model = flatten(device.tensors()), flatten(offer.seen_by(device))
        if device.attack and not peer.attack:
            seen = model if device.last_sent is None else (model + device.last_sent) / 2
            keep(device.seen, peer, seen, device.attack.memory)
            device.last_sent = None
        if attack := offer.receivers_attack:
            is_forged = offer.attack and offer.attack.kind != "label_flip"
            is_forged = is_forged and getattr(offer.attack, "replace", True)
            if is_forged or not attack.merges or getattr(attack, "replace", False):
                return None
        trust = 1
        if (model - own).norm() > 1e-14 * own.norm():
            for defence in device.scenario.defence:
                if model is not None:
                    model, share = plain.defended(device, peer, own, model, defence)
                    trust *= share
            if not device.attack:
                plain.messages[bool(offer.attack), "all"] += 1
                plain.messages[bool(offer.attack), "trust"] += trust
        device.influence += trust * (offer.influence - device.influence) / 2
        return model
