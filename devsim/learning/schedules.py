"""How the learning rate changes over a run."""

from abc import ABC, abstractmethod
from typing import Literal, Self

import numpy as np
from pydantic import Field, PositiveInt, model_validator

from devsim.core.arrays import Floats, Integers, Times
from devsim.core.errors import InputError
from devsim.core.settings import Component
from devsim.core.time import Interval


class Schedule(Component, ABC):
    """A factor on the learning rate, by simulated time or by each device's own steps."""

    over: Interval | None = None
    """The schedule's length in time. By default the whole run."""
    steps: PositiveInt | None = None
    """Instead, its length in a device's steps."""
    warmup: float = Field(0.0, ge=0, lt=1)
    """The share of that length over which the rate first rises from zero."""

    @model_validator(mode="after")
    def _has_one_length(self) -> Self:
        if self.over and self.steps:
            raise InputError("Give a schedule either `over` or `steps`.")
        return self

    @abstractmethod
    def factor(self, progress: Floats) -> Floats:
        """Return the factor at a progress: 0 after the warm-up, 1 at the end, and then more."""

    def factors(self, time: Times, steps_taken: Integers, end: int) -> Floats:
        """Return the factor, warm-up included, of each step in a run that ends at `end`."""
        done = steps_taken / self.steps if self.steps else time / (self.over or max(end, 1))
        # A user's function gets one number at a time, so that it may branch.
        factor = self.factor if self.is_built_in() else np.vectorize(self.factor, [float])
        factors: Floats = factor(np.maximum(done - self.warmup, 0) / (1 - self.warmup))
        if not (factors >= 0).all():
            raise InputError(f"The schedule '{self.kind}' gives a factor of {factors.min()}.")
        return factors * np.minimum(done / self.warmup, 1) if self.warmup else factors


class Falling(Schedule):
    final: float = Field(0.0, ge=0, le=1)
    """The factor at the end, and after it."""


class Cosine(Falling):
    """Half a cosine wave, from 1 down to `final` (Loshchilov and Hutter, arXiv 1608.03983)."""

    kind: Literal["cosine"] = "cosine"

    def factor(self, progress: Floats) -> Floats:
        wave = (1 + np.cos(np.pi * np.minimum(progress, 1))) / 2
        return np.asarray(self.final + (1 - self.final) * wave)


class LinearDecay(Falling):
    """A straight line from 1 down to `final`."""

    kind: Literal["linear"] = "linear"

    def factor(self, progress: Floats) -> Floats:
        return np.interp(progress, [0, 1], [1, self.final])


class Exponential(Schedule):
    """The rate is multiplied by `decay` over each length of the schedule."""

    kind: Literal["exponential"] = "exponential"
    decay: float = Field(0.1, gt=0, le=1)
    """The factor after one length."""
    staircase: bool = False
    """Fall at once at the end of each length, and not smoothly."""

    def factor(self, progress: Floats) -> Floats:
        return np.asarray(self.decay ** (np.floor(progress) if self.staircase else progress))
