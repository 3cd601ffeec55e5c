"""The hooks of which a defence is made."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Annotated, Any, Self

from pydantic import model_validator

from devsim.core.errors import InputError
from devsim.core.settings import Component, in_turn
from devsim.protocols.protocol import refuse_misspelt_hooks
from devsim.protocols.view import Me, Peer

if TYPE_CHECKING:
    from torch import Tensor

HOOKS = ("setup", "trust", "replace")


class Defence(Component):
    """What a device does with a peer's model before the protocol gets it.

    In these hooks `me.state` is the defence's own, and not the protocol's. They are not called for
    a model that is not finite, which is refused, nor for one that equals the device's own.
    """

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        refuse_misspelt_hooks(cls, HOOKS)

    @model_validator(mode="after")
    def _does_something(self) -> Self:
        if not (self.defines("trust") or self.defines("replace")):
            raise InputError(f"'{self.kind}' does nothing. Give it `trust` or `replace`.")
        return self

    def setup(self, me: Me) -> None:
        """Called once for each device, and not again when a run is resumed or forked."""

    def trust(self, me: Me, peer: Peer, weights: Tensor) -> float:
        """Return 0 or False to refuse the model, and 1 or True to pass it on as it is.

        In between, the protocol gets the point that far along the way from the device's own.
        """
        return 1.0

    def replace(self, me: Me, peer: Peer, weights: Tensor) -> Tensor | None:
        """Return the model that the protocol gets in place of the peer's, or None to refuse it."""
        return weights

    def problem_with(self, scenario: Any) -> str | None:
        """Say what is wrong, if it cannot run in a scenario. The sentence follows its name."""
        return None

    @property
    def extra_rows(self) -> int:
        """How many more copies of a model each device keeps, for the estimate of memory."""
        return 0


Defences = Annotated[tuple[Defence, ...], in_turn(Defence)]


class TrustFunction(Defence, ABC):
    """The defence behind `@devsim.defence`."""

    @abstractmethod
    def trust(self, me: Me, peer: Peer, weights: Tensor) -> float: ...


def without_common_start(scenario: Any) -> str | None:
    """Return the problem of a defence that needs one, if the scenario has none."""
    if scenario.learning.init.draws_for_each:
        return "needs all devices to start from one model. Use the init 'shared'."
    return None


def remember(slots: dict[str, Any], peer: Peer, value: Any, most: int) -> None:
    """Keep a value for each of the `most` distinct peers that were met last."""
    slots.pop(peer.id, None)
    slots[peer.id] = value
    for oldest in list(slots)[:-most]:
        del slots[oldest]
