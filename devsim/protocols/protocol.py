"""The hooks of which a protocol is made."""

from __future__ import annotations

import inspect
from collections.abc import Mapping, Sequence
from difflib import get_close_matches
from typing import TYPE_CHECKING, Any, ClassVar, Self

from devsim.core.errors import InputError, suggest
from devsim.core.settings import Component
from devsim.protocols.channels import Channel
from devsim.protocols.view import Me, Peer

if TYPE_CHECKING:
    from torch import Tensor

    from devsim.contacts.network import Network

Message = Mapping[str, Any]
"""Tensors and numbers by name."""

NUMBER_BYTES = 8

HOOKS = (
    "setup", "wants", "send", "reply", "mixing_weight", "receive", "wants_step", "loss",
    "gradient", "after_step", "after_tick", "on_timer",
)  # fmt: skip


def refuse_misspelt_hooks(kind: type, hooks: Sequence[str]) -> None:
    methods = {name: one for name, one in vars(kind).items() if inspect.isfunction(one)}
    called = {name for method in methods.values() for name in method.__code__.co_names}
    for name in methods.keys() - called - set(hooks):
        if name.startswith(("on_", "before_", "after_")) or get_close_matches(name, hooks, 1, 0.85):
            raise InputError(f"'{name}' is no hook, and is never called. {suggest(name, hooks)}")


class Protocol(Component):
    """What one device does. Every hook is optional, and with none this is plain averaging.

    A hook sees one device at one instant. Keep what changes in `me.state`, and never in `self`.
    """

    default_kind = "average"

    fixed_size: ClassVar[bool] = True
    """Whether every message has the same size, so that a change of size is a mistake."""
    draws_globally: ClassVar[bool] = False
    """Seed the global generators for each call, even if the hooks' own code shows no draw."""
    needs_models: ClassVar[bool] = False
    """Whether it is refused in a run without learning, where `me.weights` is empty."""
    reads_counts: ClassVar[bool] = False
    """Whether it uses numbers of samples, which `learning.privacy` must then pay for."""
    hands_over: ClassVar[bool] = False
    """Whether a sender gives something up. A message then arrives even if a defence refuses its
    model, with the receiver's own in its place."""
    uses_contacts: ClassVar[bool] = True
    """If not, contacts are only counted."""
    starts_from_one_model: ClassVar[bool] = False
    """Whether all devices start equal, whatever the init."""
    acts_on_many: ClassVar[bool] = False
    """Whether it is defined for many devices at once, and so has no hooks and no messages."""

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        refuse_misspelt_hooks(cls, HOOKS)

    def __setattr__(self, name: str, value: object) -> None:
        raise TypeError(f"all devices share `self`. Keep '{name}' in me.state")

    def setup(self, me: Me) -> None:
        """Called once for each device, and not again when a run is resumed or forked."""

    def wants(self, me: Me, peer: Peer) -> bool:
        """Called at a contact. If either side says no, nothing is sent or charged."""
        return True

    def send(self, me: Me, peer: Peer) -> Message | None:
        """Return tensors and numbers by name, or None. Both sides send before either receives."""
        return {"weights": me.weights}

    def reply(self, me: Me, peer: Peer, message: Message) -> Message | None:
        """Answer the peer's message within the same exchange, which pays for both.

        If this is defined, `receive` gets the peer's answer in place of what the peer sent.
        """
        return None

    def mixing_weight(self, me: Me, peer: Peer, message: Message) -> float:
        """Return how far to move toward the peer's `weights`: from 0 for not at all, to 1.

        The default `receive` makes that move, and the probe `ipr` follows it.
        """
        return 0.5

    def receive(self, me: Me, peer: Peer, message: Message) -> None:
        """Called when an exchange ends well, unless the peer sent None. The message is a copy."""
        if "weights" in message:
            me.weights.lerp_(message["weights"].to(me.weights.dtype), me.chosen_weight)
        elif message and not self.defines("receive"):
            raise TypeError("the message has no 'weights', so it needs a `receive` of your own")

    def wants_step(self, me: Me) -> bool:
        """Called before each step. If not, neither the weights nor the optimiser change."""
        return True

    def loss(self, me: Me, outputs: Tensor, targets: Tensor) -> Tensor:
        """Return what a step minimises. Gradients also flow through `me.weights`."""
        return me.learning_loss(outputs, targets)

    def gradient(self, me: Me, gradient: Tensor) -> Tensor:
        """Return the gradient that goes to the optimiser. It is laid out like `me.weights`."""
        return gradient

    def after_step(self, me: Me) -> None:
        """Called after each training step."""

    def after_tick(self, me: Me) -> None:
        """Called after the last of the `learning.clock.steps` steps of a tick."""

    def on_timer(self, me: Me) -> None:
        """Called when a delay given to `me.wake_in` is over."""

    def problem_with(self, scenario: Any) -> str | None:
        """Say what is wrong, if it cannot run in a scenario. The sentence follows its name."""
        return None

    def for_network(self, network: Network) -> Self:
        """Return the protocol with any constants that its theory takes from the whole network."""
        return self

    @property
    def channels(self) -> tuple[Channel, ...]:
        """Those that are part of the protocol, and come before the scenario's."""
        return ()

    @property
    def has_mixing_weights(self) -> bool:
        """Whether each merge is the weighted mean that `mixing_weight` says."""
        says = self.defines("mixing_weight") or not (
            self.defines("receive") or self.defines("send") or self.defines("reply")
        )
        return says and not self.channels

    @property
    def kernel_coefficient(self) -> float | None:
        """The c of the diffusion kernel exp(-c L t), if the rule has one."""
        return None

    @property
    def round_interval(self) -> int | None:
        """The nanoseconds between the rounds of a server, for a protocol that has one."""
        return None

    @property
    def merges(self) -> bool:
        """Whether a device ever takes in other models, at contacts or in rounds."""
        return self.uses_contacts or bool(self.round_interval)

    @property
    def extra_rows(self) -> int:
        """How many more copies of a model each device keeps, for the estimate of memory."""
        return int(self.defines("setup") and not self.is_built_in())
