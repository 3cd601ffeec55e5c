"""What makes two runs the same: their settings, their input files and their users' code."""

import hashlib
import inspect
import json
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from types import CodeType, FunctionType, ModuleType, SimpleNamespace

import numpy as np
import pandas as pd

from devsim.core.places import checksum
from devsim.core.settings import Component
from devsim.scenario.schema import Scenario
from devsim.scenario.variants import STUDY_KEYS
from devsim.study.plugins import is_built_in, users_components

_WRAPPED = ("__wrapped__", "fget", "func", "args", "keywords")
"""Where caches, static methods, properties and partial functions keep what they stand for."""

Parts = Iterator[str | bytes]
Seen = dict[int, object]
"""By `id`. Holding each object keeps its id from being used again."""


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
    for part in _class_parts(kind, {id(kind): kind}):
        digest.update(part if isinstance(part, bytes) else part.encode())
    if not _is_users(kind.__module__):
        digest.update(checksum(Path(inspect.getfile(kind))).encode())  # An installed plug-in.
    return digest.hexdigest()


def _parts(value: object, seen: Seen) -> Parts:
    if isinstance(value, str | bytes | int | float | complex | Path | np.generic | range | None):
        yield repr(value)
    elif isinstance(value, CodeType):
        yield from _parts((value.co_code, value.co_names, value.co_consts), seen)
    elif isinstance(value, set | frozenset):
        yield from _parts(sorted(value, key=repr), seen)
    elif isinstance(value, tuple):
        for item in value:
            yield from _parts(item, seen)
    elif id(value) not in seen:
        seen[id(value)] = value
        yield from _data_parts(value, seen)
        yield from _definition_parts(value, seen)


def _data_parts(value: object, seen: Seen) -> Parts:
    if isinstance(value, list | dict):
        yield from _parts(tuple(value.items() if isinstance(value, dict) else value), seen)
    elif isinstance(value, np.ndarray | pd.DataFrame | pd.Series):
        array = np.asarray(value)
        yield from _parts(array.tolist(), seen) if array.dtype == object else [array.tobytes()]
    elif (torch := sys.modules.get("torch")) and isinstance(value, torch.Tensor):
        yield value.detach().cpu().contiguous().flatten().view(torch.uint8).numpy().tobytes()
    elif isinstance(value, SimpleNamespace) or _is_users(type(value).__module__):
        yield from _parts((type(value), getattr(value, "__dict__", None)), seen)


def _definition_parts(value: object, seen: Seen) -> Parts:
    if isinstance(value, FunctionType):
        yield from _function_parts(value, seen)
    elif isinstance(value, type):
        # A decorator keeps the user's function in a class that it makes within devsim.
        made = issubclass(value, Component) and not is_built_in(value)
        yield from (
            _class_parts(value, seen) if made or _is_users(value.__module__) else [value.__name__]
        )
    elif isinstance(value, ModuleType):
        if _is_users(value.__name__) and (file := getattr(value, "__file__", None)):
            yield checksum(Path(file))
    elif callable(value) or hasattr(type(value), "__get__"):
        yield from _parts(tuple(getattr(value, name, None) for name in _WRAPPED), seen)


def _class_parts(kind: type, seen: Seen) -> Parts:
    for name, member in sorted(vars(kind).items()):
        bookkeeping = name.startswith(("__", "_abc_")) or name == "model_config"
        if isinstance(member, FunctionType) or not bookkeeping:
            yield from _parts(member, seen)
    yield from _parts(kind.__bases__, seen)


def _function_parts(function: FunctionType, seen: Seen) -> Parts:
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
    package = module.split(".")[0]
    if package != "__main__" and (package == "devsim" or package in sys.stdlib_module_names):
        return False
    file = Path(getattr(sys.modules.get(package), "__file__", None) or "")
    return not {"site-packages", "dist-packages"} & set(file.parts)
