"""Built-in protocols on whole batches of contacts, without calling their hooks.

Each gives what the hooks give, to rounding, and is chosen only for its exact class.
"""

import math
from typing import Any, ClassVar, Generic, TypeVar, cast

import numpy as np

from devsim.backends import merge_kernels as kernels
from devsim.backends.pairs import choose, is_repeat, repeats_after, spread
from devsim.backends.population import Population
from devsim.backends.runner import Runner
from devsim.contacts.network import Block
from devsim.core.arrays import Array, Floats, Indices, Integers
from devsim.diffusion.groups import as_exchanges
from devsim.diffusion.merging import MixingWeight
from devsim.learning.minibatches import Steps
from devsim.protocols.age_weighted import AgeWeighted
from devsim.protocols.average import Average
from devsim.protocols.central import Central
from devsim.protocols.channels import INDEX_BYTES
from devsim.protocols.decdiff import DecDiff
from devsim.protocols.fedavg import FedAvg
from devsim.protocols.group import Group
from devsim.protocols.isolated import Isolated
from devsim.protocols.partitioned import Partitioned
from devsim.protocols.protocol import NUMBER_BYTES, Protocol
from devsim.protocols.push import Push, PushSum
from devsim.protocols.quantised import Quantised
from devsim.protocols.rescaled import Rescaled
from devsim.protocols.size_weighted import SizeWeighted
from devsim.protocols.top_k import TopK
from devsim.protocols.union import NOBODY, Union

Rule = TypeVar("Rule", bound=Protocol)

ACCELERATORS: dict[type[Protocol], type["Accelerator[Any]"]] = {}


class Accelerator(Runner, Generic[Rule]):
    """As it is, this serves protocols that ignore contacts."""

    is_linear: ClassVar[bool] = True
    """Whether the store does all its arithmetic, and so spares frozen layers and works on a GPU."""
    runs_on_gpu: ClassVar[bool] = True
    has_one_size: ClassVar[bool] = True
    """Whether every exchange has `exchange_bytes`, which limited links must know beforehand."""

    def __init_subclass__(cls, of: type[Protocol] | None = None) -> None:
        if of:
            ACCELERATORS[of] = cls

    def __init__(self, population: Population) -> None:
        super().__init__(population)
        self.rule = cast(Rule, population.protocol)
        self.prepare()

    def prepare(self) -> None:
        """Get the arrays that stand for `me.state`."""

    @property
    def exchange_bytes(self) -> int:
        return 2 * self.population.model_bytes

    def merge(self, contacts: Block) -> int:
        population = self.population
        self._merge(contacts)
        if population.resets_optimizers:
            population.reset_optimizers(np.union1d(contacts.first, contacts.second))
        return len(contacts) * self.exchange_bytes

    def _merge(self, contacts: Block) -> None:
        self.population.mix(contacts, *self._mixing_weights(contacts))

    def _mixing_weights(self, contacts: Block) -> tuple[MixingWeight, MixingWeight]:
        return 0.0, 0.0

    def hold_round(self) -> int:
        population = self.population
        devices = np.flatnonzero(population.online)
        if not (total := (counts := population.sample_counts(devices, population.now)).sum()):
            return 0
        population.pool(devices, counts / total)
        return 2 * len(devices) * population.model_bytes

    def _draws(self, purpose: str, contacts: Block, options: int) -> Integers:
        return choose(self.population.streams.key(purpose), contacts, options)


ACCELERATORS |= {Isolated: Accelerator, FedAvg: Accelerator}


class _Average(Accelerator[Average], of=Average):
    def _merge(self, contacts: Block) -> None:
        population, weight = self.population, self.rule.weight
        if weight == 0.5 and population.has_models:
            # Two models that have just become equal stay so. Most real contacts are such repeats.
            contacts = contacts[~is_repeat(contacts.first, contacts.second, population.size)]
        population.mix(contacts, weight, weight)


class _Group(Accelerator[Group], of=Group):
    def _merge(self, contacts: Block) -> None:
        self.population.mix(*as_exchanges(contacts, self.population.size))


class _SizeWeighted(Accelerator[SizeWeighted], of=SizeWeighted):
    @property
    def exchange_bytes(self) -> int:
        return super().exchange_bytes + 2 * NUMBER_BYTES

    def _mixing_weights(self, contacts: Block) -> tuple[Floats, Floats]:
        own, peer = (
            self.population.sample_counts(end, contacts.time)
            for end in (contacts.first, contacts.second)
        )
        weight = np.divide(peer, own + peer, out=np.full(len(own), 0.5), where=own + peer > 0)
        return weight, 1 - weight


class _AgeWeighted(Accelerator[AgeWeighted], of=AgeWeighted):
    def prepare(self) -> None:
        self._age = self.population.state.zeros("protocol/age", self.population.size)

    @property
    def exchange_bytes(self) -> int:
        return super().exchange_bytes + 2 * NUMBER_BYTES

    def _train(self, steps: Steps) -> Array:
        np.add.at(self._age, steps.device, 1)
        return super()._train(steps)

    def _mixing_weights(self, contacts: Block) -> tuple[Floats, Floats]:
        limit = np.inf if self.rule.limit is None else float(self.rule.limit)
        weight = kernels.weights_by_age(self._age, contacts.first, contacts.second, limit)
        return weight, 1 - weight


class _Push(Accelerator[Push], of=Push):
    @property
    def exchange_bytes(self) -> int:
        return self.population.model_bytes

    def _mixing_weights(self, contacts: Block) -> tuple[Floats, Floats]:
        first_sends = self._draws("sender", contacts, 2) == 0
        senders = np.where(first_sends, contacts.first, contacts.second)
        weight = self._senders_weight(senders, contacts.first + contacts.second - senders)
        return weight * ~first_sends, weight * first_sends

    def _senders_weight(self, senders: Indices, receivers: Indices) -> Array:
        return np.full(len(senders), self.rule.weight)


class _PushSum(_Push, of=PushSum):
    def prepare(self) -> None:
        state, size = self.population.state, self.population.size
        self._mass = state.get_or_create("protocol/mass", lambda: np.ones(size))

    @property
    def exchange_bytes(self) -> int:
        return super().exchange_bytes + NUMBER_BYTES

    def _senders_weight(self, senders: Indices, receivers: Indices) -> Array:
        return kernels.pass_mass(self._mass, senders, receivers)


class _Central(Accelerator[Central], of=Central):
    def prepare(self) -> None:
        sampler = self.population.models.task.sampler
        self._pooled = sampler._replace(holdings=sampler.holdings.pooled())
        if account := self.population.models.account:
            account.draw_from(self._pooled)
        self._show()

    def _show(self) -> None:
        models = self.population.models
        for array in (models.weights, models.rows.counters):
            array[1:] = array[0]

    def _train(self, steps: Steps) -> Array:
        models, order = self.population.models, np.argsort(steps.time, kind="stable")
        own = Steps(steps.time, 0 * steps.device, steps.number * models.size + steps.device)
        finite = np.empty(len(steps), np.bool_)
        finite[order] = models.train(own[order], self._pooled)
        self._show()
        return finite


class _DecDiff(Accelerator[DecDiff], of=DecDiff):
    is_linear = False

    def _merge(self, contacts: Block) -> None:
        rule, models = self.rule, self.population.models
        edges = models.task.layout.edges[[0, -1] if rule.norm == "model" else slice(None)]
        weights = np.empty(len(contacts))

        def approach(which: Array) -> None:
            ends = contacts.first[which], contacts.second[which]
            weights[which] = kernels.approach(models.weights, edges, *ends, rule.reach, rule.s)

        if models.gpu:
            from devsim.backends.gpu.merging import merger

            on_gpu = merger(models.gpu, models.task.settings.dtype)
            weights[:] = on_gpu.approach(models.tensor, contacts, edges, rule.s / rule.reach)
        else:
            spread(self.population, contacts, approach)
        self.population.mix_followers(contacts, weights, weights)


class _Rescaled(Accelerator[Rescaled], of=Rescaled):
    is_linear = runs_on_gpu = False

    def prepare(self) -> None:
        models = self.population.models
        start, layout = models.common_start, models.task.layout
        self._start = np.zeros(layout.size, layout.dtype) if start is None else start
        self._start = self._start[: layout.parameter_count]

    def _merge(self, contacts: Block) -> None:
        population, rows = self.population, self.population.models.weights
        contacts = contacts[~is_repeat(contacts.first, contacts.second, population.size)]

        def rescale(which: Array) -> None:
            ends = contacts.first[which], contacts.second[which]
            for k in which[~kernels.rescale(rows, self._start, *ends, self.rule.overlap)]:
                population.diverged(contacts.time[k], contacts.first[k])

        spread(population, contacts, rescale)


class _Union(_Rescaled, of=Union):
    has_one_size = False

    def prepare(self) -> None:
        super().prepare()
        nobody = np.full(self.population.size, NOBODY, np.int32)
        self._same_as = self.population.state.get_or_create("protocol/same as", lambda: nobody)

    def _train(self, steps: Steps) -> Array:
        self._same_as[steps.device] = NOBODY
        return super()._train(steps)

    def merge(self, contacts: Block) -> int:
        news = contacts[~repeats_after(self._same_as, contacts.first, contacts.second)]
        if self.population.resets_optimizers:  # A repeat is a merge too.
            self.population.reset_optimizers(np.append(contacts.first, contacts.second))
        return super().merge(news) + 2 * NUMBER_BYTES * (3 * len(contacts) + len(news))

    def on_impulse(self, device: int) -> None:
        self._same_as[device] = NOBODY


class _OnNumpyRows(Accelerator[Rule]):
    is_linear = runs_on_gpu = False

    def _merge(self, contacts: Block) -> None:
        def exchange_each(which: Array) -> None:
            for pair in np.stack([contacts.first[which], contacts.second[which]], 1).tolist():
                self._exchange(*pair)

        spread(self.population, contacts, exchange_each)

    def _exchange(self, first: int, second: int) -> None:
        raise NotImplementedError


class _Partitioned(_OnNumpyRows[Partitioned], of=Partitioned):
    def prepare(self) -> None:
        self._spans: dict[int, Integers] = {}

    @property
    def exchange_bytes(self) -> int:
        layout = self.population.models.task.layout
        return 2 * math.ceil(layout.size / self.rule.parts) * layout.dtype.itemsize

    def _merge(self, contacts: Block) -> None:
        rows, chosen = (
            self.population.models.weights,
            self._draws("part", contacts, self.rule.parts),
        )
        for part in set(chosen.tolist()):
            own = contacts[chosen == part]
            own = own[~is_repeat(own.first, own.second, len(rows))]
            kernels.average_spans(rows, own.first, own.second, self._spans_of(part))

    def _spans_of(self, part: int) -> Integers:
        """Return the runs of columns that hold a part, which is one run in PyTorch's order."""
        if part not in self._spans:
            layout = self.population.models.task.layout
            start, stop = (layout.size * edge // self.rule.parts for edge in (part, part + 1))
            is_inside = np.isin(np.arange(layout.size), layout.columns[start:stop])
            self._spans[part] = np.flatnonzero(np.diff(is_inside, prepend=0, append=0)).reshape(
                -1, 2
            )
        return self._spans[part]


class _TopK(_OnNumpyRows[TopK], of=TopK):
    def prepare(self) -> None:
        self._rows = rows = self.population.models.weights
        self._sent = self.population.state.zeros("protocol/sent", rows.shape, rows.dtype)
        self._count = max(int(self.rule.share * rows.shape[1]), 1)

    @property
    def exchange_bytes(self) -> int:
        return 2 * self._count * (self._rows.itemsize + INDEX_BYTES)

    def _exchange(self, first: int, second: int) -> None:
        held_back = self._rows.shape[1] - self._count - 1
        one, other = ((self._rows[device], self._sent[device]) for device in (first, second))
        cuts = [kernels.cut_of_changes(*end, held_back) for end in (one, other)]
        kernels.swap_changes(*one, cuts[0], *other, cuts[1])


class _Quantised(_OnNumpyRows[Quantised], of=Quantised):
    @property
    def exchange_bytes(self) -> int:
        layout = self.population.models.task.layout
        ranges = 2 * len(layout.tensors) * layout.dtype.itemsize
        return 2 * math.ceil(layout.size * self.rule.bits / 8 + ranges)

    def _exchange(self, first: int, second: int) -> None:
        models = self.population.models
        own, peer, edges = models.weights[first], models.weights[second], models.task.layout.edges
        kernels.close_rounded_gap(own, self._grid(own, edges), peer, self._grid(peer, edges), edges)

    def _grid(self, row: Floats, edges: Integers) -> Floats:
        """Return each tensor's lowest value and spacing."""
        low, high = np.minimum.reduceat(row, edges[:-1]), np.maximum.reduceat(row, edges[:-1])
        return np.stack([low, np.where(high > low, (high - low) / (2**self.rule.bits - 1), 1)], 1)
