"""What the targets are: classes, labels or values. That decides how outputs are read."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any, ClassVar, Literal, NamedTuple

import numpy as np
from scipy.special import log_softmax

from devsim.core.arrays import Array, Floats, kernel
from devsim.core.errors import InputError
from devsim.learning.data import Data, Samples, standardising

if TYPE_CHECKING:
    from torch import Tensor

Targets = Literal["classes", "labels", "values"]
"""One class for each sample or token; any number of labels; or real numbers."""

MOST_CLASSES = 300_000
MOST_SCATTERED = 100
"""More whole numbers than this, with gaps between them, are amounts rather than classes."""
IGNORED = -100
"""The target of a token that counts for nothing, as in PyTorch."""


class Predictions(NamedTuple):
    """What one model makes of some samples."""

    predicted: Array
    targets: Array
    """Both are flat classes, or rows of truths, or rows of values in the user's units."""
    loss: float
    """Cross-entropy, or the mean squared error of the values as the model learns them."""
    whole: tuple[Array, Array] | None
    """The outputs and targets in their own shapes, if they were asked for."""


def main_output(outputs: Any) -> Any:
    """Return the predictions among what a model returns: `logits`, or else the first item."""
    if isinstance(outputs, Mapping) and outputs:
        return outputs["logits" if "logits" in outputs else next(iter(outputs))]
    return outputs[0] if isinstance(outputs, tuple | list) and outputs else outputs


class Objective(ABC):
    """`data` has the targets as losses get them."""

    kind: ClassVar[Targets]
    data: Data
    outputs: int
    """The width of a model's last layer."""

    @staticmethod
    def of(data: Data, kind: Targets, loss: str) -> Objective:
        (chosen,) = (one for one in (Classes, Labels, Values) if one.kind == kind)
        try:
            return data.form(kind, lambda: chosen(data))
        except InputError as error:
            raise InputError(f"{data.source}: The loss '{loss}' needs {error}") from None

    @property
    def target_shape(self) -> tuple[int, ...]:
        return self.data.train.targets.shape[1:]

    @property
    def output_shape(self) -> tuple[int, ...]:
        return self.target_shape

    def fits(self, shape: tuple[int, ...]) -> bool:
        """Whether a model's output for one sample can have this shape."""
        wanted = self.output_shape
        return [n for n in shape if n != 1] == [n for n in wanted if n != 1] or (
            shape == (math.prod(wanted),)
        )

    def shaped(self, outputs: Any) -> Tensor:
        """Return the predictions in the shape that goes with the targets."""
        return main_output(outputs).reshape(-1, *self.target_shape)  # type: ignore[no-any-return]

    def loss(self, loss: Any, outputs: Any, targets: Tensor) -> Tensor:
        """Return a minibatch's loss. A user's own gets all of a tuple or a dict of outputs."""
        is_whole = isinstance(outputs, tuple | list | Mapping) and not loss.is_built_in()
        return loss.mean(outputs if is_whole else self.shaped(outputs), targets)  # type: ignore[no-any-return]

    def in_units(self, values: Array) -> Array:
        return values

    def strata(self) -> Array | None:
        """Return what stands for each training sample's class in a partition, if anything can."""
        return None

    @abstractmethod
    def _read(self, outputs: Floats, targets: Array) -> tuple[Array, Array, float]:
        """Return of one batch what is predicted, what is true, and the summed loss."""

    def predictions(self, batches: Iterable[Floats], targets: Array, whole: bool) -> Predictions:
        """Only a batch of outputs is held at a time, unless they are wanted `whole`."""
        parts, kept, start = [], [], 0
        for outputs in map(self._as_array, batches):
            parts.append(self._read(outputs, targets[start : (start := start + len(outputs))]))
            kept += [outputs] * whole
        predicted, true = (np.concatenate([part[k] for part in parts]) for k in (0, 1))
        loss = sum(part[2] for part in parts) / true.size if true.size else math.nan
        everything = (
            (self.in_units(np.concatenate(kept)), self.in_units(targets)) if whole else None
        )
        return Predictions(predicted, true, loss, everything)

    @abstractmethod
    def sample_losses(self, outputs: Array, targets: Array) -> tuple[Floats, Array]:
        """Return each sample's loss, given `Predictions.whole`, and its class or else 0."""

    def mean_loss(self, outputs: Floats, targets: Array) -> float:
        """Return `Predictions.loss` of one batch."""
        _, true, loss = self._read(self._as_array(outputs), targets)
        return loss / true.size if true.size else math.nan

    def knowing_nothing(self, targets: Array, whole: bool) -> Predictions:
        """Return the predictions of a model whose outputs are all zero."""
        return self.predictions([np.zeros((len(targets), *self.output_shape))], targets, whole)

    def _as_array(self, outputs: Floats) -> Floats:
        return np.asarray(self.shaped(outputs))


def _example(targets: Array, which: Array | slice = slice(None)) -> str:
    return repr(targets[which].ravel()[:1].tolist()[0])


def _both(data: Data) -> Array:
    return np.concatenate([part.targets.ravel() for part in (data.train, data.test)])


def _numbers(data: Data, remedy: str) -> Array:
    if (targets := _both(data)).dtype.kind not in "biuf":
        raise InputError(f"numbers as targets, and one is {_example(targets)}. {remedy}")
    return targets


def _in_rows(part: Samples) -> Array:
    return part.targets[:, None] if part.targets.ndim == 1 else part.targets


class Classes(Objective):
    kind = "classes"

    def __init__(self, data: Data) -> None:
        targets, notes = _both(data), list(data.notes)
        self.is_per_token = data.train.targets.size > len(data.train)
        is_number = targets.dtype.kind in "biuf"
        if is_number and (broken := targets % 1 != 0).any():
            raise InputError(
                f"classes, and a target is {_example(targets, broken)}. For regression set "
                'learning.loss to mse, or give your own loss targets="values".'
            )
        counted = targets != IGNORED if is_number and self.is_per_token else slice(None)
        numbers = np.full(len(targets), IGNORED)
        if is_number and not data.renumbers_classes and targets[counted].min(initial=0) >= 0:
            numbers[counted] = targets[counted].clip(max=2 * MOST_CLASSES)
        else:
            given = targets[counted].astype(np.int64 if is_number else str)
            names, numbers[counted] = np.unique(given, return_inverse=True)
            if is_number and len(names) > MOST_SCATTERED and np.ptp(names) >= len(names):
                raise InputError(
                    f"classes, and the targets are {len(names):,} numbers between {names[0]:,} and "
                    f"{names[-1]:,}. For regression set learning.loss to mse. If they are classes, "
                    "number them without gaps."
                )
            listed = ", ".join(map(str, names[:10])) + ", ..." * (len(names) > 10)
            notes.append(f"{data.source} has {len(names):,} classes. From 0 on they are: {listed}.")
        self.outputs = int(numbers.max()) + 1
        is_amount = data.renumbers_classes and self.outputs > max(len(targets) // 2, 100)
        if not 0 < self.outputs <= MOST_CLASSES or is_amount:
            raise InputError(
                f"up to {MOST_CLASSES:,} classes that samples share, and a target is "
                f"{_example(targets, numbers == numbers.max())}. For regression set learning.loss "
                "to mse."
            )
        shape = data.train.targets.shape[1:] if self.is_per_token else ()
        train, test = (a.reshape(-1, *shape) for a in np.split(numbers, [data.train.targets.size]))
        self.data = replace(
            data,
            train=replace(data.train, targets=train),
            test=replace(data.test, targets=test),
            notes=notes,
        )

    @property
    def output_shape(self) -> tuple[int, ...]:
        return (*self.target_shape, self.outputs)

    def fits(self, shape: tuple[int, ...]) -> bool:
        return bool(shape) and shape[:-1] == self.target_shape and shape[-1] >= self.outputs

    def shaped(self, outputs: Any) -> Tensor:
        return main_output(outputs)  # type: ignore[no-any-return]

    def strata(self) -> Array | None:
        return None if self.is_per_token else self.data.train.targets

    def _read(self, outputs: Floats, targets: Array) -> tuple[Array, Array, float]:
        targets = targets.ravel()
        predicted, loss = _classify(outputs.reshape(len(targets), -1), targets)
        counted = targets != IGNORED if self.is_per_token else slice(None)
        return predicted[counted], targets[counted], loss

    def sample_losses(self, outputs: Array, targets: Array) -> tuple[Floats, Array]:
        shares = log_softmax(outputs.astype(np.float64), axis=-1)
        losses = -np.take_along_axis(shares, targets.clip(0)[..., None], -1)[..., 0]
        if not self.is_per_token:
            return losses, targets
        counted = (targets != IGNORED).reshape(len(targets), -1)
        sums = (losses.reshape(counted.shape) * counted).sum(1)
        return sums / counted.sum(1).clip(1), np.zeros(len(targets))


@kernel
def _classify(logits: Floats, labels: Array) -> tuple[Array, float]:
    predicted, loss = np.empty(len(labels), np.int64), 0.0
    for k, label in enumerate(labels):
        best, total = 0, 0.0
        for unit in range(logits.shape[1]):
            best = unit if logits[k, unit] > logits[k, best] else best
        predicted[k] = best
        if label != IGNORED:
            for unit in range(logits.shape[1]):
                total += np.exp(logits[k, unit] - logits[k, best])
            loss += np.log(total) + (logits[k, best] - logits[k, label])
    return predicted, loss


class Labels(Objective):
    kind = "labels"

    def __init__(self, data: Data) -> None:
        remedy = "Give a column of 0 or 1 for each label, or use cross_entropy for one class each."
        targets = _numbers(data, remedy)
        no = -1 if (targets == -1).any() else 0
        if (odd := (targets != no) & (targets != 1)).any():
            raise InputError(f"targets of 0 or 1, and one is {_example(targets, odd)}. {remedy}")
        self.data = data.each(lambda p: replace(p, targets=(_in_rows(p) == 1).astype(np.float32)))
        self.outputs = math.prod(self.target_shape)

    def strata(self) -> Array | None:
        return self.data.train.targets.ravel().astype(np.int64) if self.outputs == 1 else None

    def _read(self, outputs: Floats, targets: Array) -> tuple[Array, Array, float]:
        logits = outputs.reshape(len(outputs), -1).astype(np.float64)
        true = targets.reshape(logits.shape) > 0
        with np.errstate(invalid="ignore"):
            return logits > 0, true, float(np.logaddexp(0, np.where(true, -logits, logits)).sum())

    def sample_losses(self, outputs: Array, targets: Array) -> tuple[Floats, Array]:
        losses = np.logaddexp(0, np.where(targets > 0, -outputs, outputs).astype(np.float64))
        labels = targets.ravel() if self.outputs == 1 else np.zeros(len(targets))
        return losses.reshape(len(losses), -1).sum(1), labels


class Values(Objective):
    kind = "values"

    def __init__(self, data: Data) -> None:
        _numbers(data, "For classes set learning.loss to cross_entropy.")
        rows = _in_rows(data.train).astype(np.float64)
        self.mean, self.deviation = standardising(rows if data.scales_targets else 0 * rows[:1])
        self.data = data.each(
            lambda part: replace(part, targets=(_in_rows(part) - self.mean) / self.deviation)
        )
        self.outputs = math.prod(self.target_shape)

    def in_units(self, values: Array) -> Array:
        return np.asarray(values * self.deviation + self.mean)

    def strata(self) -> Array:
        """Tenths of the samples, by the size of their first target."""
        first = self.data.train.targets.reshape(len(self.data.train), -1)[:, 0]
        return np.asarray(np.quantile(first, np.arange(1, 10) / 10).searchsorted(first))

    def _read(self, outputs: Floats, targets: Array) -> tuple[Array, Array, float]:
        predicted, true = (self.in_units(a).reshape(len(a), -1) for a in (outputs, targets))
        with np.errstate(over="ignore"):
            return predicted, true, float(np.square(outputs - targets).sum())

    def sample_losses(self, outputs: Array, targets: Array) -> tuple[Floats, Array]:
        errors = ((outputs - targets) / self.deviation).reshape(len(outputs), -1)
        return np.square(errors).sum(1), np.zeros(len(targets))
