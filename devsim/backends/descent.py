"""SGD and Adam in one pass over a row: an accelerator for `Optimizer.update` on the CPU."""

import math
from typing import NamedTuple, Self

import numpy as np

from devsim.backends.executor import Rows, is_finite
from devsim.core.arrays import Array, Floats, Indices, Integers, kernel
from devsim.learning.optimizers import Adam, AdamW, Optimizer, Sgd

NEGLIGIBLE = 1e-30
"""Moments below this become zero, before they turn into subnormal numbers, which are slow."""


class Rule(NamedTuple):
    """An optimiser as the kernel takes it: 0 moments is plain SGD, 1 momentum and 2 Adam."""

    moments: int
    lr: float
    weight_decay: float
    first_decay: float = 0.0
    second_decay: float = 0.0
    epsilon: float = 0.0
    decoupled_decay: float = 0.0
    nesterov: bool = False

    @classmethod
    def of(cls, optimizer: Optimizer) -> Self | None:
        """Return the rule if the kernel does exactly what the optimiser does, clipping aside."""
        common = optimizer.moment_count, optimizer.lr, optimizer.weight_decay
        if type(optimizer) is Sgd:
            return cls(*common, optimizer.momentum, nesterov=optimizer.nesterov)
        if type(optimizer) is Adam:
            return cls(*common, *optimizer.betas, optimizer.eps)
        if type(optimizer) is AdamW:
            return cls(*common[:2], 0.0, *optimizer.betas, optimizer.eps, optimizer.weight_decay)
        return None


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
            slope = gradient[k] + weight_decay * weights[k]
            velocity = keep_first * first[k] + slope
            first[k] = real(0) if abs(velocity) < tiny else velocity
            weights[k] -= lr * (slope + keep_first * velocity if rule.nesterov else velocity)
    else:
        first, second = moments[0, at:stop], moments[1, at:stop]
        take_first, take_second = real(1 - rule.first_decay), real(1 - rule.second_decay)
        size = real(rule.lr / (1 - rule.first_decay**step))
        unbias, epsilon = real(1 / math.sqrt(1 - rule.second_decay**step)), real(rule.epsilon)
        shrink = real(1 - rule.lr * rule.decoupled_decay)
        for k in range(len(weights)):
            slope = gradient[k] + weight_decay * weights[k]
            mean = keep_first * first[k] + take_first * slope
            square = keep_second * second[k] + take_second * slope * slope
            first[k] = real(0) if abs(mean) < tiny else mean
            second[k] = real(0) if square < tiny else square
            move = size * mean / (real(math.sqrt(square)) * unbias + epsilon)
            weights[k] = shrink * weights[k] - move


@kernel
def descend_each(
    rule: Rule, rows: Rows, devices: Indices, rates: Floats, gradients: Floats, spans: Integers
) -> Array:
    """Take a step on each device, in these columns. Return which rows stayed finite."""
    finite = np.empty(len(devices), np.bool_)
    for k, device in enumerate(devices):
        row, moments = rows.weights[device], rows.moments[device]
        rule = Rule(rule.moments, rates[k], *rule[2:])
        rows.optimizer_steps[device] += 1
        for start, stop in spans:
            descend(
                rule, row, moments, rows.optimizer_steps[device], start, gradients[k, start:stop]
            )
        finite[k] = is_finite(row)
    return finite
