"""What training minimises. Probes always report plain cross-entropy."""

from abc import ABC, abstractmethod
from typing import Literal

from pydantic import Field

from devsim.core.settings import Component


class Loss(Component, ABC):
    """Cross-entropy against a target distribution."""

    @abstractmethod
    def smoothing(self, classes: int) -> float:
        """Return the share of the target that is spread evenly over all classes."""


class CrossEntropy(Loss):
    """The whole target is on the true class."""

    kind: Literal["cross_entropy"] = "cross_entropy"

    def smoothing(self, classes: int) -> float:
        return 0.0


class VirtualTeacher(Loss):
    """The soft targets that go with DecDiff (Valerio et al., arXiv 2312.04504)."""

    kind: Literal["virtual_teacher"] = "virtual_teacher"
    beta: float = Field(0.99, ge=0.5, le=1)
    """The target on the true class. The others share the rest. The default is its authors'."""

    def smoothing(self, classes: int) -> float:
        return (1 - self.beta) * classes / max(classes - 1, 1)
