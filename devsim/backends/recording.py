"""Recording torch's operations once, to replay them with neither Python, autograd nor the GIL.

The replay is a TorchScript function that calls the same kernels in the same order.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

MOST_OPERATIONS = 20_000

_READ_VALUES = {"numpy", "tolist", "__array__", "__dlpack__", "__repr__", "__format__", "item"}
_SHAPED_BY_VALUES = {"_pack_padded_sequence", "_ctc_loss"}
"""Besides those that torch tags so."""


class NotRecordable(Exception):
    """What it does next may depend on values, and so could be otherwise at the next call."""


_SCRIPT = """
def once(t: List[Tensor], kept: List[Tensor], generator: Optional[torch.Generator]):
    {body}

def each(
    stacks: List[Tensor],
    places: List[List[int]],
    kept: List[Tensor],
    generators: List[Optional[torch.Generator]],
    outputs: List[Tensor],
):
    for k in range(len(generators)):
        found = once([stacks[i][places[i][k]] for i in range(len(stacks))], kept, generators[k])
        for i in range(len(found)):
            outputs[i][k].copy_(found[i])
"""


class Replay:
    """`work` on other inputs of the same shapes. All else that it used is kept, and not copied."""

    def __init__(self, work: Callable[..., Sequence[Tensor]], inputs: Sequence[Tensor]) -> None:
        recorder = _Recorder(inputs)
        with _NoReading(), recorder:
            self._outputs = list(work(*inputs))
        body = "\n    ".join([*recorder.lines, f"return {recorder.text(self._outputs)}"])
        self._each = torch.jit.CompilationUnit(_SCRIPT.format(body=body)).each
        self._kept, self.draws = recorder.kept, recorder.draws

    def __call__(
        self, stacks: list[Tensor], places: list[list[int]], keys: Sequence[int]
    ) -> list[Tensor]:
        """Do it once for each key, on `stacks[i][places[i][k]]`, and return the outputs stacked.

        What `work` drew from the global generator comes from one that is seeded with the key.
        """
        generators = [torch.Generator().manual_seed(key) if self.draws else None for key in keys]
        outputs = [one.new_empty((len(keys), *one.shape)) for one in self._outputs]
        # An LSTM keeps what its backward pass needs only while gradients are enabled. Optimising
        # would fuse operations, and round otherwise.
        with (
            torch.enable_grad(),
            torch._C._AutoDispatchBelowADInplaceOrView(),
            torch.jit.optimized_execution(False),  # type: ignore[attr-defined]
        ):
            self._each(stacks, places, self._kept, generators, outputs)
        return outputs


class _NoReading(TorchFunctionMode):
    def __torch_function__(self, func: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        if getattr(func, "__name__", "") in _READ_VALUES:
            raise NotRecordable
        return func(*args, **kwargs or {})


class _Recorder(TorchDispatchMode):
    def __init__(self, inputs: Sequence[Tensor]) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.lines: list[str] = []
        self.kept: list[Tensor] = []
        self.draws = False
        self._names = {id(tensor): f"t[{k}]" for k, tensor in enumerate(inputs)}
        self._alive = list(inputs)  # So that no id is used twice.
        self._changing = {_memory(tensor) for tensor in inputs}
        self._lasting: set[int] = {0}

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        """Or else the first recording would take seconds to import it."""
        return False

    def __torch_dispatch__(self, func: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, kwargs = func.overloadpacket.__name__, kwargs or {}
        if _depends_on_values(func, args) or len(self.lines) > MOST_OPERATIONS:
            raise NotRecordable
        if name == "lift_fresh":  # A new constant, which may now be changed in place.
            return self.__torch_dispatch__(torch.ops.aten.clone.default, None, args)
        given = [*map(self.text, args), *(f"{k}={self.text(v)}" for k, v in kwargs.items())]
        if torch.Tag.nondeterministic_seeded in func.tags and _takes_generator(func):
            given, self.draws = [*given, "generator=generator"], True
        found = func(*args, **kwargs)
        if func.is_view and isinstance(found, Tensor) and given[0].startswith("kept"):
            return found  # It is kept in turn, once it is used.
        if name == "detach":
            self._name(found, given[0])
            return found
        self.lines.append(
            f"v{len(self.lines)} = torch.ops.{func.namespace}.{name}({', '.join(given)})"
        )
        self._name(found, f"v{len(self.lines) - 1}")
        return found

    def _name(self, value: Any, name: str) -> None:
        if isinstance(value, Tensor):
            self._names[id(value)] = name
            self._alive.append(value)
            self._changing |= {_memory(value)} - self._lasting
        elif isinstance(value, list | tuple):
            for k, item in enumerate(value):
                self._name(item, f"{name}[{k}]")
        elif value is not None:
            raise NotRecordable

    def text(self, value: Any) -> str:
        if isinstance(value, Tensor):
            if id(value) not in self._names:
                self._keep(value)
            return self._names[id(value)]
        if isinstance(value, list | tuple):
            items = f"[{', '.join(map(self.text, value))}]"
            has_gaps = any(item is None for item in value)
            return f"torch.jit.annotate(List[Optional[Tensor]], {items})" if has_gaps else items
        if isinstance(value, float) and not math.isfinite(value):
            return f"float('{value}')"
        if isinstance(value, torch.device):
            return f"torch.device('{value}')"
        plain = bool | int | float | str | torch.dtype | torch.layout | torch.memory_format | None
        if not isinstance(value, plain):
            raise NotRecordable
        return repr(value)

    def _keep(self, tensor: Tensor) -> None:
        if _memory(tensor) in self._changing - self._lasting:  # A view that no operation made.
            raise NotRecordable
        self._lasting.add(_memory(tensor))
        self._name(tensor, f"kept[{len(self.kept)}]")
        self.kept.append(tensor.detach())


def _memory(tensor: Tensor) -> int:
    return tensor.untyped_storage().data_ptr()


def _depends_on_values(func: Any, args: Any) -> bool:
    if (name := func.overloadpacket.__name__) == "index":  # By a mask, and not by numbers.
        return any(one is not None and one.dtype.itemsize == 1 for one in args[1])
    tags = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}
    return name in _SHAPED_BY_VALUES or bool(tags.intersection(func.tags))


def _takes_generator(func: Any) -> bool:
    packet = func.overloadpacket
    return any("generator" in str(getattr(packet, name)._schema) for name in packet.overloads())
