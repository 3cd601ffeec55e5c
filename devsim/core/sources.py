"""The source files that a run depends on: devsim's own, and those of the user's that are loaded."""

import hashlib
import sys
import sysconfig
from collections.abc import Iterable, Sequence
from functools import cache
from importlib.machinery import PathFinder
from pathlib import Path
from types import ModuleType

from devsim.core.places import checksum

DIGEST_LENGTH = 16
PLUGIN_PREFIX = "devsim_plugin_"
"""Of the name of the module that is made of a plug-in file."""

_PACKAGE = Path(__file__).parents[1]
_NO_BEARING_ON_RUNS = ("cli", "explore", "results")
_STANDARD_LIBRARY = Path(sysconfig.get_path("stdlib"))

_as_loaded: dict[str, tuple[object, str]] = {}
"""By module: its spec, which a reload replaces, and the digest of its file when first seen."""


def digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:DIGEST_LENGTH]


def _digest_of_files(files: Iterable[Path]) -> str:
    return digest(" ".join(map(checksum, sorted(files))).encode())


DEVSIM = _digest_of_files(
    file
    for file in _PACKAGE.rglob("*.py")
    if file.relative_to(_PACKAGE).parts[0] not in _NO_BEARING_ON_RUNS
)
"""Taken at import, so that an edit while a process runs does not pass for the code that it has."""


@cache
def of_package(name: str) -> str:
    """Return a digest of the Python files of an installed package."""
    if (spec := PathFinder.find_spec(name)) is None:
        return ""
    folders = spec.submodule_search_locations or ()
    files = [file for folder in folders for file in Path(folder).rglob("*.py")]
    return _digest_of_files(files or [Path(str(spec.origin))] * spec.has_location)


def is_users(name: str) -> bool:
    """Whether a module is a script, a notebook, or a file neither installed nor devsim's."""
    package = name.partition(".")[0]
    if package == "devsim":
        return False
    if package == "__main__":
        return True
    if place := _place(sys.modules.get(name)) or _place_on_path(package):
        return is_users_file(place)
    return package not in sys.stdlib_module_names


def _place(module: object) -> str | None:
    """Some modules import others when asked for an attribute, so this asks for none."""
    file = vars(module).get("__file__") if isinstance(module, ModuleType) else None
    return file if isinstance(file, str) and Path(file).is_absolute() else None


def _place_on_path(name: str) -> str | None:
    """Return the file or folder that importing a module would use, without importing anything."""
    folders: Sequence[str] | None = None
    for part in name.split("."):
        if folders == [] or (spec := PathFinder.find_spec(part, folders)) is None:
            return None
        folders = list(spec.submodule_search_locations or ())
    return spec.origin or folders[0]  # type: ignore[union-attr, index]


@cache
def is_users_file(place: str) -> bool:
    path = Path(place)
    is_installed = bool({"site-packages", "dist-packages"} & set(path.parts))
    return not (
        is_installed
        or place.startswith("<frozen")
        or {_STANDARD_LIBRARY, _PACKAGE} & set(path.parents)
    )


def users_files() -> dict[str, Path]:
    """Return the file of each loaded module of the user's. A script counts by its values alone."""
    return {
        name: Path(place)
        for name, module in list(sys.modules.items())
        if (place := _place(module)) and is_users_file(place)
        if module is not sys.modules.get("__main__")
    }


def note_source(module: ModuleType, source: bytes) -> None:
    _as_loaded[module.__name__] = module.__spec__, digest(source)


def loaded() -> dict[str, str]:
    """Return a digest of each of the user's loaded modules, as its file was when first seen."""
    files = users_files()
    for name, file in files.items():
        spec = vars(sys.modules[name]).get("__spec__")
        if name not in _as_loaded or _as_loaded[name][0] is not spec:
            _as_loaded[name] = spec, _on_disk(file)
    return {name: _as_loaded[name][1] for name in files if _as_loaded[name][1]}


def edited() -> dict[str, Path]:
    """Return the loaded modules whose files now hold something else."""
    known, files = loaded(), users_files()
    return {n: files[n] for n, was in known.items() if _on_disk(files[n]) not in (was, "")}


def importable(name: str) -> str:
    """Return a digest of the file that importing a module would read, or "" if there is none."""
    return _on_disk(Path(place)) if (place := _place_on_path(name)) else ""


def _on_disk(file: Path) -> str:
    return checksum(file)[:DIGEST_LENGTH] if file.is_file() else ""
