"""All that is fixed about one run's learning: data, its split, and the model's shape."""

import copy
from functools import cached_property, partial
from types import MethodType

import numpy as np
from torch import Tensor, nn

from devsim.contacts.network import Network
from devsim.core.arrays import Array, Floats, Integers, Times
from devsim.core.code import Code
from devsim.core.devices import ByDevice
from devsim.core.errors import InputError
from devsim.core.fingerprint import fingerprint
from devsim.core.places import cache
from devsim.core.seeding import may_draw
from devsim.core.sources import digest
from devsim.core.store import remembered
from devsim.core.streams import Streams
from devsim.learning.architecture import Architecture
from devsim.learning.backbone import Cut, features_of, find_cut, with_features
from devsim.learning.data import Data, Samples
from devsim.learning.datasets import Surroundings
from devsim.learning.holdings import Holdings, class_counts, logit_offsets
from devsim.learning.isolation import draws_random_numbers
from devsim.learning.layout import Layout, dense_widths, frozen_tensors, scatter, tensor_of
from devsim.learning.minibatches import Sampler, Steps
from devsim.learning.objectives import Objective
from devsim.learning.optimizers import Optimizer
from devsim.learning.settings import Learning
from devsim.learning.splits import Splits


class Task:
    """Building one checks that the data, the split and the model fit together."""

    def __init__(
        self,
        settings: Learning,
        network: Network,
        streams: Streams,
        each: ByDevice[Learning] | None = None,
        is_relay: Array | None = None,
        surroundings: Surroundings | None = None,
    ) -> None:
        self.settings, self.streams = settings, streams
        self.devices, self.end = network.size, network.end
        self.each = each or ByDevice.alike(settings, self.devices)
        """The settings of each device, where groups have their own."""
        self.optimizers = self.each.map(lambda own: own.optimizer)
        loss = settings.loss
        self.objective = Objective.of(settings.dataset.data(surroundings), loss.targets, loss.kind)
        is_relay = np.zeros(self.devices, np.bool_) if is_relay is None else is_relay
        self._splits = Splits(settings, self.objective, network, streams, is_relay)
        self.pool, self.holdings = self._splits.pool, self._splits.holdings
        self.privacy, key = settings.privacy, streams.key("minibatches")
        self.sampler = Sampler(self.holdings, settings.batch_size, key, bool(self.privacy))
        self.architecture = Architecture(settings, self.objective)
        self.new_module, self.set_mode = self.architecture.new_module, self.architecture.set_mode
        self.notes = [*self.objective.data.notes, *self._splits.notes]
        module = settings.init.module(self, 0)
        self.tensor_names = [*dict(module.named_parameters()), *dict(module.named_buffers())]
        frozen = {name: tensor.detach().clone() for name, tensor in frozen_tensors(module).items()}
        own = [type(part) for part in (loss, *self.optimizers.values) if not part.is_built_in()]
        self.is_random = draws_random_numbers(lambda: self._try_step(module)) or may_draw(own)
        """Whether a step draws random numbers, as dropout does."""
        others = [settings.init.module(self, 1)] if frozen and settings.init.draws_for_each else []
        is_common = all(_holds(one, frozen) for one in (module, *others))
        self._lay_out(module, frozen if is_common else {})

    def _try_step(self, module: nn.Module) -> None:
        self.architecture.try_out(module)
        for optimizer in self.optimizers.values:
            if not optimizer.is_built_in():
                optimizer.try_out()

    def _lay_out(self, module: nn.Module, frozen: dict[str, Tensor]) -> None:
        self.frozen, self.data = frozen, self.architecture.data
        """The frozen tensors that all devices have in common, which are in no row."""
        self._cut: Cut | None = None
        if frozen and self.settings.reuse_features:
            whole = self._whole_module()
            if _holds(whole, _masks(module)):
                self._cut = find_cut(self.architecture, whole, frozen)
            if self._cut:
                self.data = self._features(self._cut)
            else:
                self.notes.append(
                    "The model's frozen layers run at every step. Their features are reused only "
                    "if they come first, are in evaluation mode (`.eval()`), give one tensor, and "
                    "take under 2 GB, and if torch.fx can trace the rest."
                )
        widths = self._cut.widths if self._cut else dense_widths(module)
        self.packed, self._unpacked = (
            Layout(module, self.settings.dtype, is_packed, widths, frozen)
            for is_packed in (True, False)
        )
        self.layout = self.packed
        accept, judged = self.settings.accept, self._splits.judged
        part = self.data.test if accept and accept.split == "test" else self.data.train
        self.held_out: Samples | None = None if judged is None else part[judged]
        """The samples on which steps are judged."""

    def with_frozen_in_rows(self) -> "Task":
        """Return the task as checkpoints of format 1 and 2 have it."""
        task = copy.copy(self)
        task._lay_out(self.new_module(0), {})
        return task

    @cached_property
    def frozen_digest(self) -> str:
        return digest(" ".join(digest(t.numpy().tobytes()) for t in self.frozen.values()).encode())

    @cached_property
    def drawn_frozen(self) -> list[str]:
        """The frozen tensors that are others in another replicate."""
        if not self.frozen:
            return []
        other = copy.copy(self)
        other.streams = Streams(self.streams.seed, self.streams.replicate + 1)
        module = self.settings.init.module(other, 0)
        return [name for name, own in self.frozen.items() if not _holds(module, {name: own})]

    def _features(self, cut: Cut) -> Data:
        """Features that every replicate shares are also kept on disk, for other workers."""
        data, dtype, model = self.data, self.settings.dtype, self.settings.model
        code = Code.built_in(learns=True), fingerprint(model).digest
        name = digest(repr((self.frozen_digest, code, dtype)).encode())

        def make() -> Data:
            module = self.set_mode(self._whole_module(), False)
            compute = partial(features_of, data, module, cut.backbone, dtype)
            if self.drawn_frozen:
                return with_features(data, compute())
            path = cache("features") / f"{name}-{data.digest}.safetensors"
            return with_features(data, remembered(path, compute))

        latest: dict[str, Data] = data.form("features", dict)
        if name not in latest:
            latest.clear()
            latest[name] = make()
        return latest[name]

    def _whole_module(self) -> nn.Module:
        """Return a module that shares the memory of the frozen tensors."""
        module = self.new_module(0)
        own = dict(module.named_parameters()) | dict(module.named_buffers())
        for name, tensor in self.frozen.items():
            own[name].data = tensor
        return module

    def working_module(self) -> nn.Module:
        """Return a module for the inputs of `data`, into which rows can be loaded."""
        module = self._whole_module()
        if self._cut:
            module.forward = MethodType(self._cut.head, module)
        return module

    def module_with(self, row: Floats, counters: Array | None = None) -> nn.Module:
        """Return an ordinary module that holds a copy of a row."""
        module = self.new_module(0)
        for name, tensor in self.frozen.items():
            tensor_of(module, name).copy_(tensor)
        scatter(row, self.layout.tensors, module)
        if counters is not None:
            scatter(counters, self.layout.counters, module)
        return module

    def laid_out(self, is_packed: bool) -> "Task":
        """Return the same task, for rows in one or the other order."""
        task = copy.copy(self)
        task.layout = self.packed if is_packed else self._unpacked
        return task

    def with_optimizer(self, optimizer: Optimizer) -> "Task":
        """Return the task in which all devices have one optimiser, whatever their groups."""
        task = copy.copy(self)
        task.optimizers = ByDevice.alike(optimizer, self.devices)
        return task

    @property
    def rules(self) -> ByDevice[Optimizer]:
        return self.optimizers.map(Optimizer.without_rate)

    def own(self, purpose: str) -> tuple[Samples, Holdings] | None:
        """Return the devices' own samples for `test` or `validation`, if they have any."""
        if (own := self._splits.own.get(purpose)) is None:
            return None
        return self.data.test if own.of_test_set else self.data.train, own.holdings

    @property
    def trains(self) -> Array:
        """Whether each device ever takes a step."""
        return (self.holdings.size > 0) & self.settings.model.learns

    @property
    def steps_take_time(self) -> bool:
        return self.each.any(lambda own: own.step_time)

    @property
    def moment_count(self) -> int:
        return max(rule.moment_count for rule in self.rules.values)

    @cached_property
    def steps_per_tick(self) -> Integers:
        return self.each.array(lambda own: own.clock.steps)

    def class_counts(self, holdings: Holdings, device: int, time: int) -> Floats:
        if self.objective.kind != "classes":
            raise TypeError(f"the targets are {self.objective.kind}, and not classes")
        if self.privacy:
            if self.objective.target_shape:
                raise TypeError("under learning.privacy, classes cannot be counted by token")
            is_pooled = len(holdings.size) < self.devices
            return np.asarray(self._released.sum(0) if is_pooled else self._released[device])
        return self.true_counts(holdings, device, time)

    def true_counts(self, holdings: Holdings, device: int, time: int) -> Floats:
        labels = self.data.train.targets.reshape(len(self.data.train), -1)
        return class_counts(holdings, labels, device, time, self.objective.outputs)

    def sample_counts(self, devices: Array, times: Array | int) -> Array:
        """Return how many samples devices say that they have by these times."""
        if not self.privacy:
            return self.holdings.counts(devices, times)
        return np.asarray(np.maximum(self._released[devices].sum(-1), self.trains[devices]), int)

    @cached_property
    def _released(self) -> Floats:
        """Each device's noisy counts by class, or its one count. One sample changes them by 1."""
        if not (self.privacy and (deviation := self.privacy.count_noise)):
            raise InputError(
                "Numbers of samples are private. Pay for them with learning.privacy.count_noise"
            )
        counts = self.holdings.size[:, None]
        if self.objective.kind == "classes" and not self.objective.target_shape:
            counts = np.array([self.true_counts(self.holdings, k, 0) for k in range(self.devices)])
        noisy = (
            counts + self.streams.generator("counts").normal(0, deviation, counts.shape)
        ).round()
        # A count that noise alone could explain is more likely to be of an absent class.
        return np.where((noisy > 2 * deviation) & self.trains[:, None], noisy, 0)

    @property
    def first_steps(self) -> Times:
        """From when each device can train. When its first sample arrives is private."""
        return 0 * self.holdings.size if self.privacy else self.holdings.first_arrivals()

    def offsets(self, holdings: Holdings, device: int, time: int) -> Floats:
        """Return what a device adds to its logits in training. Most losses add none."""
        if not (prior := self.settings.loss.class_prior):
            return np.empty(0)
        return logit_offsets(self.class_counts(holdings, device, time), prior)

    def offsets_of(self, steps: Steps, holdings: Holdings) -> Floats:
        """Return a row of those for each step."""
        if not self.settings.loss.class_prior:
            return np.empty((len(steps), 0))
        events = zip(steps.device.tolist(), steps.time.tolist(), strict=True)
        return np.array([self.offsets(holdings, *event) for event in events])

    def rates(self, devices: Array, time: Times, steps_taken: Integers) -> Floats:
        """Return the learning rate of devices' steps at these times, after so many steps."""
        rates = np.empty(len(devices))
        for optimizer, own in self.optimizers.among(devices):
            schedule = optimizer.schedule
            factors = schedule.factors(time[own], steps_taken[own], self.end) if schedule else 1
            rates[own] = optimizer.lr * factors
        return rates


def _masks(module: nn.Module) -> dict[str, Tensor]:
    """Return the buffers that are not real numbers and that may affect the outputs."""
    return {
        name: tensor
        for name, tensor in module.named_buffers()
        if not (tensor.is_floating_point() or name.endswith("num_batches_tracked"))
    }


def _holds(module: nn.Module, tensors: dict[str, Tensor]) -> bool:
    return all(tensor_of(module, name).equal(tensor) for name, tensor in tensors.items())
