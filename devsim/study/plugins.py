"""Load users' own kinds, and carry them to workers."""

import functools
import importlib
import linecache
import sys
import traceback
from collections.abc import Iterable, Sequence
from contextlib import suppress
from importlib.metadata import entry_points
from importlib.util import decode_source
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

from devsim.core import sources
from devsim.core.errors import InputError
from devsim.core.seeding import seeded_without_torch
from devsim.core.settings import Component
from devsim.core.sources import PLUGIN_PREFIX

ENTRY_POINTS = "devsim.plugins"


class Plugin(NamedTuple):
    """A plug-in file as it was when loaded. Workers get this, so that later edits cannot leak."""

    path: Path
    source: bytes

    @property
    def module(self) -> str:
        return PLUGIN_PREFIX + self.path.stem.replace(".", "_")


_loaded: dict[str, Plugin] = {}
_folders: list[str] = []
"""Those that were added to `sys.path` for the files beside a plug-in."""


def load_plugin(path: str | Path) -> ModuleType:
    """Run a Python file, so that the kinds that it defines can be used in scenarios.

    Call it again after editing the file, or a module that it imports.
    """
    file = Path(path).expanduser().resolve()
    try:
        source = file.read_bytes()
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}. Give a Python file.") from None
    return _execute(Plugin(file, source))


def loaded() -> tuple[Plugin, ...]:
    return tuple(_loaded.values())


def load_in_worker(wanted: Sequence[Plugin]) -> None:
    """Run the plug-ins, unless this process has them, and what they import, as they are now."""
    if sources.edited().keys() - _loaded.keys() or not set(wanted) <= set(loaded()):
        _forget(sources.edited().keys() - _loaded.keys())
        for plugin in wanted:
            _execute(plugin)


def _execute(plugin: Plugin) -> ModuleType:
    """Run a plug-in under a fixed seed, so that a layer drawn at its top is always the same.

    torch can be seeded only once it is imported, which a plug-in for mixing need not wait for.
    """
    if "torch" not in sys.modules and b"torch" not in plugin.source:
        before = sources.users_files()
        with seeded_without_torch(0):
            module = _execute_now(plugin)
        if "torch" not in sys.modules:
            return module
        _forget(sources.users_files().keys() - before)
    from devsim.learning.isolation import seeded

    with seeded(0):
        return _execute_now(plugin)


def _execute_now(plugin: Plugin) -> ModuleType:
    name, file = plugin.module, str(plugin.path)
    _loaded.pop(name, None)
    _forget([name, *_outdated_helpers(plugin.path.parent)])
    _search_first(str(plugin.path.parent))
    module = sys.modules[name] = ModuleType(name)
    module.__file__ = file
    sources.note_source(module, plugin.source)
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
    finally:
        sources.loaded()
    _loaded[name] = plugin
    return module


def _outdated_helpers(folder: Path) -> set[str]:
    """Return the modules that a plug-in in `folder` must import afresh."""
    files = {name: file for name, file in sources.users_files().items() if name not in _loaded}
    beside = {name for name, file in files.items() if file.is_relative_to(folder)}
    own_names = {file.stem for file in folder.iterdir()} if folder.is_dir() else set()
    namesakes = {
        name
        for name in files.keys() - beside
        if name.partition(".")[0] in own_names and any(map(files[name].is_relative_to, _folders))
    }
    edited = sources.edited().keys() & files
    # A module that is unchanged may hold what it imported from one that is not.
    return namesakes | edited | (beside if edited else set())


def _forget(modules: Iterable[str]) -> None:
    """Drop modules, and the kinds of those that are plug-ins, so that they are run anew."""
    for name in modules:
        if cached := getattr(sys.modules.pop(name, None), "__cached__", None):
            with suppress(
                OSError
            ):  # Python overlooks an edit of the same length in the same second.
                Path(cached).unlink()
        package, _, child = name.rpartition(".")
        if package in sys.modules:
            vars(sys.modules[package]).pop(child, None)
        for family in Component.__subclasses__() if name.startswith(PLUGIN_PREFIX) else ():
            for kind in [kind for kind, one in family.kinds.items() if one.__module__ == name]:
                del family.kinds[kind]
    importlib.invalidate_caches()


def _search_first(folder: str) -> None:
    """Let imports find the files in a folder: after installed ones, before other plug-ins'."""
    if folder not in sys.path or folder in _folders:
        _folders[:] = [folder, *(other for other in _folders if other != folder)]
        sys.path[:] = [*(entry for entry in sys.path if entry not in _folders), *_folders]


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
