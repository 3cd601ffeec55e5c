"""Group events (Eq. 6): devices that an instant's contacts connect all take their mean."""

import numpy as np

from devsim.contacts.network import Block
from devsim.core.arrays import Array, Floats, Indices, Integers, kernel


def as_exchanges(contacts: Block, devices: int) -> tuple[Block, Floats, Floats]:
    """Return the contacts and weights with which `mix` gives every group its mean.

    The instants take effect in the order in which they come. The times returned mean nothing.
    """
    # A node is a device at an instant, so one search finds the groups of all instants.
    instant = np.cumsum(np.diff(contacts.time, prepend=0) != 0) * devices
    ends = np.stack([instant + contacts.first, instant + contacts.second])
    nodes, ends = np.unique(ends, return_inverse=True)
    hubs = np.empty(len(nodes), np.int64)
    hubs[ends] = group_roots(ends[0], ends[1], np.arange(len(nodes)))
    members = np.flatnonzero(hubs != np.arange(len(nodes)))
    members = members[np.argsort(hubs[members], kind="stable")]
    hubs = hubs[members]
    # The hub gathers a running mean, which its last member shares; the others then copy it.
    gathered = np.arange(len(hubs)) - hubs.searchsorted(hubs) + 2
    last = np.diff(hubs, append=-1) != 0
    hubs, members = np.append(hubs, hubs[~last]), np.append(members, members[~last])
    copies = len(hubs) - len(last)
    hub_weight = np.append(1 / gathered, np.zeros(copies))
    member_weight = np.append(last * (1 - 1 / gathered), np.ones(copies))
    order = np.argsort(hubs, kind="stable")
    first, second = ((nodes[end[order]] % devices).astype(np.int32) for end in (hubs, members))
    return Block(hubs[order], first, second), hub_weight[order], member_weight[order]


def pool(rows: Floats, devices: Array, shares: Floats) -> None:
    """Give `devices` their weighted mean. `shares` has a share for each, and sums to 1."""
    everyone = np.zeros(len(rows), rows.dtype)
    everyone[devices] = shares
    rows[devices] = np.einsum("d,dp->p", everyone, rows)


@kernel
def _root(parent: Integers, device: int) -> int:
    while parent[device] != device:
        parent[device] = parent[parent[device]]
        device = parent[device]
    return device


@kernel
def group_roots(first: Indices, second: Indices, parent: Integers) -> Integers:
    """Return the lowest device of each contact's connected group. `parent` starts as arange."""
    for k in range(len(first)):
        one, other = _root(parent, int(first[k])), _root(parent, int(second[k]))
        parent[max(one, other)] = min(one, other)
    roots = np.empty(len(first), np.int64)
    for k in range(len(first)):
        roots[k] = _root(parent, int(first[k]))
    return roots
