"""An accelerator for a user's merge function that treats each weight on its own.

Called on tensors, such a function passes over memory once for each operation. Here it becomes one
compiled loop.
"""

import operator
import re
from collections.abc import Callable
from functools import cache
from typing import Any

import numba
import numpy as np
from torch import fx

from devsim.backends.accelerators import Accelerator
from devsim.backends.pairs import spread
from devsim.contacts.network import Block
from devsim.core.arrays import Array
from devsim.protocols.function import MergeFunction
from devsim.protocols.protocol import HOOKS, Protocol

_OPERATIONS: dict[str, Callable[..., str]] = {
    "add": lambda a, b, *, alpha="real(1)": f"{a} + {alpha} * {b}",
    "sub": lambda a, b, *, alpha="real(1)": f"{a} - {alpha} * {b}",
    "mul": lambda a, b: f"{a} * {b}",
    "div": lambda a, b: f"{a} / {b}",
    "neg": lambda a: f"-{a}",
    "abs": lambda a: f"abs({a})",
    "sign": lambda a: f"real({a} > 0) - real({a} < 0)",
    "sqrt": lambda a: f"np.sqrt({a})",
    "square": lambda a: f"{a} * {a}",
    "lerp": lambda a, b, weight: f"{a} + {weight} * ({b} - {a})",
    "minimum": lambda a, b: f"{b} if {b} < {a} or {b} != {b} else {a}",
    "maximum": lambda a, b: f"{b} if {b} > {a} or {b} != {b} else {a}",
    "clamp": lambda a, min="real(-np.inf)", max="real(np.inf)": (
        f"{max} if {a} > {max} or {min} > {max} else {min} if {a} < {min} else {a}"
    ),
    "where": lambda condition, a, b: f"{a} if {condition} else {b}",
    "gt": lambda a, b: f"real({a} > {b})",
    "lt": lambda a, b: f"real({a} < {b})",
}
_NAMES = {"torch", *_OPERATIONS, *(f"{name}_" for name in _OPERATIONS)}

_LOOP = """
def merged(own, peer):
    {body}
def exchange(rows, first, second):
    finite = np.ones((len(first), 2), np.bool_)
    for k in range(len(first)):
        one, other, one_bad, other_bad = rows[first[k]], rows[second[k]], 0, 0
        for column in range(len(one)):
            x, y = merged(one[column], other[column]), merged(other[column], one[column])
            one[column], other[column] = x, y
            one_bad, other_bad = one_bad | (x - x != 0), other_bad | (y - y != 0)
        finite[k, 0], finite[k, 1] = not one_bad, not other_bad
    return finite
"""


class _Value(fx.Proxy):
    """`Proxy` would take `a += b` for `a = a + b`, which leaves other names of `a` unchanged."""

    def __iadd__(self, other: object) -> Any:
        return self.add_(other)

    def __isub__(self, other: object) -> Any:
        return self.sub_(other)

    def __imul__(self, other: object) -> Any:
        return self.mul_(other)

    def __itruediv__(self, other: object) -> Any:
        return self.div_(other)


class _Tracer(fx.proxy.GraphAppendingTracer):
    def proxy(self, node: fx.Node) -> fx.Proxy:
        return _Value(node, self)


def scalar_code(protocol: Protocol) -> str | None:
    """Return the function's body for one weight, or None unless it is plainly elementwise."""
    kind = type(protocol)
    if not isinstance(protocol, MergeFunction) or any(
        getattr(kind, hook) is not getattr(MergeFunction, hook) for hook in (*HOOKS, "channels")
    ):
        return None
    code = getattr(getattr(protocol.combine, "__wrapped__", None), "__code__", None)
    # A function that names nothing else can neither draw, nor keep state, nor print.
    if not code or code.co_freevars or code.co_cellvars or not _NAMES.issuperset(code.co_names):
        return None
    tracer = _Tracer(graph := fx.Graph())
    try:
        inputs: Any = [tracer.proxy(graph.placeholder(name)) for name in ("own", "peer")]
        result: Any = protocol.combine(*inputs)
        return _body(graph, result.node)
    except Exception:  # Its hook will tell the user, if it is a mistake.
        return None


def _body(graph: fx.Graph, result: fx.Node) -> str:
    own, peer, *nodes = graph.nodes
    variables = {own: "own", peer: "peer"}
    lines: list[str] = []
    truths = [node for node in nodes if re.fullmatch(r"[gl]t(_\d+)?", node.name)]
    if any(sum(one in truths for one in node.args) > 1 for node in nodes):
        raise TypeError("Between two truth values, torch's + means `or`.")

    def text(value: Any) -> str:
        return variables[value] if isinstance(value, fx.Node) else f"real({float(value)!r})"

    for node in nodes:
        name = "div" if node.target is operator.truediv else getattr(node.target, "__name__", "")
        name, arguments = name or node.target, [*map(text, node.args)]
        if node.target == "where":  # The method takes its condition second.
            arguments[:2] = arguments[1::-1]
        keywords = {key: text(value) for key, value in node.kwargs.items()}
        variables[node] = arguments[0] if name.endswith("_") else f"value{len(lines)}"
        lines.append(f"{variables[node]} = {_OPERATIONS[name.rstrip('_')](*arguments, **keywords)}")
    return "\n    ".join([*lines, f"return {variables[result]}"])


@cache
def _compiled(body: str, dtype: str) -> Callable[..., Array]:
    names: dict[str, Any] = {"np": np, "real": np.dtype(dtype).type, "inf": np.inf, "nan": np.nan}
    exec(_LOOP.format(body=body), names)
    names["merged"] = numba.njit(error_model="numpy")(names["merged"])
    return numba.njit(nogil=True, error_model="numpy")(names["exchange"])  # type: ignore[no-any-return]


class Elementwise(Accelerator[MergeFunction]):
    is_linear = runs_on_gpu = False

    def prepare(self) -> None:
        self._rows = self.population.models.weights
        self._exchange = _compiled(str(scalar_code(self.rule)), self._rows.dtype.name)

    def _merge(self, contacts: Block) -> None:
        def exchange_each(which: Array) -> None:
            own = contacts[which]
            for k, end in np.argwhere(~self._exchange(self._rows, own.first, own.second)):
                self.population.diverged(own.time[k], (own.first, own.second)[end][k])

        spread(self.population, contacts, exchange_each)
