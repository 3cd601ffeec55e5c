"""What happens to the floating-point tensors of any protocol's messages."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, Self

from pydantic import ConfigDict, Field, PositiveFloat, model_validator

from devsim.core.errors import InputError, suggest
from devsim.core.settings import Component, OneOrMore, in_turn
from devsim.core.text import is_of_layer
from devsim.protocols.partial import Partial
from devsim.protocols.view import Me

if TYPE_CHECKING:
    from torch import Tensor

INDEX_BYTES = 4

UPDATES = ("update", "delta", "gradient")
"""How the names of tensors begin whose gaps are zeros, and not the receiver's own values."""


class Channel(Component, ABC):
    """A change to every message on its way out."""

    fixed_size: ClassVar[bool] = True
    """Whether it gives messages of one size the same size."""

    @abstractmethod
    def transmit(self, me: Me, name: str, tensor: Partial, memory: dict[str, Any]) -> Partial:
        """Return the `Partial` that travels for one tensor of a message, given that so far.

        `memory` is this channel's, for this device and name. What is put there is kept if the
        exchange succeeds.
        """


Channels = Annotated[tuple[Channel, ...], in_turn(Channel)]


class Quantise(Channel):
    """Each tensor is rounded to evenly spaced values between its least and its greatest."""

    kind: Literal["quantise"] = "quantise"
    bits: int = Field(8, ge=1, le=16)
    """The bits sent for each value."""

    def transmit(self, me: Me, name: str, tensor: Partial, memory: dict[str, Any]) -> Partial:
        import torch

        parts = [self._rounded(part) for part in tensor.by_tensor()]
        ranges = 2 * max(len(tensor.slots), 1) * tensor.values.itemsize
        values = torch.cat([tensor.values[:0], *parts])
        return tensor.replace(values, self.bits, ranges)

    def _rounded(self, values: Tensor) -> Tensor:
        low, high = values.aminmax()
        step = ((high - low) / (2**self.bits - 1)).where(high > low, 1)
        return (values - low).mul_(1 / step).round_().mul_(step).add_(low)


class TopK(Channel):
    """Only the largest values of a model-sized tensor travel, and the rest are not forgotten.

    Of an update, what is held back is added to the next (error feedback: Stich, Cordonnier and
    Jaggi, arXiv 1809.07599). Of a model, the values that travel are those that have changed most
    since they last did. Values tied at the cut are held back.
    """

    kind: Literal["top_k"] = "top_k"
    share: float = Field(0.1, gt=0, lt=1)
    """The share of the values that is sent."""

    def transmit(self, me: Me, name: str, tensor: Partial, memory: dict[str, Any]) -> Partial:
        if not tensor.slots:
            return tensor
        values, is_update = tensor.values, name.startswith(UPDATES)
        past = memory["past"] if "past" in memory else values.new_zeros(tensor.shape)
        error = values + past[tensor.places] if is_update else values - past[tensor.places]
        count = max(int(self.share * len(values)), 1)
        sizes = error.abs()
        sends = sizes > sizes.kthvalue(max(len(values) - count, 1)).values
        left = (
            error.masked_fill(sends, 0) if is_update else values.where(sends, past[tensor.places])
        )
        memory["past"] = past.index_copy(0, tensor.places, left)
        sent = tensor.replace(error if is_update else values).only(sends)
        return sent.replace(more_bytes=INDEX_BYTES * count)._replace(charged=count)


class Noise(Channel):
    """Gaussian noise is added to every value."""

    kind: Literal["noise"] = "noise"
    deviation: PositiveFloat = 0.01
    """Its standard deviation."""

    def transmit(self, me: Me, name: str, tensor: Partial, memory: dict[str, Any]) -> Partial:
        noise = tensor.values.new_empty(len(tensor.values))
        noise.normal_(0, self.deviation, generator=me.random)
        return tensor.replace(noise.add_(tensor.values))


class Layers(Channel):
    """Only some layers travel, so that each device keeps the others to itself."""

    kind: Literal["layers"] = "layers"
    only: Annotated[tuple[str, ...], OneOrMore] = ()
    """The layers or parameters that are sent, by PyTorch's names or patterns such as `*.bias`."""
    without: Annotated[tuple[str, ...], OneOrMore] = ()
    """Instead, those that are not."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    @model_validator(mode="after")
    def _names_one_way(self) -> Self:
        if bool(self.only) == bool(self.without):
            raise InputError("Give the channel 'layers' either `only` or `without`.")
        return self

    def transmit(self, me: Me, name: str, tensor: Partial, memory: dict[str, Any]) -> Partial:
        if not tensor.slots:
            return tensor
        sends = tensor.places.new_zeros(tensor.shape).bool()
        for slot in tensor.slots:
            is_named = any(is_of_layer(slot.name, pattern) for pattern in self.only or self.without)
            sends[slot.columns] = is_named == bool(self.only)
        return tensor.only(sends[tensor.places])

    def check(self, tensors: list[str]) -> None:
        """Raise if a pattern matches none of a model's tensors."""
        for pattern in self.only or self.without:
            if not any(is_of_layer(name, pattern) for name in tensors):
                raise InputError(f"The model has no layer '{pattern}'. {suggest(pattern, tensors)}")
