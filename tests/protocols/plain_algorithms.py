"""The algorithms of docs/algorithms.py, written again for the plain simulator."""

import copy

import torch

from tests.plain_protocols import Rule, flatten, unflatten, weighted_mean


class FedProx(Rule, kind="example_fedprox"):
    """As its paper has it: a term of the objective."""

    def start(self, device):
        device.anchor = device.tensors()

    def penalty(self, device):
        gaps = [p - device.anchor[name] for name, p in device.module.named_parameters()]
        return self.settings.mu / 2 * sum(gap.square().sum() for gap in gaps)

    def deliver(self, device, mine, theirs):
        super().deliver(device, mine, theirs)
        self.start(device)


class GradientTracking(Rule, kind="example_tracking"):
    def start(self, device):
        device.tracker = device.last = {name: 0 * t for name, t in device.tensors().items()}

    def change_gradients(self, device):
        slopes = {name: p.grad for name, p in device.module.named_parameters()}
        device.tracker = {k: device.tracker[k] + (g - device.last[k]) for k, g in slopes.items()}
        device.last = slopes
        for name, parameter in device.module.named_parameters():
            parameter.grad = device.tracker[name].clone()

    def message(self, device):
        return device.tensors(), device.tracker

    def size(self, message):
        return sum(flatten(tensors).nbytes for tensors in message)

    def deliver(self, device, mine, theirs):
        device.load(weighted_mean([device.tensors(), theirs[0]], [1, 1]))
        device.tracker = weighted_mean([device.tracker, theirs[1]], [1, 1])


class ByOwnLoss(Rule, kind="example_by_loss"):
    def merged(self, device, own, peer):
        if not device.size:
            return weighted_mean([own, peer], [1, 1])
        task, guest = self.plain.task, copy.copy(device)
        guest.module = copy.deepcopy(device.module)
        guest.load(peer)
        samples = task.data.train[task.holdings.of(device.index)]
        losses = [self.plain.score(one, samples)[1] for one in (device, guest)]
        return weighted_mean([own, peer], [1 / loss for loss in losses])


class PersonalHead(Rule, kind="example_personal"):
    def message(self, device):
        head = f"{len(device.module) - 1}."
        return {name: t for name, t in device.tensors().items() if not name.startswith(head)}

    def size(self, message):
        return flatten(message).nbytes

    def deliver(self, device, mine, theirs):
        device.load(weighted_mean([theirs, device.tensors()], [1, 1]))


class WhenMoved(Rule, kind="example_when_moved"):
    def start(self, device):
        device.last = torch.inf

    def agrees(self, device):
        return (flatten(device.tensors()) - device.last).norm() > self.settings.distance

    def deliver(self, device, mine, theirs):
        super().deliver(device, mine, theirs)
        device.last = flatten(device.tensors())


class Crossover(Rule, kind="example_crossover"):
    def merged(self, device, own, peer):
        random = self.plain.generator("receive", device, self.plain.peer_of[device])
        if torch.rand((), generator=random) >= self.settings.chance:
            return own
        row, other = flatten(own), flatten(peer)
        for place, draw in enumerate(torch.rand(len(row), generator=random)):
            row[place] = other[place] if draw < 0.5 else row[place]
        return unflatten(row, own)
