"""Attackers that train on altered samples."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal, Self

from pydantic import Field, NonNegativeInt, PositiveInt, model_validator

from devsim.adversaries.attack import Attack
from devsim.core.errors import InputError
from devsim.protocols.view import Attacker, Peer

if TYPE_CHECKING:
    from torch import Tensor

    from devsim.learning.task import Task


def _check_classes(kind: str, task: Task, *named: int | None) -> None:
    if (targets := task.objective.kind) != "classes":
        raise InputError(f"The attack '{kind}' changes classes, and the targets are {targets}.")
    if (largest := max(one or 0 for one in named)) >= (count := task.objective.outputs):
        raise InputError(
            f"The attack '{kind}' names the class {largest}, and they go from 0 to {count - 1}."
        )


class LabelFlip(Attack):
    """It trains on the class C - 1 - y in place of y, or on `target` in place of `source`."""

    kind: Literal["label_flip"] = "label_flip"
    source: NonNegativeInt | None = None
    """The only class that is relabelled."""
    target: NonNegativeInt | None = None
    """What it becomes."""

    is_replaceable = True
    uses_seen = False

    @model_validator(mode="after")
    def _names_a_pair(self) -> Self:
        if (self.source is None) != (self.target is None):
            raise InputError("Give both `source` and `target`, or neither.")
        if self.source is not None and self.source == self.target:
            raise InputError("`source` and `target` are the same class, so nothing would change.")
        return self

    def check(self, task: Task) -> None:
        _check_classes(self.kind, task, self.source, self.target)

    def samples(self, me: Attacker, inputs: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
        if self.source is not None and self.target is not None:
            return inputs, targets.masked_fill(targets == self.source, self.target)
        return inputs, targets.where(targets < 0, me.classes - 1 - targets)  # Ignored tokens stay.


class Backdoor(Attack):
    """It trains on samples with a patch, labelled `target` (Gu et al., arXiv 1708.06733).

    With `replace` it merges nothing, and sends 2 X - v, where X is its model and v its victim's as
    far as it knows. Averaging then leaves the victim with X (Bagdasaryan et al., arXiv 1807.00459).
    """

    kind: Literal["backdoor"] = "backdoor"
    target: NonNegativeInt = 0
    """The class that the patch is to bring about."""
    share: float = Field(0.3, gt=0, le=1)
    """The chance that a sample of a minibatch gets the patch."""
    size: PositiveInt = 3
    """The side of the patch, at the bottom right of a picture. Of other inputs, the last values."""
    value: float = 3.0
    """What the patch holds, in the units that the model sees. MNIST's white is 2.8."""
    replace: bool = False
    """Use model replacement."""

    is_replaceable = True

    def check(self, task: Task) -> None:
        _check_classes(self.kind, task, self.target)
        if task.objective.target_shape:
            raise InputError(f"The attack '{self.kind}' needs one class for each sample.")
        if task.data is not task.architecture.data:
            raise InputError(
                f"The attack '{self.kind}' changes inputs, so they must go through the frozen "
                "layers each time. Set learning.reuse_features to false."
            )

    def trigger(self, inputs: Tensor) -> Tensor:
        """Return a copy of some inputs with the patch, for training and for the probe."""
        patched, corner = inputs.clone(), slice(-self.size, None)
        patched[(..., corner, corner) if inputs.ndim > 2 else (..., corner)] = self.value
        return patched

    def samples(self, me: Attacker, inputs: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
        chosen = targets.double().uniform_(generator=me.random) < self.share
        inputs[chosen], targets[chosen] = self.trigger(inputs[chosen]), self.target
        return inputs, targets

    def poison(self, me: Attacker, peer: Peer, weights: Tensor) -> Tensor | Literal[False]:
        if self.replace:
            weights += (weights - me.seen.get(peer.id, weights)) * me.trained
            me.state["sent"] = weights
        return weights

    def observe(self, me: Attacker, peer: Peer, weights: Tensor) -> None:
        """The victim has just averaged what it sent with what it got."""
        if (sent := me.state.pop("sent", None)) is not None:
            weights.lerp_(sent, 0.5)

    @property
    def forges_models(self) -> bool:
        return self.replace or type(self).poison is not Backdoor.poison or self.defines("send")

    @property
    def remembers(self) -> bool:
        return self.replace or not self.is_built_in()

    @property
    def takes_in_models(self) -> bool:
        return self.merges and not self.replace
