"""Labelled samples, kept in their own type and normalised only as they are used."""

import hashlib
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from devsim.core.arrays import Array, Floats
from devsim.core.errors import InputError
from devsim.core.sources import DIGEST_LENGTH

MOST_CLASSES = 100_000


@dataclass(frozen=True, eq=False)
class Samples:
    """Inputs with class labels. A model sees `raw * scale + shift`."""

    raw: Array
    labels: Array
    scale: Floats = field(default_factory=lambda: np.ones(()))
    shift: Floats = field(default_factory=lambda: np.zeros(()))

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, which: slice | Array) -> "Samples":
        return Samples(self.raw[which], self.labels[which], self.scale, self.shift)

    def inputs(self, dtype: DTypeLike) -> Floats:
        inputs = np.multiply(self.raw, self.scale, dtype=dtype)
        inputs += self.shift.astype(dtype)
        return np.asarray(inputs)

    def some(self, count: int | None, random: np.random.Generator) -> "Samples":
        """Return `count` of the samples, or all of them if there are no more."""
        if count is None or count >= len(self):
            return self
        return self[np.sort(random.choice(len(self), count, replace=False))]

    @classmethod
    def of(cls, source: Any) -> "Samples":
        """Accept `Samples`, a pair of inputs and labels, or a torch `Dataset` of such pairs."""
        if isinstance(source, cls):
            return source
        if not isinstance(source, tuple):
            pairs = [source[k] for k in range(len(source))]
            source = [np.asarray(x) for x, _ in pairs], [np.asarray(y) for _, y in pairs]
        return cls._checked(*source)

    @classmethod
    def _checked(cls, inputs: ArrayLike, labels: ArrayLike) -> "Samples":
        try:
            raw, classes = np.asarray(inputs), np.asarray(labels).reshape(-1)
        except ValueError:
            raise InputError("The samples differ in shape. Resize them to one shape.") from None
        if raw.ndim < 2 or len(raw) != len(classes) or not raw.size:
            raise InputError(
                f"Inputs of shape {raw.shape} do not go with labels of shape "
                f"{np.shape(labels)}. "
                "Give one input and one class number, not a one-hot row, for each sample."
            )
        if raw.dtype.kind not in "biuf" or not np.isfinite(raw).all():
            raise InputError("Some inputs are not finite numbers. Fill or drop those samples.")
        is_number = classes.dtype.kind in "biuf"
        if len(
            odd := classes[~np.isin(classes, np.arange(MOST_CLASSES))] if is_number else classes
        ):
            raise InputError(
                f"Labels must be whole numbers from 0 to {MOST_CLASSES - 1:,}, and one is "
                f"{odd[:1].tolist()[0]!r}. devsim trains classifiers: number the classes from 0."
            )
        kept = raw.dtype if raw.dtype in (np.uint8, np.float64) else np.float32
        return cls(np.ascontiguousarray(raw, kept), classes.astype(np.int64))


@dataclass(frozen=True, eq=False)
class Data:
    train: Samples
    test: Samples

    def __post_init__(self) -> None:
        if self.test.raw.shape[1:] != self.shape:
            raise InputError(
                f"Training samples have shape {self.shape}, but test samples have shape "
                f"{self.test.raw.shape[1:]}. Give them one shape."
            )

    @cached_property
    def digest(self) -> str:
        hashed = hashlib.sha256()
        for array in (a for part in (self.train, self.test) for a in vars(part).values()):
            hashed.update(f"{array.dtype} {array.shape}".encode())
            hashed.update(np.ascontiguousarray(array).data)
        return hashed.hexdigest()[:DIGEST_LENGTH]

    @property
    def shape(self) -> tuple[int, ...]:
        return self.train.raw.shape[1:]

    @property
    def classes(self) -> int:
        return int(max(self.train.labels.max(), self.test.labels.max())) + 1

    def standardised(self, mean: ArrayLike, deviation: ArrayLike) -> "Data":
        """Return the data with a mean and deviation, in raw units, taken out."""
        scale = np.asarray(1 / np.asarray(deviation, np.float64))
        shift = np.asarray(-np.asarray(mean) * scale)
        return Data(*(Samples(s.raw, s.labels, scale, shift) for s in (self.train, self.test)))
