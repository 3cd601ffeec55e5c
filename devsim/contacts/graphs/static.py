"""Static graphs: which pairs of devices can meet."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass, field, replace
from typing import Annotated, Any, Self, overload

import numpy as np
from pydantic import Field, model_validator

from devsim.contacts.graphs.pairs import pair_numbers, pairs_at
from devsim.contacts.participants import components_note
from devsim.core.arrays import Array, Floats, Indices
from devsim.core.errors import InputError
from devsim.core.settings import Component, Seed
from devsim.core.streams import Streams

MOST_NODES = 50_000_000
MOST_LINKS = 100_000_000

Nodes = Annotated[int, Field(ge=2, le=MOST_NODES, description="The number of devices.")]
Probability = Annotated[float, Field(ge=0, le=1)]


class Numbers(Sequence[str]):
    """The names of numbered devices, each made when it is asked for."""

    def __init__(self, numbers: range | Array) -> None:
        self._numbers = numbers

    def __len__(self) -> int:
        return len(self._numbers)

    @overload
    def __getitem__(self, which: int) -> str: ...
    @overload
    def __getitem__(self, which: slice) -> "Numbers": ...
    def __getitem__(self, which: int | slice) -> "str | Numbers":
        if isinstance(which, slice):
            return Numbers(self._numbers[which])
        return str(self._numbers[which])


@dataclass(frozen=True)
class StaticGraph:
    """A simple graph, with `first` < `second` in each link."""

    ids: Sequence[str]
    first: Indices
    second: Indices
    weights: Floats | None = None
    attributes: Mapping[str, Sequence[str]] = field(default_factory=dict)
    notes: tuple[str, ...] = ()

    @classmethod
    def numbered(cls, nodes: int, one: Array, other: Array) -> Self:
        """Return the graph on devices 0 to `nodes` - 1, given each link's ends in any order."""
        return cls(Numbers(range(nodes)), *ordered(one, other))

    def simplified(self) -> Self:
        """Make a simple graph of links in any order, adding up the weights of repeats."""
        kept = self.first != self.second
        low, high = ordered(self.first[kept], self.second[kept])
        numbers, link = np.unique(pair_numbers(low, high), return_inverse=True)
        first, second = pairs_at(numbers)
        weights: Array | None = None
        if self.weights is not None:
            weights = np.bincount(link, self.weights[kept])
        graph = replace(self, first=first, second=second, weights=weights)
        if len(first) == len(kept):
            return graph
        return graph.noting(
            f"Links of a device with itself, dropped: {len(kept) - len(low):,}. "
            f"Repeats of a link in either direction, merged: {len(low) - len(first):,}."
        )

    def components(self) -> Indices:
        """Return the number of each device's connected component."""
        from scipy.sparse import coo_array
        from scipy.sparse.csgraph import connected_components

        present = np.ones(len(self.first), np.bool_)
        matrix = coo_array((present, (self.first, self.second)), shape=(len(self.ids),) * 2)
        labels: Indices = connected_components(matrix, directed=False)[1]
        return labels

    def described(self, remedy: str) -> Self:
        """Return the graph with a note if it falls into pieces."""
        sizes = np.bincount(self.components())
        return self.noting(components_note("graph", sizes, remedy)) if len(sizes) > 1 else self

    def largest_component(self) -> Self:
        """Return the largest connected part. Its devices keep their names."""
        labels = self.components()
        chosen = labels == np.bincount(labels).argmax()
        if chosen.all():
            return self
        devices, index = np.flatnonzero(chosen), np.cumsum(chosen, dtype=np.int32) - 1
        kept = chosen[self.first]
        return replace(
            self,
            ids=_picked(self.ids, devices),
            first=index[self.first[kept]],
            second=index[self.second[kept]],
            weights=None if self.weights is None else self.weights[kept],
            attributes={name: _picked(row, devices) for name, row in self.attributes.items()},
        ).noting(f"Kept the largest component: {len(devices):,} of {len(self.ids):,} devices.")

    def noting(self, note: str) -> Self:
        return replace(self, notes=(*self.notes, note))


def _picked(names: Sequence[str], devices: Array) -> Sequence[str]:
    if isinstance(names, Numbers):
        return Numbers(np.asarray(names._numbers)[devices])
    return [names[device] for device in devices]


def ordered(one: Array, other: Array) -> tuple[Indices, Indices]:
    """Return the lower and the higher end of each link."""
    return np.minimum(one, other, dtype=np.int32), np.maximum(one, other, dtype=np.int32)


class Graph(Component, ABC):
    """Which pairs of devices can meet."""

    largest_component: bool = False
    """Keep only the devices of the largest connected component."""

    seed: Seed = None

    @classmethod
    def parse(cls, data: object, context: Any = None) -> Self:
        """Also accept a bare NetworkX graph."""
        is_networkx = hasattr(data, "is_multigraph")
        return super().parse({"kind": "networkx", "data": data} if is_networkx else data, context)

    @classmethod
    def not_inherited(cls, given: Set[str], is_same_kind: bool) -> Set[str]:
        return set() if is_same_kind else {"p"}  # It means something else in each kind.

    @abstractmethod
    def draw(self, random: np.random.Generator) -> StaticGraph:
        """Return one realisation."""

    def expected_links(self) -> float:
        """Return about how many links `draw` gives, or 0 if only drawing can tell."""
        return 0

    def check(self) -> None:
        """Raise `InputError` if the keys contradict each other."""

    @model_validator(mode="after")
    def _refuse_impossible(self) -> Self:
        self.check()
        if (links := self.expected_links()) > MOST_LINKS:
            raise InputError(
                f"This graph would have about {links:,.0f} links, and the limit is "
                f"{MOST_LINKS:,}. Use fewer devices or a sparser graph."
            )
        return self

    def build(self, streams: Streams) -> StaticGraph:
        """Return one replicate's graph."""
        graph = self.draw(streams.pinned(self.seed).generator("graph"))
        if not len(graph.first):
            raise InputError(f"The {self.kind} graph has no links, so no devices would meet.")
        return graph.largest_component() if self.largest_component else graph


def require_room(key: str, degree: float, nodes: int) -> None:
    """Refuse a degree that `nodes` devices cannot have."""
    if degree > nodes - 1:
        raise InputError(
            f"{key} is {degree:g}, but each of {nodes} devices has only {nodes - 1} others to "
            f"link to. Lower {key} or raise nodes."
        )
