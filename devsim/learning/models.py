"""The models that devices hold."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from itertools import pairwise
from typing import TYPE_CHECKING, Annotated, Literal

from pydantic import Field, field_validator

from devsim.core.errors import InputError
from devsim.core.settings import Component, OneOrMore

if TYPE_CHECKING:
    from torch import nn

MOST_PARAMETERS = 500_000_000

Width = Annotated[int, Field(ge=1, le=65_536)]


class Model(Component, ABC):
    """A classifier's architecture."""

    @abstractmethod
    def build(self, shape: tuple[int, ...], classes: int) -> nn.Module:
        """Return a new module that maps a batch of samples of `shape` to `classes` logits."""


class Linear(Model):
    """Multinomial logistic regression."""

    kind: Literal["linear"] = "linear"

    def build(self, shape: tuple[int, ...], classes: int) -> nn.Module:
        return Mlp(hidden=()).build(shape, classes)


class Mlp(Model):
    """Fully connected layers with ReLU between them."""

    kind: Literal["mlp"] = "mlp"
    hidden: Annotated[tuple[Width, ...], OneOrMore] = (100,)
    """The width of each hidden layer."""

    @field_validator("hidden")
    @classmethod
    def _refuse_huge(cls, hidden: tuple[int, ...]) -> tuple[int, ...]:
        """A run's memory is estimated from a model, so one model at least must fit."""
        if (count := sum(a * b for a, b in pairwise(hidden))) > MOST_PARAMETERS:
            raise InputError(
                f"These layers have over {count:,} parameters, and the limit is "
                f"{MOST_PARAMETERS:,}. Make them narrower."
            )
        return hidden

    def build(self, shape: tuple[int, ...], classes: int) -> nn.Module:
        from torch import nn

        layers: list[nn.Module] = [nn.Flatten()]
        for inputs, outputs in pairwise([math.prod(shape), *self.hidden, classes]):
            layers += [nn.Linear(inputs, outputs), nn.ReLU()]
        return nn.Sequential(*layers[:-1])


class Cnn(Model):
    """The network of the paper's Appendix A: 215,370 parameters on MNIST."""

    kind: Literal["cnn"] = "cnn"

    def build(self, shape: tuple[int, ...], classes: int) -> nn.Module:
        import torch
        from torch import nn

        if len(shape) != 3 or min(shape[1:]) < 4:
            raise InputError(
                "The cnn needs images shaped (channels, height, width), 4 pixels a side or more, "
                f"but the samples have shape {shape}. Reshape them, or use the mlp."
            )
        channels, height, width = shape
        # Pooling before ReLU gives the same function, with a quarter of the work for ReLU.
        module = nn.Sequential(
            *(nn.Conv2d(channels, 16, 5, padding=2), nn.MaxPool2d(2), nn.ReLU()),
            *(nn.Conv2d(16, 32, 5, padding=2), nn.MaxPool2d(2), nn.ReLU()),
            nn.Flatten(),
            *(nn.Linear(32 * (height // 4) * (width // 4), 128), nn.ReLU()),
            nn.Linear(128, classes),
        )
        module.to(memory_format=torch.channels_last)
        return module
