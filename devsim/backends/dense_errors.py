"""The errors that the dense kernels propagate back: those of each loss, and clipped for privacy."""

import math
from typing import NamedTuple

import numpy as np

from devsim.core.arrays import Floats, Integers, kernel, summing_kernel
from devsim.learning.losses import SmoothedCrossEntropy
from devsim.learning.privacy import TINY
from devsim.learning.task import Task

CLASSES, SQUARED, ABSOLUTE, HUBER, BINARY = range(5)
"""The losses that the kernels know."""


class DenseLoss(NamedTuple):
    kind: int
    parameter: float
    prior: float
    classes: Integers
    values: Floats
    """The targets are in one of these two, and the other is empty."""


def dense_loss(task: Task) -> DenseLoss:
    loss, targets = task.settings.loss, task.data.train.targets
    classes, values = np.empty(0, np.int64), np.empty((0, 0), task.layout.dtype)
    if isinstance(loss, SmoothedCrossEntropy):
        assert task.layout.widths
        smoothing = float(loss.smoothing(task.layout.widths[-1]))
        return DenseLoss(CLASSES, smoothing, loss.class_prior, targets, values)
    kind = {"mse": SQUARED, "mae": ABSOLUTE, "huber": HUBER, "binary_cross_entropy": BINARY}
    values = np.ascontiguousarray(targets.reshape(len(targets), -1), values.dtype)
    return DenseLoss(kind[loss.kind], float(getattr(loss, "delta", 0)), 0.0, classes, values)


@kernel
def output_error(outputs: Floats, loss: DenseLoss, batch: Integers, offsets: Floats) -> Floats:
    """Turn outputs, in place, into the gradient of the mean loss."""
    if loss.kind == CLASSES:
        for k in range(outputs.shape[0]):
            for unit in range(len(offsets)):
                outputs[k, unit] += offsets[unit]
        return _class_error(outputs, loss.classes, batch, loss.parameter)
    for k in range(outputs.shape[0]):
        for unit in range(outputs.shape[1]):
            output = outputs[k, unit]
            gap = 1 / (1 + math.exp(-output)) if loss.kind == BINARY else output
            gap -= loss.values[batch[k], unit]
            if loss.kind == SQUARED:
                gap *= 2
            elif loss.kind == ABSOLUTE:
                gap = np.sign(gap)
            elif loss.kind == HUBER and abs(gap) > loss.parameter:
                gap = math.copysign(loss.parameter, gap)
            outputs[k, unit] = gap / outputs.size
    return outputs


@kernel
def _class_error(logits: Floats, labels: Integers, batch: Integers, smoothing: float) -> Floats:
    count, classes = logits.shape
    for k in range(count):
        largest, total = logits[k, 0], 0.0
        for unit in range(classes):
            largest = max(largest, logits[k, unit])
        for unit in range(classes):
            logits[k, unit] = math.exp(logits[k, unit] - largest)
            total += logits[k, unit]
        for unit in range(classes):
            target = smoothing / classes + (1 - smoothing) * (unit == labels[batch[k]])
            logits[k, unit] = (logits[k, unit] / total - target) / count
    return logits


@kernel
def clip_each(errors: list[Floats], signals: list[Floats], clip: float) -> None:
    """Turn the errors of a mean loss into those of the sum of each sample's clipped gradient.

    A sample's gradient on a layer is an outer product, whose length is the product of two lengths
    (Goodfellow, arXiv 1510.01799).
    """
    count = len(errors[0])
    for k in range(count):
        square = 0.0
        for layer, error in enumerate(errors):
            square += _square(error[k]) * (_square(signals[layer][k]) + 1)
        factor = count * min(clip / (count * math.sqrt(square) + TINY), 1.0)
        for error in errors:
            for unit in range(error.shape[1]):
                error[k, unit] *= factor


@summing_kernel
def _square(values: Floats) -> float:
    total = 0.0
    for k in range(len(values)):
        total += np.float64(values[k]) ** 2
    return total
