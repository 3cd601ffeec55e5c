"""The built-in protocols' merges in Numba, for the accelerators."""

import math

import numpy as np

from devsim.core.arrays import Array, Floats, Indices, Integers, kernel, summing_kernel
from devsim.protocols.rescaled import factors


@kernel
def weights_by_age(age: Integers, first: Indices, second: Indices, limit: float) -> Floats:
    mixing_weights = np.empty(len(first))
    for k in range(len(first)):
        own, peer = age[first[k]], age[second[k]]
        if abs(own - peer) > limit:
            mixing_weights[k] = peer > own
        else:
            mixing_weights[k] = peer / (own + peer) if own + peer else 0.5
        age[first[k]] = age[second[k]] = max(own, peer)
    return mixing_weights


@kernel
def pass_mass(mass: Floats, senders: Indices, receivers: Indices) -> Floats:
    mixing_weights = np.empty(len(senders))
    for k in range(len(senders)):
        mass[senders[k]] /= 2
        mass[receivers[k]] += mass[senders[k]]
        mixing_weights[k] = mass[senders[k]] / mass[receivers[k]]
    return mixing_weights


@kernel
def approach(
    rows: Floats, edges: Integers, first: Indices, second: Indices, reach: float, s: float
) -> Floats:
    mixing_weights = np.empty(len(first))
    for k in range(len(first)):
        for part in range(len(edges) - 1):
            own = rows[first[k], edges[part] : edges[part + 1]]
            peer = rows[second[k], edges[part] : edges[part + 1]]
            mixing_weights[k] = reach / (reach * math.sqrt(_squared_distance(own, peer)) + s)
            weight = rows.dtype.type(mixing_weights[k])
            for column in range(len(own)):
                move = weight * (peer[column] - own[column])
                own[column] += move
                peer[column] -= move
    return mixing_weights


@summing_kernel
def _squared_distance(own: Floats, peer: Floats) -> float:
    total = own.dtype.type(0)
    for column in range(len(own)):
        total += (peer[column] - own[column]) ** 2
    return float(total)


_factors = kernel(factors)


@kernel
def rescale(rows: Floats, start: Floats, first: Indices, second: Indices, overlap: float) -> Array:
    """`start` has the parameters, and the rest of a row is averaged. Return what stayed finite."""
    finite, half = np.ones(len(first), np.bool_), rows.dtype.type(0.5)
    for k in range(len(first)):
        own, peer = rows[first[k]], rows[second[k]]
        own_square, peer_square, gap = squares(own, peer, start)
        if gap != 0:
            found = _factors(own_square, peer_square, gap, overlap)
            x, y = rows.dtype.type(found[0]), rows.dtype.type(found[1])
            finite[k] = math.isfinite(x + y)
            for column in range(len(start)):
                origin = start[column]
                own[column] = origin + (x * (own[column] - origin) + y * (peer[column] - origin))
            for column in range(len(start)):
                peer[column] = own[column]
        for column in range(len(start), len(own)):
            own[column] = peer[column] = half * own[column] + half * peer[column]
    return finite


@summing_kernel
def squares(own: Floats, peer: Floats, start: Floats) -> tuple[float, float, float]:
    own_square = peer_square = gap = own.dtype.type(0)
    for column in range(len(start)):
        own_square += (own[column] - start[column]) ** 2
        peer_square += (peer[column] - start[column]) ** 2
        gap += (own[column] - peer[column]) ** 2
    return np.float64(own_square), np.float64(peer_square), np.float64(gap)


def cut_of_changes(row: Floats, sent: Floats, rank: int) -> np.floating:
    change = row - sent
    np.abs(change, out=change).partition(rank)
    return change.dtype.type(change[rank])


@kernel
def swap_changes(
    own: Floats,
    own_sent: Floats,
    own_cut: np.floating,
    peer: Floats,
    peer_sent: Floats,
    peer_cut: np.floating,
) -> None:
    half = own.dtype.type(0.5)
    for k in range(len(own)):
        x, y, x_sent, y_sent = own[k], peer[k], own_sent[k], peer_sent[k]
        own_sends, peer_sends, mean = (
            abs(x - x_sent) > own_cut,
            abs(y - y_sent) > peer_cut,
            half * (x + y),
        )
        own_sent[k], peer[k] = (x if own_sends else x_sent), (mean if own_sends else y)
        peer_sent[k], own[k] = (y if peer_sends else y_sent), (mean if peer_sends else x)


@kernel
def close_rounded_gap(
    own: Floats, own_grid: Floats, peer: Floats, peer_grid: Floats, edges: Integers
) -> None:
    one, half = own.dtype.type(1), own.dtype.type(0.5)
    for tensor in range(len(edges) - 1):
        x, y = own[edges[tensor] : edges[tensor + 1]], peer[edges[tensor] : edges[tensor + 1]]
        (x_low, x_step), (y_low, y_step) = own_grid[tensor], peer_grid[tensor]
        per_x, per_y = one / x_step, one / y_step
        for k in range(len(x)):
            x_rounded = x_low + x_step * np.rint((x[k] - x_low) * per_x)
            y_rounded = y_low + y_step * np.rint((y[k] - y_low) * per_y)
            move = half * (y_rounded - x_rounded)
            x[k] += move
            y[k] -= move


@kernel
def average_spans(rows: Floats, first: Indices, second: Indices, spans: Integers) -> None:
    half = rows.dtype.type(0.5)
    for k in range(len(first)):
        for start, stop in spans:
            own, peer = rows[first[k], start:stop], rows[second[k], start:stop]
            for column in range(len(own)):
                own[column] = peer[column] = half * own[column] + half * peer[column]
