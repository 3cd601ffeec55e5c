"""Everything about a run that changes, as named arrays."""

from collections.abc import Callable, Mapping

import numpy as np
from numpy.typing import DTypeLike

from devsim.core.arrays import Array


class State:
    """The arrays of one run. Saving, resuming and forking all come down to copying them.

    Each part of a simulation asks for its arrays by name as it is built, and updates them in place.
    It gets the inherited array if there is one, and otherwise makes a new one.
    """

    def __init__(self, inherited: Mapping[str, Array] | None = None) -> None:
        self.arrays: dict[str, Array] = {}
        self._inherited = dict(inherited or {})

    def __contains__(self, name: str) -> bool:
        return name in self.arrays or name in self._inherited

    def get_or_create(self, name: str, make: Callable[[], Array]) -> Array:
        if name not in self.arrays:
            self.arrays[name] = self._inherited.pop(name) if name in self._inherited else make()
        return self.arrays[name]

    def zeros(self, name: str, shape: int | tuple[int, ...], dtype: DTypeLike = np.int64) -> Array:
        return self.get_or_create(name, lambda: np.zeros(shape, dtype))

    def inherited(self, prefix: str) -> dict[str, Array]:
        """Return the inherited arrays that nothing has claimed yet, by the rest of their names."""
        found = self._inherited.items()
        return {name.removeprefix(prefix): a for name, a in found if name.startswith(prefix)}

    def drop_unused(self) -> None:
        """Free what was inherited for parts that this run does not have."""
        self._inherited.clear()
