"""What a scenario that came through the page may read. It may download nothing."""

import os
import re
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from devsim.contacts import catalogue
from devsim.contacts.readers.options import Recording
from devsim.core.errors import InputError
from devsim.core.places import bundled, cache, checksum
from devsim.core.settings import Settings
from devsim.learning.downloads import TorchvisionDataset
from devsim.scenario import keys
from devsim.scenario.loading import read_scenario
from devsim.scenario.mistakes import Mistake, ScenarioError, Where
from devsim.scenario.schema import Scenario
from devsim.scenario.variants import variants

MOST_UPLOADED = 50 * 10**6
"""Bytes in one file. A tab may hold four times as much in all."""

_NOT_YOURS = (
    "The page reads only the files that you dropped on it or named when starting it. "
    "Drop the file here, or start `devsim explore` with a scenario that names it."
)


class Access:
    """One tab's files: its uploads, those of the scenario given at launch, and devsim's own."""

    def __init__(self, launched: Scenario) -> None:
        self._scratch = tempfile.TemporaryDirectory(prefix="devsim-explore-")
        self.uploads = Path(self._scratch.name).resolve()
        parts = [part for one in variants(launched) for _, part in _parts_of_run(one.scenario)]
        self._files = {part for part in parts if isinstance(part, Path)} | {cache("downloads")}
        self._traces = {part.name for part in parts if isinstance(part, Recording)}

    def close(self) -> None:
        self._scratch.cleanup()

    def store(self, name: str, content: bytes) -> Path:
        """Keep an upload, under a name that holds no folder and that no other content has."""
        held = sum(file.stat().st_size for file in self.uploads.iterdir())
        if len(content) > MOST_UPLOADED or held + len(content) > 4 * MOST_UPLOADED:
            raise InputError(
                f"The page takes files of up to {MOST_UPLOADED / 1e6:g} MB, and four times that "
                "in all. Name larger ones in a scenario, and start `devsim explore` with it."
            )
        plain = re.sub(r"[^\w. ()+-]", "_", re.split(r"[/\\]", name)[-1])[-60:].lstrip(". ")
        path, number = self.uploads / (plain or "upload"), 1
        while path.exists() and path.read_bytes() != content:  # A run may still be reading it.
            path = self.uploads / f"{(number := number + 1)}-{plain}"
        path.write_bytes(content)
        return path

    def scenario(self, data: Any) -> Scenario:
        """Validate what the user wrote, in which a bare file name means an upload.

        Paths are judged first, since validation would tell whether they exist.
        """
        if not isinstance(data, Mapping):
            raise InputError("This is not a scenario, which has keys such as `contacts:`.")
        return read_scenario(self._vetted(data, (), set(_path_keys(Settings))), {})

    def check(self, scenario: Scenario) -> None:
        """Refuse a run that would read another file, or fetch one. Call it before each run."""
        for where, part in _parts_of_run(scenario):
            if problem := self._problem(part):
                raise ScenarioError.of([Mistake(where, problem)])

    def portable(self, data: Any) -> Any:
        """Return plain data with each upload named as a file beside the scenario."""
        if isinstance(data, Mapping):
            return {key: self.portable(item) for key, item in data.items()}
        if isinstance(data, list | tuple):
            return [self.portable(item) for item in data]
        return data.removeprefix(f"{self.uploads}{os.sep}") if isinstance(data, str) else data

    def _vetted(self, data: Any, where: Where, path_keys: set[str]) -> Any:
        """Go by the names of keys, which finds paths however `compare` or `set` nest them."""
        if isinstance(data, Mapping):
            return {k: self._vetted(v, (*where, str(k)), path_keys) for k, v in data.items()}
        if isinstance(data, list | tuple):
            return [self._vetted(item, (*where, k), path_keys) for k, item in enumerate(data)]
        if data is None or path_keys.isdisjoint(part.strip() for part in keys.flat(where)):
            return data
        path = Path(os.path.normpath(self.uploads / str(data)))
        if not self._allows(path):
            raise ScenarioError.of([Mistake(where, _NOT_YOURS)])
        return str(path)

    def _allows(self, path: Path) -> bool:
        own = (self.uploads, bundled("traces"), bundled("scenarios"))
        return path in self._files or any(folder in path.parents for folder in own)

    def _problem(self, part: object) -> str | None:
        if isinstance(part, Path) and not self._allows(part):
            return _NOT_YOURS
        if isinstance(part, Recording) and not (part.path or self._has_trace(str(part.name))):
            return (
                f"The page downloads nothing. Run `devsim trace fetch {part.name}` first or, if "
                "the trace needs a login, start `devsim explore` with a scenario that names it."
            )
        if isinstance(part, TorchvisionDataset) and not _is_fetched(part):
            return (
                f"The page downloads nothing, and {part.loader} is not at hand. "
                "Start `devsim explore` with a scenario that uses it."
            )
        return None

    def _has_trace(self, name: str) -> bool:
        entry = catalogue.entry(name)
        if entry.url:
            return entry.path.exists() and checksum(entry.path) == entry.sha256
        return name in self._traces or self._allows(entry.path)


def _is_fetched(dataset: TorchvisionDataset) -> bool:
    pattern, count = dataset.files
    return len(list(dataset.root.glob(pattern))) >= count


def _path_keys(settings: type[Settings]) -> Iterator[str]:
    """Yield the name of every key that holds a path, in plug-ins too."""
    for name, field in keys.fields(settings).items():
        if Path in keys.classes(field.annotation):
            yield name
    for subclass in settings.__subclasses__():
        yield from _path_keys(subclass)


def _parts_of_run(scenario: Scenario) -> Iterator[tuple[Where, object]]:
    """Yield every value of a scenario, as it starts and after each intervention."""
    for phase in scenario.phases():
        yield from _parts(phase, ())


def _parts(value: object, where: Where) -> Iterator[tuple[Where, object]]:
    """Yield what a value holds, and then the value."""
    inner: Any = ()
    if isinstance(value, Settings | Mapping):
        inner = dict(value).items()
    elif isinstance(value, list | tuple):
        inner = enumerate(value)
    for key, item in inner:
        yield from _parts(item, (*where, key))
    yield where, value
