"""A protocol carried out by its compiled hooks."""

import json
from typing import Any, NamedTuple

import numpy as np

from devsim.backends.accelerators import Accelerator
from devsim.backends.compiled.module import module_of
from devsim.backends.compiled.tracing import FACTS, Traced
from devsim.backends.dense import DenseExecutor, DenseModel, add_gradient, draw
from devsim.backends.descent import Rule, descend
from devsim.backends.executor import Executor, Predictor, Rows, is_finite
from devsim.backends.handover import COMPILED, compiled_state
from devsim.backends.pairs import spread
from devsim.backends.population import Population
from devsim.backends.store import ModelStore
from devsim.contacts.network import Block
from devsim.core.arrays import Array, Floats, Indices, Integers, Times, aligned_empty, kernel
from devsim.core.errors import InputError
from devsim.core.time import SECOND
from devsim.learning.data import Samples
from devsim.learning.minibatches import Sampler, Steps
from devsim.protocols.protocol import Protocol

_STEPS = FACTS.index("steps")


class Memory(NamedTuple):
    """What the functions work on. `rows` and `numbers` stand for each device's `me.state`."""

    weights: Floats
    rows: Floats
    numbers: Floats
    constants: Floats

    def check(self) -> None:
        if self.constants[-1]:
            raise InputError("A hook of the protocol raised ZeroDivisionError: it divides by zero.")


def state_name(protocol: Protocol, traced: Traced) -> str:
    return f"{COMPILED}{protocol.kind}/{json.dumps([traced.rows, traced.numbers])}/"


class Compiled(Accelerator[Protocol]):
    def __init__(self, population: Population, traced: Traced) -> None:
        super().__init__(population)
        models, state, name = population.models, population.state, state_name(self.rule, traced)
        layout, is_new = models.task.layout, f"{name}rows" not in state
        self._traced, self._module = traced, module_of(traced, layout.dtype.name)
        shape = population.size, len(traced.rows), layout.size
        self._memory = memory = Memory(
            models.weights,
            state.get_or_create(f"{name}rows", lambda: aligned_empty(shape, layout.dtype)),
            state.zeros(f"{name}numbers", (population.size, len(traced.numbers)), np.float64),
            np.array([*traced.source.constants, 0], np.float64),
        )
        if is_new and self.rule.defines("setup"):
            now = np.full(population.size, max(population.now, 0))
            self._module.setup(*memory, _facts(models, np.arange(population.size), now))
            memory.check()
        if traced.changes_steps:
            models.executor = _HookedSteps(models, memory, self._module, traced)
        columns = layout.columns
        population.state_of = lambda device: compiled_state(
            traced.rows, memory.rows[device][:, columns], traced.numbers, memory.numbers[device]
        )

    @property
    def exchange_bytes(self) -> int:
        return self._traced.exchange_bytes

    def _merge(self, contacts: Block) -> None:
        population, chosen = self.population, np.empty((len(contacts), 2))
        ends = np.stack([contacts.first, contacts.second], 1)
        facts = _facts(population.models, ends, contacts.time[:, None])

        def exchange_each(which: Array) -> None:
            pairs = contacts.first[which], contacts.second[which]
            chosen[which], finite = self._module.exchange(*self._memory, facts[which], *pairs)
            for k, side in () if finite.all() else np.argwhere(~finite):
                population.diverged(contacts.time[which[k]], ends[which[k], side])

        spread(population, contacts, exchange_each)
        self._memory.check()
        population.mix_followers(contacts, *chosen.T.copy())


def _facts(models: ModelStore, devices: Array, time: Times, **more: Array) -> Floats:
    known = {
        "now": time / SECOND,
        "steps": models.steps_taken[devices],
        "sample_count": models.task.holdings.counts(devices, time),
        "index": devices,
    } | more
    facts = np.empty((*devices.shape, len(FACTS)))
    for place, name in enumerate(FACTS):
        facts[..., place] = known.get(name, 0)
    return facts


class _HookedSteps(Executor):
    """Steps with a compiled function on each side of the optimiser."""

    def __init__(self, models: ModelStore, memory: Memory, module: Any, traced: Traced) -> None:
        self._models, self._memory, self._inner = models, memory, models.executor
        self._hooks = module.before_update, module.after_update
        self._changes_gradient = "before_update" in traced.functions

    def predictor(self, samples: Samples) -> Predictor:
        return self._inner.predictor(samples)

    def train(self, steps: Steps, sampler: Sampler, rates: Floats) -> Array:
        finite = self._train(steps, sampler, rates)
        self._memory.check()
        return finite

    def _train(self, steps: Steps, sampler: Sampler, rates: Floats) -> Array:
        models, inner, (before, after) = self._models, self._inner, self._hooks
        later = steps.device.searchsorted(steps.device, "right") - np.arange(len(steps))
        facts = _facts(
            models,
            steps.device,
            steps.time,
            steps=models.steps_taken[steps.device] - later,  # The store has counted these already.
            lr=rates,
            ends_tick=(steps.number + 1) % models.task.steps_per_tick[steps.device] == 0,
        )
        if isinstance(inner, DenseExecutor):
            (rule,) = inner.rules.values
            assert rule
            return _train(
                models.rows, inner.model, rule, sampler, steps.device, steps.number, steps.time,
                rates, self._memory, facts, before, after,
            )  # fmt: skip
        general, finite = models.general, np.empty(len(steps), np.bool_)
        for k, (device, number) in enumerate(zip(steps.device, steps.number, strict=True)):
            found = general.gradient(int(device), int(number), int(steps.time[k]), sampler)
            given = self._memory, facts[k : k + 1], device, found.values.numpy()
            _call(before, *given)
            if self._changes_gradient:
                found = found._replace(spans=general.trained)
            general.apply(int(device), int(number), found, float(rates[k]))
            facts[k, _STEPS] += 1
            _call(after, *given)
            finite[k] = is_finite(models.weights[device])
        return finite


@kernel
def _call(hook: Any, memory: Memory, facts: Floats, device: int, gradient: Floats) -> None:
    weights, rows, numbers, constants = memory
    hook(weights, rows, numbers, constants, facts, np.int64(device), gradient)


@kernel
def _train(
    rows: Rows,
    model: DenseModel,
    rule: Rule,
    sampler: Sampler,
    devices: Indices,
    numbers: Integers,
    times: Times,
    rates: Floats,
    memory: Memory,
    facts: Floats,
    before: Any,
    after: Any,
) -> Array:
    finite, gradient = np.empty(len(devices), np.bool_), np.empty_like(rows.weights[0])
    for k in range(len(devices)):
        device = np.int64(devices[k])
        row, moments = rows.weights[device], rows.moments[device]
        drawn = draw(model, sampler, device, numbers[k], times[k])  # type: ignore[arg-type]
        gradient[:] = 0
        add_gradient(model, row, drawn, gradient)
        _call(before, memory, facts[k : k + 1], device, gradient)  # type: ignore[arg-type]
        rows.optimizer_steps[device] += 1
        rule = Rule(rule.moments, rates[k], *rule[2:])
        descend(rule, row, moments, rows.optimizer_steps[device], 0, gradient)
        facts[k, _STEPS] += 1
        _call(after, memory, facts[k : k + 1], device, gradient)  # type: ignore[arg-type]
        finite[k] = is_finite(row)
    return finite
