"""The record of the code that computed a run, by which a stored run is known to be current."""

from functools import cache
from importlib.metadata import version
from typing import Self

from pydantic import BaseModel, ConfigDict

from devsim.core import sources

LIBRARIES = ("numpy", "scipy", "numba", "simpy", "networkx")
"""Those whose versions can change a run's numbers, besides torch."""


class Code(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)

    parts: dict[str, str] = {}
    """A digest or a version of devsim, of each library, and of each kind of the user's."""
    outputs: dict[str, str] = {}
    """A digest of the samples, initial weights and contacts that the user's kinds return."""
    sources: dict[str, str] | None = None
    """A digest of each loaded module of the user's, or None if the run uses no kind of theirs."""

    @classmethod
    def built_in(cls, learns: bool) -> Self:
        """Return the record of a run that uses no kind of the user's."""
        libraries = {name: _version(name) for name in (*LIBRARIES, *["torch"] * learns)}
        return cls(parts={"devsim": sources.DEVSIM, **libraries})

    def with_loaded_sources(self) -> Self:
        """Add the modules that have been imported since, as a function may do at any time."""
        if self.sources is None:
            return self
        return self.model_copy(update={"sources": sources.loaded() | self.sources})

    def changes(self, now: "Code") -> list[str]:
        """Name what differs between this record and the code that would run now."""
        if not self.parts:
            return ["devsim"]
        old, new = self.parts | self.outputs, now.parts | now.outputs
        parts = [name for name in old | new if old.get(name) != new.get(name)]
        # A module that can no longer be found is one that the run does not need.
        return parts + [
            f"the module {name.removeprefix(sources.PLUGIN_PREFIX)}"
            for name, was in (self.sources or {}).items()
            if ((now.sources or {}).get(name) or sources.importable(name)) not in (was, "")
        ]

    def built_in_changes(self) -> list[str]:
        """The same for devsim and its libraries alone."""
        now = self.built_in(learns="torch" in self.parts).parts
        return Code(parts=self.parts).changes(Code(parts=self.parts | now))


@cache
def _version(library: str) -> str:
    return version(library).partition("+")[0]  # torch's builds for a CPU and a GPU are one version.
