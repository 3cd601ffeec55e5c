"""The hooks of which an attack is made."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self

from pydantic import Field, model_validator

from devsim.core.errors import InputError
from devsim.core.settings import Component, mistake
from devsim.core.time import NEVER, Duration
from devsim.protocols.protocol import Message, refuse_misspelt_hooks
from devsim.protocols.view import Attacker, Peer

if TYPE_CHECKING:
    from torch import Tensor

    from devsim.learning.task import Task

HOOKS = ("setup", "samples", "poison", "send", "observe")


class Attack(Component):
    """What the devices of a group do besides the protocol.

    In these hooks `me.state` is the attack's own, and not the protocol's.
    """

    start: Duration = Duration(0)
    """Until this time they behave as honest devices do."""
    end: Duration | None = None
    """From this time they do so again."""
    merges: bool = True
    """Whether they go on taking in others' models while they attack."""
    memory: int = Field(10, ge=1, le=1000)
    """Of how many honest peers each remembers the latest model, if the attack uses that."""
    omniscient: bool = False
    """Instead, each knows the present model of every honest device."""

    uses_seen: ClassVar[bool] = True
    """If not, `me.seen` stays empty, which saves memory."""

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        refuse_misspelt_hooks(cls, HOOKS)

    @model_validator(mode="after")
    def _does_something(self) -> Self:
        if self.end is not None and self.end <= self.start:
            raise mistake(("end",), f"This must be after the start, {self.start}.")
        if not (self.is_built_in() or any(map(self.defines, ("samples", "poison", "send")))):
            raise InputError(f"'{self.kind}' does nothing. Give it `poison`, `samples` or `send`.")
        return self

    def setup(self, me: Attacker) -> None:
        """Called once for each attacker, and not again when a run is resumed or forked."""

    def samples(self, me: Attacker, inputs: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
        """Return the inputs and targets to train on, given a copy of a minibatch."""
        return inputs, targets

    def poison(self, me: Attacker, peer: Peer, weights: Tensor) -> Tensor | Literal[False]:
        """Return what to send in place of a model, given a flat copy. False sends nothing."""
        return weights

    def send(self, me: Attacker, peer: Peer, message: Message) -> Message | None:
        """Return the whole message, after `poison`. This is where to lie about a number in it."""
        return message

    def observe(self, me: Attacker, peer: Peer, weights: Tensor) -> None:
        """Called when an honest model has arrived and is in `me.seen`, even before the start."""

    def check(self, task: Task) -> None:
        """Raise `InputError` if it cannot attack what the devices learn."""

    def is_active(self, time: int) -> bool:
        """Whether it is under way at a time in nanoseconds."""
        return self.start <= time < (self.end or NEVER)

    @property
    def forges_models(self) -> bool:
        """Whether the models that it sends are not its own. Other attackers then ignore them."""
        return self.defines("poison") or self.defines("send")

    @property
    def remembers(self) -> bool:
        """Whether `me.seen` is kept up to date."""
        return self.uses_seen

    @property
    def takes_in_models(self) -> bool:
        """Whether it merges while it attacks."""
        return self.merges

    @property
    def extra_rows(self) -> int:
        """How many more copies of a model each attacker keeps, for the estimate of memory."""
        return self.memory * self.remembers


class Honest(Attack):
    """No attack, but the group stays out of means: the clean run to compare attacks with."""

    kind: Literal["honest"] = "honest"

    uses_seen = False
