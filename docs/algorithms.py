"""Six algorithms on the public hooks. Use them with `--plugin docs/algorithms.py`, or copy one."""

import torch

import devsim


class FedProx(devsim.Protocol):
    """Steps are pulled toward the last merged model (Li et al., arXiv 1812.06127)."""

    kind: str = "example_fedprox"
    mu: float = 0.01

    def setup(self, me):
        me.state["anchor"] = me.weights.clone()

    def gradient(self, me, gradient):
        return gradient.add_(me.weights - me.state["anchor"], alpha=self.mu)

    def receive(self, me, peer, message):
        super().receive(me, peer, message)
        me.state["anchor"].copy_(me.weights)


class GradientTracking(devsim.Protocol):
    """Steps follow a running estimate of the mean gradient (Pu and Nedić, arXiv 1805.11454)."""

    kind: str = "example_tracking"

    def setup(self, me):
        me.state["tracker"] = torch.zeros_like(me.weights)
        me.state["last"] = torch.zeros_like(me.weights)

    def gradient(self, me, gradient):
        me.state["tracker"] += gradient - me.state["last"]
        me.state["last"] = gradient
        return me.state["tracker"]

    def send(self, me, peer):
        return {"weights": me.weights, "tracker": me.state["tracker"]}

    def receive(self, me, peer, message):
        me.weights.lerp_(message["weights"], 0.5)
        me.state["tracker"].lerp_(message["tracker"], 0.5)


class ByOwnLoss(devsim.Protocol):
    """The model with the lower loss on the device's own data weighs more."""

    kind: str = "example_by_loss"

    def mixing_weight(self, me, peer, message):
        if not me.sample_count:
            return 0.5
        own, theirs = me.evaluate(me.weights), me.evaluate(message["weights"])
        return own / (own + theirs)


class PersonalHead(devsim.Protocol):
    """All but the last layer is averaged (Arivazhagan et al., arXiv 1912.00818)."""

    kind: str = "example_personal"

    def send(self, me, peer):
        body = list(me.parameters.items())[:-2]  # Without the last layer's weight and bias.
        return dict(body)

    def receive(self, me, peer, message):
        for name, tensor in message.items():
            me.parameters[name].lerp_(tensor, 0.5)


class WhenMoved(devsim.Protocol):
    """A device talks only if its weights have moved by `distance` since its last merge."""

    kind: str = "example_when_moved"
    distance: float = 0.05

    def wants(self, me, peer):
        return "last" not in me.state or me.weights.dist(me.state["last"]) > self.distance

    def receive(self, me, peer, message):
        super().receive(me, peer, message)
        me.state["last"] = me.weights.clone()


class Crossover(devsim.Protocol):
    """At some contacts a device takes a random half of its peer's weights."""

    kind: str = "example_crossover"
    chance: float = 0.5

    def receive(self, me, peer, message):
        if torch.rand((), generator=me.random) < self.chance:
            takes = torch.rand(me.weights.shape, generator=me.random) < 0.5
            me.weights = torch.where(takes, message["weights"], me.weights)
