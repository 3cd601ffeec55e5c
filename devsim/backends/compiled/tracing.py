"""Running a protocol's hooks on stand-ins, to get the source of functions that do the same."""

import dis
from collections.abc import Callable, Mapping
from contextlib import suppress
from itertools import pairwise
from types import CodeType, FunctionType
from typing import Any, NamedTuple

from devsim.backends.compiled.program import Path, Source, Untraceable
from devsim.backends.compiled.values import OPERATIONS, Value
from devsim.core.fingerprint import fingerprint
from devsim.core.sources import is_users
from devsim.learning.isolation import draws_random_numbers
from devsim.learning.layout import spans
from devsim.learning.task import Task
from devsim.protocols.protocol import HOOKS, NUMBER_BYTES, Protocol

FACTS = ("now", "steps", "sample_count", "index", "lr", "ends_tick")
"""What a function is told of each of its devices."""

_HARMLESS = {
    *OPERATIONS, *HOOKS, *FACTS, "weights", "state", "chosen_weight", "torch", "no_grad", "super",
    "min", "max", "len", "items", "keys", "values", "get", "range", "zip", "linalg", "vector_norm",
    "math", "inf", "e", "trained",
}  # fmt: skip
"""Code that names nothing else can neither draw, nor print, nor read a clock or a file."""


class Traced(NamedTuple):
    functions: Mapping[str, list[str]]
    """The bodies of `setup`, `exchange`, `before_update` and `after_update`."""
    source: Source
    rows: list[str]
    numbers: list[str]
    """The names in `me.state`, by what they hold."""
    exchange_bytes: int
    is_elementwise: bool
    """Whether an exchange may be done for a few columns at a time."""
    asks_time: bool
    """Whether the hooks of a contact read `me.now`, or a `me.sample_count` that grows."""
    changes_on_sending: bool
    """Whether `send` changes the device, which it must also do in an exchange that fails."""

    @property
    def changes_steps(self) -> bool:
        return len(self.functions) > 2


def traced(protocol: Protocol, task: Task) -> Traced | None:
    """Return None unless the functions are sure to do what the hooks do."""
    kind = type(protocol)
    if protocol.channels or protocol.round_interval or not protocol.uses_contacts:
        return None
    if any(map(protocol.defines, ("wants", "reply", "wants_step", "loss", "on_timer"))):
        return None
    before = fingerprint(protocol)
    own = {name for (_, name), value in before.values.items() if _is_plain(value)}
    own |= {name for base in kind.__mro__ if is_users(base.__module__) for name in vars(base)}
    if not before.names <= _HARMLESS | own | kind.model_fields.keys():
        return None
    if any(map(_sees_stand_ins, before.codes)):
        return None
    found: list[Traced] = []

    def trace() -> None:
        with suppress(Untraceable, Exception):  # The hooks will tell the user, if it is a mistake.
            found.append(_Tracer(protocol, task).trace())

    # Through a closure, a hook can still draw, or count its calls.
    is_pure = not draws_random_numbers(trace) and fingerprint(protocol).digest == before.digest
    return found[0] if found and is_pure else None


def _sees_stand_ins(code: CodeType) -> bool:
    """Whether it has an `is` with anything but None, or an `except`. Both would act otherwise."""
    return any(
        (step.opname == "IS_OP" and (last.opname, last.argval) != ("LOAD_CONST", None))
        or (last.opname == "PUSH_EXC_INFO" and step.opname != "WITH_EXCEPT_START")
        for last, step in pairwise(dis.get_instructions(code))
    )


def _is_plain(value: object) -> bool:
    """Whether a global variable is a number, or a function whose names have been looked at."""
    is_helper = isinstance(value, FunctionType) and is_users(value.__module__)
    return is_helper or isinstance(value, int | float)


class _Me:
    __slots__ = ("_facts", "_weights", "chosen_weight", "state")

    def __init__(self, weights: Value, state: dict[str, Any], facts: Callable[[str], Any]) -> None:
        self._weights, self.state, self._facts = weights, state, facts
        self.chosen_weight: Any = 0.0

    def __getattr__(self, name: str) -> Any:
        return self._facts(name)

    def contents(self) -> tuple[str, dict[str, str]]:
        return self._weights.name, {k: self._weights.like(v).name for k, v in self.state.items()}

    @property
    def weights(self) -> Value:
        return self._weights

    @weights.setter
    def weights(self, values: Value) -> None:
        self._weights.change("copy", _row(values))


def _row(value: object) -> Value:
    if not (isinstance(value, Value) and value.kind == "row" and not value.is_truth):
        raise Untraceable
    return value


class _Tracer:
    def __init__(self, protocol: Protocol, task: Task) -> None:
        self._protocol, self._task, self._size = protocol, task, task.layout.size
        self._keys: tuple[list[str], list[str]] | None = None
        self._sizes: set[int] = set()
        self._asked: set[str] = set()
        self._changes_on_sending = False
        self._changing = {"now", *["sample_count"] * bool(len(task.holdings.arrivals))}

    def trace(self) -> Traced:
        source, defines = Source(), self._protocol.defines
        functions = {"setup": source.function(self._setup)}
        source.sums, self._asked = False, set()
        functions["exchange"] = source.function(self._exchange)
        is_elementwise, asks_time = not source.sums, bool(self._changing & self._asked)
        if defines("gradient"):
            functions["before_update"] = source.function(self._before_update)
        if defines("after_step") or defines("after_tick"):
            functions["after_update"] = source.function(self._after_update)
        assert self._keys
        (size,), (rows, numbers) = self._sizes, self._keys
        is_elementwise &= not numbers
        traits = is_elementwise, asks_time, self._changes_on_sending
        return Traced(functions, source, rows, numbers, size, *traits)

    def _value(self, path: Path, array: str) -> Value:
        return Value(path, "row", path.row(array), self._size)

    def _number(self, path: Path, expression: str) -> Value:
        return Value(path, "number", path.number(expression), self._size)

    def _me(self, path: Path, side: int, is_new: bool = False, has_rate: bool = False) -> Any:
        (optimizer,) = self._task.optimizers.values

        def fact(name: str) -> Any:
            self._asked.add(name)
            if name == "trained" and spans(self._task.layout.trained) == [slice(0, self._size)]:
                return self._value(path, _weights(side)).apply("ones_like")
            if name == "lr" and not optimizer.schedule:
                return optimizer.lr
            if name not in FACTS[:-1] or (name == "lr" and not has_rate):
                raise Untraceable
            if name == "sample_count" and self._task.privacy:
                raise Untraceable
            return self._number(path, f"facts[{side}, {FACTS.index(name)}]")

        rows, numbers = ([], []) if is_new or not self._keys else self._keys
        state = {name: self._value(path, _kept(side, k)) for k, name in enumerate(rows)}
        for k, name in enumerate(numbers):
            state[name] = self._number(path, f"numbers[device{side}, {k}]")
        return _Me(self._value(path, _weights(side)), state, fact)

    def _store(self, path: Path, sides: list[_Me], more: Mapping[str, Value] | None = None) -> str:
        """Write the devices back. Return the call that does so, as `Path.store` does."""
        columns = {array: value.name for array, value in (more or {}).items()}
        for side, me in enumerate(sides):
            state = {name: me.weights.like(value) for name, value in me.state.items()}
            rows, numbers = (
                sorted(name for name in state if state[name].kind == kind)
                for kind in ("row", "number")
            )
            self._keys = self._keys or (rows, numbers)
            tensors = [me.weights, *(_row(state[name]) for name in rows)]
            is_plain = len({*map(id, tensors)}) + len(numbers) == 1 + len(state)
            if (rows, numbers) != self._keys or not is_plain or {*map(type, state)} - {str}:
                raise Untraceable
            arrays = [_weights(side), *(_kept(side, k) for k in range(len(rows)))]
            columns |= {array: tensor.name for array, tensor in zip(arrays, tensors, strict=True)}
            for k, name in enumerate(numbers):
                path.emit(f"numbers[device{side}, {k}] = {state[name].name}")
        return path.store(columns, map(_weights, range(len(sides))))

    def _setup(self, path: Path) -> None:
        self._protocol.setup(me := self._me(path, 0, is_new=True))
        path.emit(self._store(path, [me]))

    def _before_update(self, path: Path) -> None:
        me = self._me(path, 0, has_rate=True)
        gradient: Any = self._value(path, "gradient")
        changed = _row(self._protocol.gradient(me, gradient))
        path.emit(self._store(path, [me], {"gradient": changed}))

    def _after_update(self, path: Path) -> None:
        self._protocol.after_step(me := self._me(path, 0))
        ends_tick = self._number(path, f"facts[0, {FACTS.index('ends_tick')}]")
        if self._protocol.defines("after_tick") and ends_tick:
            self._protocol.after_tick(me)
        path.emit(self._store(path, [me]))

    def _exchange(self, path: Path) -> None:
        protocol: Any = self._protocol
        peer, sides = None, [self._me(path, side) for side in range(2)]
        before = [me.contents() for me in sides]
        messages = [self._copied(me, protocol.send(me, peer)) for me in sides]
        self._changes_on_sending |= before != [me.contents() for me in sides]
        self._sizes.add(sum(size for _, size in messages))
        for side, (me, (message, _)) in enumerate(zip(sides, reversed(messages), strict=True)):
            if "weights" in message:
                me.chosen_weight = me.weights.like(protocol.mixing_weight(me, peer, message))
                if me.chosen_weight.kind == "scalar":
                    me.chosen_weight = me.chosen_weight.item()
                if me.chosen_weight.kind != "number":
                    raise Untraceable
                path.emit(f"chosen[k, {side}] = {me.chosen_weight.name}")
            returned = protocol.receive(me, peer, message)
            if not any(returned is one for one in (None, me.weights, *me.state.values())):
                raise Untraceable
        path.emit(f"failed = {self._store(path, sides)} != 0")

    def _copied(self, me: _Me, message: object) -> tuple[dict[str, Any], int]:
        if type(message) is not dict:
            raise Untraceable
        values = {name: me.weights.like(value) for name, value in message.items()}
        if any(value.is_truth and value.kind != "number" for value in values.values()):
            raise Untraceable
        width = self._task.layout.dtype.itemsize
        sizes = {"number": NUMBER_BYTES, "scalar": width, "row": width * self._size}
        copies = {n: v if v.kind == "number" else v.clone() for n, v in values.items()}
        return copies, sum(sizes[value.kind] for value in values.values())


def _weights(side: int) -> str:
    return f"weights[device{side}, start:stop]"


def _kept(side: int, place: int) -> str:
    return f"rows[device{side}, {place}, start:stop]"
