"""Graphs with nothing random about them."""

import math
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from devsim.contacts.graphs.pairs import pair_count, pairs_at
from devsim.contacts.graphs.static import MOST_NODES, Graph, Nodes, StaticGraph, require_room
from devsim.core.arrays import Indices
from devsim.core.errors import InputError


class Complete(Graph):
    """Every pair of devices is linked."""

    kind: Literal["complete"] = "complete"
    nodes: Nodes

    def expected_links(self) -> float:
        return pair_count(self.nodes)

    def draw(self, random: np.random.Generator) -> StaticGraph:
        return StaticGraph.numbered(self.nodes, *pairs_at(np.arange(pair_count(self.nodes))))


class Ring(Graph):
    """Devices in a circle, each linked to its nearest on both sides."""

    kind: Literal["ring"] = "ring"
    nodes: Nodes

    degree: int = Field(2, ge=2, multiple_of=2)
    """Each device's number of neighbours, half of them on each side."""

    def check(self) -> None:
        require_room("degree", self.degree, self.nodes)

    def expected_links(self) -> float:
        return self.nodes * self.degree / 2

    def draw(self, random: np.random.Generator) -> StaticGraph:
        return StaticGraph.numbered(self.nodes, *circle(self.nodes, self.degree))


def circle(nodes: int, degree: int) -> tuple[Indices, Indices]:
    """Link each device to those that follow it and, for an odd degree, to the one opposite."""
    devices = np.arange(nodes, dtype=np.int32)
    across = devices[: nodes // 2 * (degree % 2)]
    steps = np.arange(1, degree // 2 + 1, dtype=np.int32)
    ahead = (devices + steps[:, None]).ravel() % nodes
    return np.r_[np.tile(devices, len(steps)), across], np.r_[ahead, across + nodes // 2]


class Lattice(Graph):
    """A grid of any dimension, numbered row by row."""

    kind: Literal["lattice"] = "lattice"

    shape: tuple[Annotated[int, Field(ge=1)], ...] = Field(min_length=1, max_length=32)
    """The number of devices along each axis, such as [32, 32]."""

    periodic: bool = False
    """Join opposite sides, as on a torus."""

    def check(self) -> None:
        if not 2 <= (nodes := math.prod(self.shape)) <= MOST_NODES:
            raise InputError(f"This shape holds {nodes:,} devices. Give 2 to {MOST_NODES:,}.")

    def expected_links(self) -> float:
        return sum(math.prod(self.shape) / side * self._steps(side) for side in self.shape)

    def _steps(self, side: int) -> int:
        # Wrapping a side of two would repeat its one link.
        return side if self.periodic and side > 2 else side - 1

    def draw(self, random: np.random.Generator) -> StaticGraph:
        grid = np.arange(math.prod(self.shape), dtype=np.int32).reshape(self.shape)
        steps = [np.arange(self._steps(side)) for side in self.shape]
        one, other = (
            np.concatenate(
                [grid.take(at + shift, axis, mode="wrap").ravel() for axis, at in enumerate(steps)]
            )
            for shift in (0, 1)
        )
        return StaticGraph.numbered(grid.size, one, other)
