"""Load users' own kinds, and carry them to workers."""

import functools
import linecache
import sys
import traceback
from collections.abc import Iterator, Mapping
from importlib.metadata import entry_points
from importlib.util import decode_source
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

from devsim.core.errors import InputError
from devsim.core.settings import Component, Settings

ENTRY_POINTS = "devsim.plugins"
MODULE_PREFIX = "devsim_plugin_"


class Plugin(NamedTuple):
    """A plug-in file as it was when loaded. Workers get this, so that later edits cannot leak."""

    path: Path
    source: bytes

    @property
    def module(self) -> str:
        return MODULE_PREFIX + self.path.stem.replace(".", "_")


_loaded: dict[str, Plugin] = {}


def load_plugin(path: str | Path) -> ModuleType:
    """Run a Python file, so that the kinds that it defines can be used in scenarios."""
    file = Path(path).expanduser().resolve()
    try:
        return execute(Plugin(file, file.read_bytes()))
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}. Give a Python file.") from None


def loaded() -> tuple[Plugin, ...]:
    return tuple(_loaded.values())


def execute(plugin: Plugin) -> ModuleType:
    """Make a module of a plug-in, unless that is already done."""
    name, file = plugin.module, str(plugin.path)
    if _loaded.get(name) == plugin:
        return sys.modules[name]
    if str(plugin.path.parent) not in sys.path:
        sys.path.append(str(plugin.path.parent))  # It may import the files beside it.
    module = sys.modules[name] = ModuleType(name)
    module.__file__ = file
    _loaded.pop(name, None)
    try:
        code = compile(plugin.source, file, "exec")
        linecache.cache[file] = (0, None, decode_source(plugin.source).splitlines(True), file)
        exec(code, vars(module))
    except Exception as error:
        lines = [f.lineno for f in traceback.extract_tb(error.__traceback__) if f.filename == file]
        line = lines[-1] if lines else getattr(error, "lineno", 1)
        cause = str(error.msg if isinstance(error, SyntaxError) else error).rstrip(".")
        raise InputError(
            f"{file}, line {line}: The plug-in failed with {type(error).__name__}: {cause}. "
            "Correct it and try again."
        ) from error
    _loaded[name] = plugin
    return module


@functools.cache
def load_installed() -> None:
    """Import the plug-ins that installed packages announce."""
    for entry in entry_points(group=ENTRY_POINTS):
        try:
            entry.load()
        except Exception as error:
            raise InputError(
                f"The installed plug-in '{entry.name}' ({entry.value}) failed to load: {error!r}. "
                "Repair or uninstall its package."
            ) from error


def users_components(value: object) -> Iterator[Component]:
    """Yield the components in some settings that are not devsim's own."""
    if isinstance(value, Component) and not is_built_in(type(value)):
        yield value
    if isinstance(value, Settings | Mapping):
        value = list(dict(value).values())
    for item in value if isinstance(value, list | tuple) else ():
        yield from users_components(item)


def is_built_in(kind: type) -> bool:
    module = sys.modules.get(kind.__module__)
    return kind.__module__.startswith("devsim.") and getattr(module, kind.__name__, None) is kind
