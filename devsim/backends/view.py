"""`me`, over a row of the store."""

import bisect
import math
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Generator, Tensor
from torch.autograd.graph import increment_version

from devsim.backends.device_state import CheckedState
from devsim.backends.distances import distances
from devsim.backends.modules import Gradient, StepLoss
from devsim.backends.pairs import contact_key
from devsim.backends.shared import Shared
from devsim.core.arrays import Array, Floats, on_host
from devsim.core.time import SECOND, Duration
from devsim.learning.holdings import arrived, logit_offsets
from devsim.learning.losses import Balanced
from devsim.learning.minibatches import minibatch
from devsim.learning.objectives import main_output
from devsim.protocols.partial import Partial
from devsim.protocols.view import Attacker, Distances, Peer


class Named(dict[str, Tensor]):
    """Views by name. Assigning to one changes what it is a view of."""

    def __setitem__(self, name: str, values: Tensor) -> None:
        self[name].copy_(values)

    def update(self, *given: Any, **more: Any) -> None:
        for name, values in dict(*given, **more).items():
            self[name] = values


class Poisoned(NamedTuple):
    """What an attacker trains on in one step."""

    batch: tuple[Tensor, Tensor]
    offsets: Floats


class View(Attacker):
    __slots__ = (
        "_generator", "_is_attacking", "_offsets", "_population", "_quick", "_shared", "_state",
        "as_peer", "attributes", "chosen_weight", "contact", "copy", "differentiable", "event",
        "id", "index", "own", "parts", "poisoned", "row", "seen_models", "timers",
        "uncounted_steps",
    )  # fmt: skip

    def __init__(self, shared: Shared, index: int, state: Mapping[str, Any], own: dict[str, Any]):
        population, self._shared = shared.population, shared
        self._population, network = population, population.network
        self.id, self.index = network.ids[index], index
        self.attributes = {name: values[index] for name, values in network.attributes.items()}
        self.as_peer = Peer(self.id, self.attributes)
        row = population.models.weights[index] if population.has_models else np.empty(0, "f4")
        self.row = torch.as_tensor(row).data  # With a count of changes that is its own.
        is_trusted = population.protocol.is_built_in()
        self._state = dict(state) if is_trusted else CheckedState(self.row, state)
        self.own = own
        """What devsim keeps for it: timers, channels' memory, and what is under way."""
        self.timers: list[int] = own.setdefault("timers", [])
        self.event: tuple[str, int, int] = "setup", 0, 0
        """The hook, the time, and a number that tells events of one instant apart."""
        self.contact: tuple[int, int, int] | None = None
        self.uncounted_steps = 0
        self.differentiable: Tensor | None = None
        self.copy: tuple[int, Tensor] | None = None
        self._generator: tuple[object, Generator] | None = None
        self.parts: dict[str, dict[str, Any]] = {}
        """The state of its attack and of each defence."""
        self.seen_models: dict[str, Tensor] | None = None
        self.poisoned: Callable[[int, int], Poisoned | None] | None = None
        """Takes the number and time of a step, on a device that may alter its samples."""
        self._is_attacking = False
        self._offsets: Floats | None = None
        self._quick: tuple[tuple[int, int], Array, Floats] | None = None

    def enter(self, event: tuple[str, int, int], part: str, is_attack: bool) -> Any:
        """Begin a hook of one of `parts`. Return what `leave` restores."""
        outer = self.event, self._state, self._is_attacking, self._generator
        self.event, self._state, self._is_attacking = event, self.parts[part], is_attack
        return outer

    def leave(self, outer: Any) -> None:
        self.event, self._state, self._is_attacking, self._generator = outer

    def __repr__(self) -> str:
        return f"<Device {self.id!r} at {self.now:g} s>"

    @property
    def state(self) -> dict[str, Any]:
        return self._state

    @state.setter
    def state(self, values: dict[str, Any]) -> None:
        kept = dict(values)
        self._state.clear()
        self._state.update(kept)

    @property
    def weights(self) -> Tensor:
        return self.row if self.differentiable is None else self.differentiable

    @weights.setter
    def weights(self, values: Tensor) -> None:
        self.check_flat(values, "new weights")
        if values is not self.row:
            self.row.copy_(values.detach())

    def check_flat(self, values: object, what: str) -> None:
        if not isinstance(values, Tensor) or values.shape != self.row.shape:
            found = f"shape {tuple(values.shape)}" if isinstance(values, Tensor) else repr(values)
            raise TypeError(
                f"{what} must be a tensor of shape {tuple(self.row.shape)}, not {found:.60}"
            )

    def named(self, flat: Tensor) -> dict[str, Tensor]:
        if self._shared.is_packed:
            return Named({slot.name: slot.view(flat) for slot in self._shared.slots})
        return Named({s.name: flat[s.columns].view(s.shape) for s in self._shared.slots})

    @property
    def trained(self) -> Tensor:
        return self._usable(self._shared.trained)

    @property
    def common_start(self) -> Tensor | None:
        start = self._shared.common_start
        return None if start is None else self._usable(start)

    def _usable(self, read_only: Tensor) -> Tensor:
        """Autograd cannot keep a read-only tensor, so the hook `loss` gets a copy."""
        return read_only if self.differentiable is None else read_only.clone()

    @property
    def class_counts(self) -> Tensor:
        task = self._population.models.task
        count = task.true_counts if self._is_attacking else task.class_counts
        return torch.tensor(
            count(task.holdings, self.index, self.event[1]), device=self._shared.place
        )

    @property
    def classes(self) -> int:
        if (objective := self._population.models.task.objective).kind != "classes":
            raise TypeError(f"the targets are {objective.kind}, and not classes")
        return objective.outputs

    @property
    def seen(self) -> dict[str, Tensor]:
        if self.seen_models is None or not self._is_attacking:
            raise TypeError("only the hooks of an attack have me.seen")
        return self.seen_models

    @property
    def end(self) -> float:
        return self._population.network.end / SECOND

    @property
    def now(self) -> float:
        return self.event[1] / SECOND

    @property
    def steps(self) -> int:
        population = self._population
        return int(population.models.steps_taken[self.index]) if population.has_models else 0

    @property
    def sample_count(self) -> int:
        if self._is_attacking:
            return arrived(self._population.models.task.holdings, self.index, self.event[1])
        return self._shared.sample_count(self.index, self.event[1])

    @property
    def lr(self) -> float:
        return self.rate_at(self.event[1])

    def rate_at(self, time: int) -> float:
        task = self._population.models.task
        if (optimizer := task.optimizers[self.index]).schedule is None:
            return optimizer.lr
        return float(task.rates(*np.array([[self.index], [time], [self.steps]]))[0])

    def key(self, purpose: str) -> int:
        hook, time, other = self.event
        return self._population.streams.key(f"{purpose} {hook}", self.index, time, other)

    @property
    def random(self) -> Generator:
        if self._generator is None or self._generator[0] is not self.event:
            generator = Generator(self._shared.place).manual_seed(self.key("generator"))
            self._generator = self.event, generator
        return self._generator[1]

    def shared_draw(self, options: int, purpose: str = "") -> int:
        return contact_key(self._population.streams.key(purpose), *self._contact()) % options

    def wins_toss(self) -> bool:
        return self._contact()[1 + self.shared_draw(2, "sender")] == self.index

    def _contact(self) -> tuple[int, int, int]:
        if self.contact is None:
            raise TypeError("only the hooks of a contact have a peer to draw with")
        return self.contact

    @property
    def data(self) -> tuple[Tensor, Tensor]:
        return self._read(self._population.models.task.holdings.of(self.index, self.event[1]))

    def quick_loss(self, weights: Tensor, count: int = 32, balanced: bool = False) -> float:
        self._refuse_private()
        models, task = self._population.models, self._population.models.task
        if not (held := self.sample_count):
            return math.nan
        if self._quick is None or self._quick[0] != (held, count):
            samples, places = task.holdings.of(self.index), np.arange(min(count, held))
            offsets: Floats = np.empty(0)
            if task.objective.kind == "classes":
                offsets = logit_offsets(on_host(self.class_counts), Balanced().prior)
            self._quick = (held, count), samples[places * held // len(places)], offsets
        _, samples, offsets = self._quick
        offsets = offsets if balanced else offsets[:0]
        return models.general.plain_loss(self.index, self.as_row(weights), samples, offsets)

    def _read(self, samples: Array) -> tuple[Tensor, Tensor]:
        self._refuse_private()
        return self._population.models.general.batch(samples)

    def _refuse_private(self) -> None:
        if self._population.models.account and not self._is_attacking:
            raise TypeError(
                "under learning.privacy a hook cannot read samples, since epsilon would not "
                "account for it. me.gradient_at and me.take_step are accounted for"
            )

    @property
    def validation(self) -> tuple[Tensor, Tensor]:
        models = self._population.models
        if (own := models.task.own("validation")) is None:
            raise TypeError("devices have no validation samples. Set learning.partition.validation")
        return self._read(own[1].of(self.index, self.event[1]))

    def evaluate(self, weights: Tensor, samples: tuple[Tensor, Tensor] | None = None) -> float:
        inputs, targets = samples or self.data
        total, start = 0.0, 0
        for outputs in self._outputs(weights, inputs) if len(inputs) else ():
            own = targets[start : (start := start + len(main_output(outputs)))]
            total += len(own) * float(self.learning_loss(outputs, own))
        return total / start if start else float("nan")

    def distances(self, weights: Tensor, own: Tensor | None = None) -> Distances:
        own = self.row if own is None else self.as_row(own)
        return distances(own, self.as_row(weights), self._shared.origin)

    def as_row(self, weights: Tensor) -> Tensor:
        """Return any weights in the form that kernels take."""
        self.check_flat(weights, "the weights")
        if (
            weights.dtype is self.row.dtype
            and weights.is_contiguous()
            and not weights.requires_grad
        ):
            return weights
        return weights.detach().to(self.row.dtype).contiguous()

    def predict(self, weights: Tensor, inputs: Tensor) -> Tensor:
        return torch.cat([*map(main_output, self._outputs(weights, inputs))])

    def _outputs(self, weights: Tensor, inputs: Tensor) -> list[Any]:
        return [*self._population.models.general.outputs(self.index, self.as_row(weights), inputs)]

    @property
    def batch(self) -> tuple[Tensor, Tensor]:
        if not (step := self._step()):
            raise TypeError("only the hooks of a step have a minibatch. Use me.data")
        if self.poisoned and (poisoned := self.poisoned(*step)):
            return poisoned.batch
        return self._read(minibatch(self._population.models.task.sampler, self.index, *step))

    def gradient_at(self, weights: Tensor) -> Tensor:
        at = self.as_row(weights)
        if not self._has_samples():
            raise ValueError("a device with no samples has no gradient. Check me.sample_count")
        if not self.can_pay():
            return torch.zeros_like(self.row)
        step = self._step() or (self._next_minibatch(), self.event[1])
        return self.gradient_on(*step, None, at).values

    def gradient_on(
        self, number: int, time: int, objective: StepLoss | None = None, at: Tensor | None = None
    ) -> Gradient:
        """Return the gradient on a minibatch, as the device's attack leaves it."""
        models = self._population.models
        number = models.account.next_draw(self.index) if models.account else number
        step = self.index, number, time, models.task.sampler
        if not (self.poisoned and (poisoned := self.poisoned(number, time))):
            return models.general.gradient(*step, objective, at)
        self._offsets = poisoned.offsets
        try:
            objective = objective or models.general.loss_with(poisoned.offsets)
            return models.general.gradient(*step, objective, at, poisoned.batch)
        finally:
            self._offsets = None

    def _has_samples(self) -> bool:
        task = self._population.models.task
        return bool(task.holdings.size[self.index] if task.privacy else self.sample_count)

    def can_pay(self) -> bool:
        """Whether one more gradient stays within the target for epsilon."""
        return not (account := self._population.models.account) or account.can_pay(self.index)

    def take_step(self, gradient: Tensor | None = None) -> None:
        models = self._population.models
        if models.is_guarded or self.event[0] in ("wants_step", "loss", "gradient"):
            raise TypeError(
                "a hook cannot take a step within another, under learning.accept, or beside the "
                "probe 'residual'"
            )
        general, number = models.general, self._next_minibatch()
        if gradient is not None:
            self.check_flat(gradient, "the gradient")
            found = Gradient(gradient.detach().to(self.row.dtype).contiguous(), general.trained)
        elif self._has_samples() and self.can_pay():
            found = self.gradient_on(number, self.event[1])
        else:
            return
        general.apply(self.index, number, found, self.lr)
        models.steps_taken[self.index] += 1
        self.uncounted_steps += 1
        increment_version(self.row)

    def _step(self) -> tuple[int, int] | None:
        """Return the number of the step under way, and when it began."""
        hook, time, number = self.event
        if hook not in ("wants_step", "loss", "gradient", "after_step", "after_tick"):
            return None
        lasted = self._population.models.task.each[self.index].step_time * hook.startswith("after")
        return number, time - lasted

    def _next_minibatch(self) -> int:
        """Those that hooks draw are numbered down from -1, and so are none of the clock's."""
        self.own["minibatch"] = number = int(self.own.get("minibatch", 0)) - 1
        return number

    def learning_loss(self, outputs: Tensor, targets: Tensor) -> Tensor:
        models = self._population.models
        if (offsets := self._offsets) is None:
            offsets = models.task.offsets(models.task.holdings, self.index, self.event[1])
        return models.general.loss_with(offsets)(outputs, targets, self.weights)

    def wake_in(self, delay: float | str) -> None:
        if not (length := Duration.parse(delay)):
            raise ValueError("a timer's delay must be above zero")
        bisect.insort(self.timers, self.event[1] + length)

    def snapshot(self) -> Tensor:
        if self.copy is None or self.copy[0] != self.row._version:
            with torch.inference_mode():  # torch refuses to change such a tensor afterwards.
                self.copy = self.row._version, self.row.clone()
        return self.copy[1]

    def partial(self, tensor: Tensor) -> Partial:
        shared, values = self._shared, tensor.detach().flatten()
        shape, bits = tuple(tensor.shape), 8 * tensor.itemsize
        if tensor.shape != self.row.shape or not shared.slots:
            return Partial(values, torch.arange(len(values), device=values.device), shape, [], bits)
        values = values[shared.sent_places] if shared.frozen else values
        return Partial(values, shared.sent_places, shape, shared.slots, bits)
