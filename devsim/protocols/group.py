"""Group averaging: Eq. 6 of Badie-Modiri et al., arXiv 2607.03171."""

from typing import Literal

import numpy as np

from devsim.contacts.network import Block
from devsim.protocols.fleet import Fleet
from devsim.protocols.pairs import group_roots
from devsim.protocols.protocol import Protocol


class Group(Protocol):
    """Devices that an instant's contacts connect, directly or not, all take their mean."""

    kind: Literal["group"] = "group"
    needs_models = False
    takes_whole_instants = True

    @property
    def has_coefficients(self) -> bool:
        return True

    def merge(self, fleet: Fleet, contacts: Block) -> None:
        # A node is a device at an instant, so one search finds the groups of all instants.
        instant = np.unique(contacts.time, return_inverse=True)[1] * fleet.size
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
        hub_pull = np.append(1 / gathered, np.zeros(len(hubs) - len(last)))
        member_pull = np.append(last * (1 - 1 / gathered), np.ones(len(hubs) - len(last)))
        order = np.argsort(hubs, kind="stable")
        first, second = (
            (nodes[end[order]] % fleet.size).astype(np.int32) for end in (hubs, members)
        )
        fleet.mix(Block(hubs[order], first, second), hub_pull[order], member_pull[order])
