"""All that is fixed about one run's learning: data, its split, and the model's shape."""

import copy

import numpy as np
import torch
from torch import nn

from devsim.contacts.network import Network
from devsim.core.arrays import Array, Floats, Integers, Times
from devsim.core.errors import InputError
from devsim.core.seeding import may_draw
from devsim.core.streams import Streams
from devsim.learning.copies import calls_shared, shared_parts, without_shared
from devsim.learning.data import Samples
from devsim.learning.isolation import draws_random_numbers, seeded
from devsim.learning.layout import Layout, scatter
from devsim.learning.minibatches import Sampler
from devsim.learning.settings import Learning


class Task:
    """Building one checks that the data, the split and the model fit together."""

    def __init__(self, settings: Learning, network: Network, streams: Streams) -> None:
        self.settings = settings
        self.streams = streams
        self.devices = network.size
        self.data = settings.dataset.data()
        self.classes = self.data.classes
        self.end = network.end
        self.pool, self.held_out = self._hold_out()
        self.holdings = settings.partition.share_out(
            self.pool, self.data.train.labels, network, streams
        )
        self.sampler = Sampler(self.holdings, settings.batch_size, streams.key("minibatches"))
        self._shared = None if settings.model.is_built_in() else self._shared_parts()
        module = self.new_module(0)
        self._evaluating = [not layer.training for layer in module.modules()]
        self.packed, self._unpacked = (Layout(module, settings.dtype, k) for k in (True, False))
        self.layout = self.packed
        if not self.layout.trained:
            raise InputError(f"The model '{settings.model.kind}' has no parameter to train.")
        if self._shared is not None:
            self._refuse_scaled_ids(module)
            self._check_own_model(module, self._shared)
        own = [type(part) for part in (settings.loss, settings.optimizer) if not part.is_built_in()]
        self.is_random = draws_random_numbers(lambda: self._try_step(module)) or may_draw(own)
        """Whether a step draws random numbers, as dropout does."""

    def _try_step(self, module: nn.Module) -> None:
        self._try_out(module)
        if not self.settings.optimizer.is_built_in():
            self.settings.optimizer.try_out()

    def new_module(self, key: int) -> nn.Module:
        """Return the model as its constructor makes it under the seed `key`, sharing nothing."""
        with seeded(key):
            module = self._built()
            if self._shared is not None:
                module = without_shared(module, self._shared)
            module.to(getattr(torch, self.settings.dtype))
            if any(map(nn.parameter.is_lazy, module.parameters())):
                modes = [(layer, layer.training) for layer in module.modules()]
                self._try_out(module.eval())
                for layer, mode in modes:
                    layer.training = mode
        return module

    def set_mode(self, module: nn.Module, training: bool) -> None:
        """Layers that the model's author left in evaluation mode stay so."""
        module.train(training)
        for layer, evaluates in zip(module.modules(), self._evaluating, strict=True):
            layer.training &= not evaluates

    def laid_out(self, is_packed: bool) -> "Task":
        """Return the same task, for rows in one or the other order."""
        task = copy.copy(self)
        task.layout = self.packed if is_packed else self._unpacked
        return task

    def rates(self, time: Times, steps_taken: Integers) -> Floats:
        """Return the learning rate of steps at these times, after so many of their device's."""
        optimizer = self.settings.optimizer
        if optimizer.schedule is None:
            return np.full(len(time), optimizer.lr)
        return optimizer.lr * optimizer.schedule.factors(time, steps_taken, self.end)

    def _built(self) -> nn.Module:
        module = self.settings.model.build(self.data.shape, self.classes)
        if not isinstance(module, nn.Module) or not list(module.parameters()):
            raise InputError(
                f"The model '{self.settings.model.kind}' must return a torch.nn.Module "
                "that has parameters."
            )
        return module

    def _shared_parts(self) -> dict[int, object]:
        with seeded(0):
            return shared_parts(self._built(), self._built())

    def _refuse_scaled_ids(self, module: nn.Module) -> None:
        takes_ids = any(isinstance(m, nn.Embedding | nn.EmbeddingBag) for m in module.modules())
        is_inferred = getattr(self.settings.dataset, "pixels", False) is None
        if takes_ids and is_inferred and self.data.train.scale != 1:
            raise InputError(
                f"The model '{self.settings.model.kind}' has an embedding, but its inputs are "
                "bytes that look like pixels. Set learning.dataset.pixels to false to keep them "
                "as ids, or to true to divide them by 255."
            )

    def _check_own_model(self, module: nn.Module, shared: dict[int, object]) -> None:
        if self.content_of(module) != self.content_of(self.new_module(0)):
            raise InputError(
                f"The model '{self.settings.model.kind}' has other weights each time that it is "
                "built under one seed, so no run could be repeated. Draw them with torch, "
                "numpy.random's functions or the module random, which devsim seeds, and not with "
                "a generator of your own."
            )
        with seeded(0):
            if shared and calls_shared(lambda: self._try_out(module.eval()), shared):
                raise InputError(
                    f"The model '{self.settings.model.kind}' calls a layer that is made outside "
                    "its function, and that all devices would share. Make the layer inside the "
                    "function, or call it through `self`."
                )
        self.set_mode(module, training=True)

    def content_of(self, module: nn.Module) -> bytes:
        return self.packed.row_of(module).tobytes() + self.layout.counters_of(module).tobytes()

    def module_with(self, row: Floats, counters: Array | None = None) -> nn.Module:
        """Return an ordinary module that holds a copy of a row."""
        module = self.new_module(0)
        scatter(row, self.layout.tensors, module)
        if counters is not None:
            scatter(counters, self.layout.counters, module)
        return module

    def _try_out(self, module: nn.Module) -> None:
        batch = torch.from_numpy(self.data.train[np.array([0, -1])].inputs(self.settings.dtype))
        problem = f"The model '{self.settings.model.kind}', given a batch of {tuple(batch.shape)},"
        try:
            logits = module(batch)
        except (RuntimeError, ValueError, IndexError, TypeError) as error:
            raise InputError(f"{problem} fails: {error}") from None
        shape = tuple(getattr(logits, "shape", ()))
        if len(shape) != 2 or shape[0] != 2 or shape[1] < self.classes:
            raise InputError(f"{problem} returns shape {shape}. It must be (2, {self.classes}).")

    def _hold_out(self) -> tuple[Array, Samples | None]:
        """Return the training samples left to give out, and those on which steps are judged."""
        accept, everything = self.settings.accept, np.arange(len(self.data.train))
        if accept is None:
            return everything, None
        random = self.streams.pinned(accept.seed).generator("held out")
        if accept.split == "test":
            return everything, self.data.test.some(accept.samples, random)
        count = accept.samples or max(len(everything) // 10, 1)
        if count >= len(everything):
            raise InputError(
                f"Holding out {count:,} of {len(everything):,} samples leaves none to train on. "
                "Lower learning.accept.samples."
            )
        held, left = np.split(random.permutation(everything), [count])
        return np.sort(left), self.data.train[held]
