"""The classic random graphs."""

from collections.abc import Set
from dataclasses import replace
from itertools import combinations_with_replacement
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from devsim.contacts.graphs.fixed import circle
from devsim.contacts.graphs.pairs import each_with_chance, pair_count, pairs_at
from devsim.contacts.graphs.rewiring import rewired
from devsim.contacts.graphs.static import (
    MOST_NODES,
    Graph,
    Nodes,
    Numbers,
    Probability,
    StaticGraph,
    ordered,
    require_room,
)
from devsim.core.arrays import Floats, Indices, kernel
from devsim.core.errors import InputError


class ErdosRenyi(Graph):
    """Each pair is linked independently, with the same probability."""

    kind: Literal["erdos_renyi"] = "erdos_renyi"
    nodes: Nodes

    p: float | None = Field(None, gt=0, le=1)
    """The probability of each link. Give this or `mean_degree`."""

    mean_degree: float | None = Field(None, gt=0)
    """A device's expected number of neighbours."""

    @classmethod
    def not_inherited(cls, given: Set[str], is_same_kind: bool) -> Set[str]:
        either = {"p", "mean_degree"}
        return either if given & either else super().not_inherited(given, is_same_kind)

    def check(self) -> None:
        if (self.p is None) == (self.mean_degree is None):
            raise InputError("Give an erdos_renyi graph either p or mean_degree.")
        require_room("mean_degree", self.mean_degree or 0, self.nodes)

    @property
    def _chance(self) -> float:
        return self.p or (self.mean_degree or 0) / (self.nodes - 1)

    def expected_links(self) -> float:
        return pair_count(self.nodes) * self._chance

    def draw(self, random: np.random.Generator) -> StaticGraph:
        chosen = each_with_chance(pair_count(self.nodes), self._chance, random)
        return StaticGraph.numbered(self.nodes, *pairs_at(chosen))


class RandomRegular(Graph):
    """A uniform draw among the graphs in which all devices have the same degree."""

    kind: Literal["random_regular"] = "random_regular"
    nodes: Nodes

    degree: int = Field(ge=1)
    """Each device's number of neighbours."""

    def check(self) -> None:
        require_room("degree", self.degree, self.nodes)
        if self.nodes * self.degree % 2:
            raise InputError("Every link has two ends, so nodes or degree must be even.")

    def expected_links(self) -> float:
        return self.nodes * self.degree / 2

    def draw(self, random: np.random.Generator) -> StaticGraph:
        start = ordered(*circle(self.nodes, self.degree))
        return StaticGraph.numbered(self.nodes, *rewired(self.nodes, *start, random))


class SmallWorld(Graph):
    """A ring with some links moved to random devices (Watts and Strogatz, 1998)."""

    kind: Literal["small_world"] = "small_world"
    nodes: Nodes

    degree: int = Field(4, ge=2, multiple_of=2)
    """Each device's number of neighbours on the ring."""

    p: Probability = 0.1
    """The probability that a link is moved."""

    def check(self) -> None:
        require_room("degree", self.degree, self.nodes)

    def expected_links(self) -> float:
        return self.nodes * self.degree / 2

    def draw(self, random: np.random.Generator) -> StaticGraph:
        near, far = circle(self.nodes, self.degree)
        _move_far_ends(self.nodes, near, far, self.p, random)
        return StaticGraph.numbered(self.nodes, near, far)


@kernel
def _move_far_ends(
    nodes: int, near: Indices, far: Indices, chance: float, random: np.random.Generator
) -> None:
    """Rewire the links of `circle`, of which every `nodes`-th has the same near end."""

    def leads(device: int, target: int) -> bool:
        return bool((far[device::nodes] == target).any())

    degrees = np.full(nodes, 2 * len(near) // nodes)
    for link, device in enumerate(near):
        if random.random() >= chance or degrees[device] == nodes - 1:
            continue
        target = int(device)
        while target == device or leads(device, target) or leads(target, device):
            target = int(random.random() * nodes)
        degrees[far[link]] -= 1
        degrees[target] += 1
        far[link] = target


class BarabasiAlbert(Graph):
    """Growth from a star, with attachment in proportion to degree (Barabási and Albert, 1999)."""

    kind: Literal["barabasi_albert"] = "barabasi_albert"
    nodes: Nodes

    m: int = Field(2, ge=1)
    """The number of links that each new device makes. The mean degree is about twice this."""

    def check(self) -> None:
        require_room("m", self.m, self.nodes)

    def expected_links(self) -> float:
        return (self.nodes - self.m) * self.m

    def draw(self, random: np.random.Generator) -> StaticGraph:
        return StaticGraph.numbered(self.nodes, *_attach(self.nodes, self.m, random).T)


@kernel
def _attach(nodes: int, each: int, random: np.random.Generator) -> Indices:
    links = np.zeros(((nodes - each) * each, 2), np.int32)
    links[:each, 1] = np.arange(1, each + 1)
    ends = links.ravel()  # A device appears here once for each of its links.
    last_chosen_by = np.zeros(nodes, np.int32)
    for device in range(each + 1, nodes):
        made = earlier = (device - each) * each
        while made < earlier + each:
            target = ends[int(random.random() * 2 * earlier)]
            if last_chosen_by[target] != device:
                last_chosen_by[target] = device
                links[made, 0], links[made, 1] = target, device
                made += 1
    return links


class StochasticBlock(Graph):
    """Communities, each pair linked with a probability that depends on its two blocks."""

    kind: Literal["stochastic_block"] = "stochastic_block"

    sizes: tuple[Annotated[int, Field(ge=1)], ...] = Field(min_length=1, max_length=1000)
    """The number of devices in each block. A device's `block` attribute numbers it from 0."""

    p_in: Probability | None = None
    """The probability of a link inside a block."""

    p_out: Probability | None = None
    """The probability of a link between two blocks."""

    p: tuple[tuple[Probability, ...], ...] | None = None
    """In place of those two, a symmetric matrix with a row and a column for each block."""

    @classmethod
    def not_inherited(cls, given: Set[str], is_same_kind: bool) -> Set[str]:
        if "p" in given:
            return {"p_in", "p_out"}
        return {"p"} if given & {"p_in", "p_out"} else super().not_inherited(given, is_same_kind)

    def check(self) -> None:
        if not 2 <= (nodes := sum(self.sizes)) <= MOST_NODES:
            raise InputError(f"These sizes add up to {nodes:,} devices. Give 2 to {MOST_NODES:,}.")
        if {self.p_in is None, self.p_out is None} != {self.p is not None}:
            raise InputError("Give either p_in and p_out, or the matrix p.")
        count = len(self.sizes)
        if self.p is not None and (
            [len(row) for row in self.p] != [count] * count
            or self.p != tuple(zip(*self.p, strict=True))
        ):
            raise InputError(f"For {count} blocks, p must be a symmetric {count} x {count} matrix.")

    def _chances(self) -> Floats:
        inside = np.eye(len(self.sizes), dtype=np.bool_)
        return np.array(self.p or np.where(inside, self.p_in or 0, self.p_out or 0), np.float64)

    def expected_links(self) -> float:
        sizes, chances = np.array(self.sizes), self._chances()
        return float(sizes @ chances @ sizes - sizes @ chances.diagonal()) / 2

    def draw(self, random: np.random.Generator) -> StaticGraph:
        sizes, chances, starts = self.sizes, self._chances(), np.cumsum((0, *self.sizes))
        parts = []
        for a, b in combinations_with_replacement(range(len(sizes)), 2):
            count = pair_count(sizes[a]) if a == b else sizes[a] * sizes[b]
            chosen = each_with_chance(count, chances[a, b], random)
            one, other = pairs_at(chosen) if a == b else np.divmod(chosen, sizes[b])
            parts.append((one + starts[a], other + starts[b]))
        graph = StaticGraph.numbered(sum(sizes), *np.concatenate(parts, axis=1))
        blocks = np.repeat(np.arange(len(sizes)), sizes)
        return replace(graph, attributes={"block": Numbers(blocks)})
