"""The models that a message carries, for attacks and defences to act on.

An update or a gradient stands for the model that it leads to from the device's own.
"""

from collections.abc import Mapping
from typing import Any

from torch import Tensor

from devsim.backends.view import View
from devsim.protocols.channels import UPDATES
from devsim.protocols.partial import Partial

MODEL_NAMES = ("weights", *UPDATES)


def names_of_models(me: View, message: Mapping[str, Any], insists: bool) -> list[str]:
    """With `insists`, raise if a message would pass untouched only for how it is named."""
    names: list[str] = []
    others: list[str] = []
    for name, value in message.items():
        if type(value) is Partial or (isinstance(value, Tensor) and value.is_floating_point()):
            is_model = name.startswith(MODEL_NAMES) and value.shape == me.row.shape
            (names if is_model else others).append(name)
    if insists and not names and (others := [n for n in others if any(message[n].shape)]):
        raise TypeError(
            f"attacks and defences cannot tell what '{others[0]}' is. They act on tensors that are "
            "shaped like me.weights, and whose names begin with 'weights', 'update' or 'gradient'"
        )
    return names


def as_model(me: View, name: str, sent: Tensor) -> Tensor:
    sent = me.as_row(sent)
    return sent if name.startswith("weights") else me.row.add(sent, alpha=_factor(me, name))


def as_sent(me: View, name: str, model: Tensor) -> Tensor:
    return model if name.startswith("weights") else (model - me.row) / _factor(me, name)


def _factor(me: View, name: str) -> float:
    return -(me.lr or 1.0) if name.startswith("gradient") else 1.0
