"""What training minimises. Probes always report plain cross-entropy."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Literal

from pydantic import Field

from devsim.core.settings import Component

if TYPE_CHECKING:
    from torch import Tensor


class Loss(Component, ABC):
    """What training minimises."""

    @abstractmethod
    def compute(self, outputs: Tensor, targets: Tensor) -> Tensor:
        """Return the loss of each sample of a minibatch, or their mean."""

    def mean(self, outputs: Tensor, targets: Tensor) -> Tensor:
        """Return the loss of a minibatch."""
        return self.compute(outputs, targets).mean()


class SmoothedCrossEntropy(Loss):
    """Cross-entropy against a target of which some share is spread evenly over all classes."""

    def smoothing(self, classes: int) -> float:
        return 0.0

    def compute(self, outputs: Tensor, targets: Tensor) -> Tensor:
        return self._reduced(outputs, targets, "none")

    def mean(self, outputs: Tensor, targets: Tensor) -> Tensor:
        if not self.is_built_in():
            return super().mean(outputs, targets)
        return self._reduced(outputs, targets, "mean")

    def _reduced(self, outputs: Tensor, targets: Tensor, reduction: str) -> Tensor:
        from torch.nn.functional import cross_entropy

        smoothing = self.smoothing(outputs.shape[1])
        return cross_entropy(outputs, targets, reduction=reduction, label_smoothing=smoothing)


class CrossEntropy(SmoothedCrossEntropy):
    """The whole target is on the true class."""

    kind: Literal["cross_entropy"] = "cross_entropy"


class VirtualTeacher(SmoothedCrossEntropy):
    """The soft targets that go with DecDiff (Valerio et al., arXiv 2312.04504)."""

    kind: Literal["virtual_teacher"] = "virtual_teacher"
    beta: float = Field(0.99, ge=0.5, le=1)
    """The target on the true class. The others share the rest. The default is its authors'."""

    def smoothing(self, classes: int) -> float:
        return (1 - self.beta) * classes / max(classes - 1, 1)
