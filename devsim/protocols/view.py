"""What a hook sees: its own device at one instant, and the name of its peer."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

from devsim.protocols.partial import Partial

if TYPE_CHECKING:
    from torch import Generator, Tensor


@dataclass(frozen=True, slots=True)
class Peer:
    """The other device of a contact. All else that is known of it comes in its message."""

    id: str
    attributes: Mapping[str, str]


class Distances(NamedTuple):
    """Between the parameters of two models and the common start, or zero if there is none."""

    own: float
    """From the start to the device's model."""
    other: float
    """From the start to the other."""
    between: float
    """From the one to the other."""


class Me(ABC):
    """One device at one instant."""

    __slots__ = ()  # An attribute that a hook made up would be lost at a fork.

    id: str
    """Its name in the trace."""
    index: int
    """Its place among the devices, which fits into a message where its name would not."""
    attributes: Mapping[str, str]
    """What the trace knows of it, such as its school class."""
    chosen_weight: float
    """During `receive`: what `mixing_weight` returned for the message."""

    @property
    @abstractmethod
    def state(self) -> dict[str, Any]:
        """Its memory: tensors, numbers and text, or lists and dicts of them. It is saved."""

    @state.setter
    @abstractmethod
    def state(self, values: dict[str, Any]) -> None: ...

    @property
    @abstractmethod
    def weights(self) -> Tensor:
        """The model as one flat tensor, to change in place or to assign to.

        It has the order of `parameters_to_vector`, and then the floating-point buffers. Frozen
        tensors that are the same on all devices are not in it.
        """

    @weights.setter
    @abstractmethod
    def weights(self, values: Tensor) -> None: ...

    @property
    def parameters(self) -> dict[str, Tensor]:
        """Views of `weights` by PyTorch's names: parameters, then floating-point buffers."""
        return self.named(self.weights)

    @abstractmethod
    def named(self, flat: Tensor) -> dict[str, Tensor]:
        """Return such views of any tensor that is laid out like `weights`, a gradient for one."""

    @property
    @abstractmethod
    def trained(self) -> Tensor:
        """Read-only, and like `weights`: 1 for parameters that are trained, and 0 for the rest."""

    @property
    @abstractmethod
    def common_start(self) -> Tensor | None:
        """Read-only: the weights that all devices started from, or None if each drew its own."""

    @property
    @abstractmethod
    def class_counts(self) -> Tensor:
        """How many of its training samples so far are of each class."""

    @property
    @abstractmethod
    def classes(self) -> int:
        """How many classes the data set has."""

    @property
    @abstractmethod
    def end(self) -> float:
        """The time in seconds at which the run ends."""

    @property
    @abstractmethod
    def now(self) -> float:
        """The simulated time in seconds."""

    @property
    @abstractmethod
    def steps(self) -> int:
        """The training steps that it has finished."""

    @property
    @abstractmethod
    def sample_count(self) -> int:
        """How many training samples it has so far."""

    @property
    @abstractmethod
    def lr(self) -> float:
        """Its current learning rate, after the schedule."""

    @property
    @abstractmethod
    def random(self) -> Generator:
        """A generator whose draws depend only on the seed, the device, the event and the hook."""

    @abstractmethod
    def shared_draw(self, options: int, purpose: str = "") -> int:
        """Return a random number below `options` that is the same at both ends of a contact."""

    @abstractmethod
    def wins_toss(self) -> bool:
        """Return True at one end of a contact, chosen at random, and False at the other."""

    @property
    @abstractmethod
    def data(self) -> tuple[Tensor, Tensor]:
        """A copy of its training samples so far: inputs and targets, as model and loss get them."""

    @property
    @abstractmethod
    def validation(self) -> tuple[Tensor, Tensor]:
        """The same for the samples that `learning.partition.validation` keeps out of training."""

    @property
    @abstractmethod
    def batch(self) -> tuple[Tensor, Tensor]:
        """During the hooks of a step: its minibatch, as inputs and targets."""

    @abstractmethod
    def distances(self, weights: Tensor, own: Tensor | None = None) -> Distances:
        """Return how far any weights are from `own`, by default its model, and from the start."""

    @abstractmethod
    def predict(self, weights: Tensor, inputs: Tensor) -> Tensor:
        """Return the outputs of the model with any weights, in evaluation mode and detached."""

    @abstractmethod
    def gradient_at(self, weights: Tensor) -> Tensor:
        """Return the gradient of `learning.loss` at any weights, on a minibatch of its own.

        In the hooks of a step that is the step's minibatch. Elsewhere each call draws a new one.
        """

    @abstractmethod
    def take_step(self, gradient: Tensor | None = None) -> None:
        """Take an optimiser's step now, by a given gradient or on a new minibatch of its own.

        It counts as a step, but calls no hooks, and takes neither time nor energy.
        """

    @abstractmethod
    def evaluate(self, weights: Tensor, samples: tuple[Tensor, Tensor] | None = None) -> float:
        """Return the mean `learning.loss` of any weights on `data` or `samples`: NaN if empty."""

    @abstractmethod
    def quick_loss(self, weights: Tensor, count: int = 32, balanced: bool = False) -> float:
        """Return the metric `loss` of any weights on up to `count` evenly spaced samples of `data`.

        With `balanced`, classes are weighed as in the loss of that name. It is NaN with no samples.
        """

    @abstractmethod
    def learning_loss(self, outputs: Tensor, targets: Tensor) -> Tensor:
        """Return the mean `learning.loss` of a minibatch."""

    @abstractmethod
    def wake_in(self, delay: float | str) -> None:
        """Have `on_timer` called after a delay, in seconds or such as "10min"."""

    @abstractmethod
    def snapshot(self) -> Tensor:
        """Return a read-only copy of `weights`, which is sent and kept without further copies."""

    @abstractmethod
    def partial(self, tensor: Tensor) -> Partial:
        """Return a tensor as a `Partial`. One shaped like `weights` loses its frozen values."""


class Attacker(Me):
    """`me` in the hooks of an attack."""

    __slots__ = ()

    @property
    @abstractmethod
    def seen(self) -> dict[str, Tensor]:
        """The latest model of each honest device that it has met lately, by id, the oldest first.

        In `poison` and `send`, an omniscient attacker has every honest device's present model.
        """
