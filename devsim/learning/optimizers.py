"""Optimisers, with the arithmetic of `torch.optim`, on flat rows."""

import math
from abc import ABC, abstractmethod
from typing import Annotated, Literal, NamedTuple

from pydantic import Field, NonNegativeFloat, PositiveFloat

from devsim.core.arrays import Floats, kernel
from devsim.core.settings import Component

Decay = Annotated[float, Field(ge=0, lt=1)]

NEGLIGIBLE = 1e-30
"""Moments below this become zero, before they turn into subnormal numbers, which are slow."""


class Rule(NamedTuple):
    """An optimiser as kernels take it: 0 moments is plain SGD, 1 momentum and 2 Adam."""

    moments: int
    lr: float
    weight_decay: float
    first_decay: float = 0.0
    second_decay: float = 0.0
    epsilon: float = 0.0


class Optimizer(Component, ABC):
    """How a gradient changes a model. Each device has its own state."""

    default_kind = "sgd"

    weight_decay: NonNegativeFloat = 0.0
    """This times the weights is added to the gradient."""
    reset_on_merge: bool = False
    """Clear a device's optimiser state whenever it takes part in a merge."""

    @abstractmethod
    def rule(self) -> Rule: ...


class Sgd(Optimizer):
    """Stochastic gradient descent."""

    kind: Literal["sgd"] = "sgd"
    lr: NonNegativeFloat = 0.05
    """The learning rate."""
    momentum: Decay = 0.0
    """The share of the last step that carries over."""

    def rule(self) -> Rule:
        return Rule(int(self.momentum > 0), self.lr, self.weight_decay, self.momentum)


class Adam(Optimizer):
    """Adam (Kingma and Ba), with coupled weight decay."""

    kind: Literal["adam"] = "adam"
    lr: NonNegativeFloat = 0.001
    """The learning rate."""
    betas: tuple[Decay, Decay] = (0.9, 0.999)
    """The decay of the first and second moments."""
    eps: PositiveFloat = 1e-8
    """Added to the denominator."""

    def rule(self) -> Rule:
        return Rule(2, self.lr, self.weight_decay, *self.betas, self.eps)


@kernel
def descend(rule: Rule, row: Floats, moments: Floats, step: int, at: int, gradient: Floats) -> None:
    """Take the optimiser's step number `step`, from 1, on the columns of `row` from `at` on."""
    real = row.dtype.type
    stop = at + len(gradient)
    weights = row[at:stop]
    lr, weight_decay, tiny = real(rule.lr), real(rule.weight_decay), real(NEGLIGIBLE)
    keep_first, keep_second = real(rule.first_decay), real(rule.second_decay)
    if rule.moments == 0:
        for k in range(len(weights)):
            weights[k] -= lr * (gradient[k] + weight_decay * weights[k])
    elif rule.moments == 1:
        first = moments[0, at:stop]
        for k in range(len(weights)):
            velocity = keep_first * first[k] + (gradient[k] + weight_decay * weights[k])
            first[k] = real(0) if abs(velocity) < tiny else velocity
            weights[k] -= lr * velocity
    else:
        first, second = moments[0, at:stop], moments[1, at:stop]
        take_first, take_second = real(1 - rule.first_decay), real(1 - rule.second_decay)
        size = real(rule.lr / (1 - rule.first_decay**step))
        unbias, epsilon = real(1 / math.sqrt(1 - rule.second_decay**step)), real(rule.epsilon)
        for k in range(len(weights)):
            slope = gradient[k] + weight_decay * weights[k]
            mean = keep_first * first[k] + take_first * slope
            square = keep_second * second[k] + take_second * slope * slope
            first[k] = real(0) if abs(mean) < tiny else mean
            second[k] = real(0) if square < tiny else square
            weights[k] -= size * mean / (real(math.sqrt(square)) * unbias + epsilon)
