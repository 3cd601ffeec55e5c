"""The paper's geometric graph on a sphere (Eq. 13)."""

import math
from functools import cache
from typing import Literal

import numpy as np
from pydantic import Field

from devsim.contacts.graphs.static import Graph, Nodes, StaticGraph, require_room
from devsim.core.arrays import Array, Floats, Indices, kernel, summing_kernel
from devsim.core.errors import InputError

MOST_COORDINATES = 200_000_000
MOST_COMPARISONS = 1e13
"""Of coordinates: about an hour's work."""

FEW_CANDIDATES = 2.0
"""A box of points that is expected to yield no more is sampled without being opened."""


class Geometric(Graph):
    """Points on a sphere, linked with probability `min(1, c * angle ** (-dimension / T))`."""

    kind: Literal["geometric"] = "geometric"
    nodes: Nodes

    mean_degree: float = Field(10, gt=0)
    """A device's expected number of neighbours, from which c is solved."""

    dimension: int = Field(2, ge=1, le=1000)
    """Of the sphere's surface: 1 is a circle and 2 is a globe."""

    temperature: float = Field(0, ge=0, le=1e6)
    """T. At 0, exactly the pairs within some angle are linked; high values ignore distance."""

    def check(self) -> None:
        require_room("mean_degree", self.mean_degree, self.nodes)
        coordinates = self.nodes * (self.dimension + 1)
        # Each dimension about doubles the points that a search cannot rule out.
        comparisons = coordinates * min(self.nodes / 2, 16 * 2.0**self.dimension)
        if coordinates > MOST_COORDINATES or comparisons > MOST_COMPARISONS:
            raise InputError(
                f"This graph needs {coordinates:.2g} coordinates and about {comparisons:.0e} "
                f"comparisons; the limits are {MOST_COORDINATES:.0e} and {MOST_COMPARISONS:.0e}. "
                "Lower nodes or dimension, or use erdos_renyi, which high dimensions approach."
            )

    def expected_links(self) -> float:
        return self.nodes * self.mean_degree / 2

    def draw(self, random: np.random.Generator) -> StaticGraph:
        points = random.standard_normal((self.nodes, self.dimension + 1), np.float32)
        points /= np.linalg.norm(points, axis=1, keepdims=True)
        decay = self.dimension / self.temperature if self.temperature else math.inf
        reach = log_reach(self.mean_degree / (self.nodes - 1), self.dimension, decay)
        # Where boxes rule out little, it is quicker to compare many points at once.
        order, spans, boxes = _tree(points, 64 if self.dimension < 5 else 256)
        found = _link(np.ascontiguousarray(points[order].T), spans, boxes, reach, decay, random)
        return StaticGraph.numbered(self.nodes, *order[found].reshape(-1, 2).T)


@cache
def log_reach(density: float, dimension: int, decay: float) -> float:
    """Return log r such that links of probability `min(1, (r / angle) ** decay)` have `density`."""
    from scipy.optimize import brentq
    from scipy.special import betainc, betaincinv

    half = dimension / 2  # On the sphere, sin(angle / 2) ** 2 follows Beta(half, half).

    def log_angle_holding(share: float) -> float:
        return math.log(2 * math.asin(math.sqrt(betaincinv(half, half, share))))

    def surplus(reach: float) -> float:
        # A pair is linked if its angle is below r * exp(x / decay), for an exponential x.
        x = np.linspace(0, min(decay * (math.log(math.pi) - reach), 60), 4096)
        within = betainc(half, half, np.sin(np.exp(reach + x / decay) / 2) ** 2)
        return float(np.trapezoid(within * np.exp(-x), x)) + math.exp(-x[-1]) - density

    threshold = log_angle_holding(density)
    if decay == math.inf or surplus(threshold) <= 0:
        return threshold
    too_short = log_angle_holding(density / 3) + math.log(density / 3) / decay
    return float(brentq(surplus, too_short, threshold))


def _tree(points: Floats, leaf_size: int) -> tuple[Array, Array, Floats]:
    """Return a k-d tree: the order of the points, and each box's span of them and its corners.

    Box 1 is the root, and box k is split into boxes 2k and 2k + 1.
    """
    leaves = 2 ** max(0, math.ceil(math.log2(len(points) / leaf_size)))
    order = np.arange(len(points), dtype=np.int32)
    spans = np.zeros((2 * leaves, 2), np.int64)
    boxes = np.zeros((2 * leaves, 2, points.shape[1]))
    spans[1] = 0, len(points)
    for box in range(1, 2 * leaves):
        start, stop = spans[box]
        inside = points.take(order[start:stop], axis=0).T.copy()
        low, high = boxes[box] = inside.min(axis=1), inside.max(axis=1)
        if box < leaves:
            half = (stop - start) // 2
            split = np.argpartition(inside[np.argmax(high - low)], half)
            order[start:stop] = order[start:stop][split]
            spans[2 * box : 2 * box + 2] = (start, start + half), (start + half, stop)
    return order, spans, boxes


@summing_kernel
def _squared_chords(axes: Floats, point: int, start: int, stop: int, out: Floats) -> float:
    """Fill `out` with the squared distances to a span of points, and return the least."""
    out[: stop - start] = 0
    for axis in range(len(axes)):
        own = axes[axis, point]
        for k in range(np.uint64(stop - start)):
            apart = axes[axis, np.uint64(start) + k] - own
            out[k] += apart * apart
    # Non-negative floats order as their bits do, and only an integer minimum vectorises.
    bits = out.view(np.int32)
    least = bits[0]
    for k in range(stop - start):
        least = min(least, bits[k])
    return float(np.int32(least).view(np.float32))


@kernel
def _link(
    axes: Floats,
    spans: Array,
    boxes: Floats,
    reach: float,
    decay: float,
    random: np.random.Generator,
) -> Indices:
    """Return the two ends of each link in turn, drawn exactly but without visiting every pair.

    The nearest that a box comes to a point bounds the probability of all links into it. Candidates
    are drawn at that bound by geometric skips, and each is then kept with the remaining odds.
    """
    certain = (2 * math.sin(math.exp(reach) / 2)) ** 2

    def chance(squared_chord: float) -> float:
        if squared_chord <= certain or decay == math.inf:
            return 1.0 if squared_chord <= certain else 0.0
        angle = 2 * math.asin(min(1.0, math.sqrt(squared_chord) / 2))
        return min(1.0, math.exp(decay * (reach - math.log(angle))))

    def to_box(point: int, box: int) -> float:
        total = 0.0
        for axis in range(len(axes)):
            own = axes[axis, point]
            total += (own - min(max(own, boxes[box, 0, axis]), boxes[box, 1, axis])) ** 2
        return total

    def between(point: int, other: int) -> float:
        total = 0.0
        for axis in range(len(axes)):
            total += (axes[axis, point] - axes[axis, other]) ** 2
        return total

    def skip(hazard: float) -> float:
        return 0.0 if hazard == math.inf else np.floor(random.standard_exponential() / hazard)

    ends = [np.int32(0) for _ in range(0)]
    leaves = len(spans) // 2
    chords = np.empty(axes.shape[1] // leaves + 1, np.float32)
    waiting = np.empty(64, np.int64)
    for point in range(axes.shape[1]):
        waiting[0], depth = 1, 1
        while depth:
            depth -= 1
            box = waiting[depth]
            start, stop = max(spans[box, 0], point + 1), spans[box, 1]
            bound = chance(to_box(point, box)) if start < stop else 0.0
            crowded = bound == 1 or bound * (stop - start) > FEW_CANDIDATES
            if crowded and box < leaves:
                waiting[depth], waiting[depth + 1] = 2 * box, 2 * box + 1
                depth += 2
                continue
            if crowded:
                bound = chance(_squared_chords(axes, point, start, stop, chords))
            if bound == 0:
                continue
            hazard = -math.log1p(-bound)
            candidate = start + skip(hazard)
            while candidate < stop:
                other = int(candidate)
                odds = chance(chords[other - start] if crowded else between(point, other)) / bound
                if odds >= 1 or (odds > 0 and random.random() < odds):
                    ends.append(np.int32(point))
                    ends.append(np.int32(other))
                candidate += 1 + skip(hazard)
    return np.array(ends)
