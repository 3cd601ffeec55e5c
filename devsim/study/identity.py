"""What makes two runs the same: their settings, their input files and their users' code."""

import hashlib
import inspect
import json
import sys
import sysconfig
from collections.abc import Iterator, Mapping
from pathlib import Path
from types import CodeType, FunctionType, ModuleType

import numpy as np

from devsim.core.places import checksum
from devsim.scenario.schema import Scenario
from devsim.scenario.variants import STUDY_KEYS
from devsim.study.plugins import users_components

_LIBRARIES = tuple({sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")})


def identity(scenario: Scenario, inputs: Mapping[str, str]) -> str:
    """Return a digest that all replicates of a variant share. Where its files lie plays no part."""

    def plain(value: object) -> str:
        return inputs.get(str(value), "") if isinstance(value, Path) else str(value)

    settings = scenario.model_dump(by_alias=True, exclude=set(STUDY_KEYS))
    used = [value for key, value in scenario if key not in STUDY_KEYS]
    code = [code_digest(type(component)) for component in users_components(used)]
    text = json.dumps([settings, sorted(inputs.values()), code], sort_keys=True, default=plain)
    return hashlib.sha256(text.encode()).hexdigest()[:20]


def code_digest(kind: type) -> str:
    """Return a digest of a user's class, and of their functions and constants that it uses.

    Comments, layout and the other kinds in the same file play no part, so adding a protocol to a
    plug-in keeps the runs of the rest. Compiled code is used because a notebook has no source file.
    """
    digest = hashlib.sha256()
    for part in _class_parts(kind, {id(kind)}):
        digest.update(part if isinstance(part, bytes) else part.encode())
    return digest.hexdigest()


def _parts(value: object, seen: set[int]) -> Iterator[str | bytes]:
    if isinstance(value, str | bytes | int | float | complex | Path | np.generic | None):
        yield repr(value)
    elif isinstance(value, set | frozenset):
        yield repr(sorted(item for item in value if isinstance(item, str)))
        yield repr(sorted(item for item in value if isinstance(item, int | float)))
    elif isinstance(value, np.ndarray):
        yield value.tobytes() if value.dtype != object else repr(value.tolist())
    elif "torch" in sys.modules and isinstance(value, sys.modules["torch"].Tensor):
        yield value.detach().cpu().double().numpy().tobytes()
    elif isinstance(value, CodeType):
        yield from (value.co_code, repr(value.co_names))
        for constant in value.co_consts:
            yield from _parts(constant, seen)
    elif isinstance(value, list | tuple | dict) and id(value) not in seen:
        for item in value.items() if isinstance(value, dict) else value:
            yield from _parts(item, seen | {id(value)})
    elif id(value) not in seen:
        yield from _definition_parts(value, seen)


def _definition_parts(value: object, seen: set[int]) -> Iterator[str | bytes]:
    if isinstance(value, property):
        yield from _parts(value.fget, seen)
    elif isinstance(value, ModuleType):
        if _is_users(value.__name__) and (file := getattr(value, "__file__", None)):
            yield checksum(Path(file))
    elif isinstance(value, type):
        seen.add(id(value))
        yield from _class_parts(value, seen) if _is_users(value.__module__) else [value.__name__]
    elif isinstance(value, FunctionType):
        seen.add(id(value))
        yield from _function_parts(value, seen)
    elif (wrapped := inspect.getattr_static(value, "__wrapped__", None)) is not None:
        yield from _parts(getattr(value, "__func__", wrapped), seen)


def _class_parts(kind: type, seen: set[int]) -> Iterator[str | bytes]:
    for name, member in sorted(vars(kind).items()):
        bookkeeping = name.startswith(("__", "_abc_")) or name == "model_config"
        if isinstance(member, FunctionType) or not bookkeeping:
            yield from _parts(member, seen)
    for base in kind.__bases__:
        yield from _parts(base, seen)


def _function_parts(function: FunctionType, seen: set[int]) -> Iterator[str | bytes]:
    # A library's decorator holds the user's function in its closure.
    yield from _parts([cell.cell_contents for cell in function.__closure__ or ()], seen)
    if _is_users(function.__globals__.get("__name__", "__main__")):
        used = [function.__globals__.get(name) for name in sorted(_names(function.__code__))]
        defaults = [function.__defaults__, function.__kwdefaults__]
        yield from _parts([function.__code__, defaults, used], seen)


def _names(code: CodeType) -> set[str]:
    inner = (_names(constant) for constant in code.co_consts if isinstance(constant, CodeType))
    return set(code.co_names).union(*inner)


def _is_users(module: str) -> bool:
    if module.split(".")[0] in {"devsim", *sys.stdlib_module_names} - {"__main__"}:
        return False
    return not (getattr(sys.modules.get(module), "__file__", None) or "").startswith(_LIBRARIES)
