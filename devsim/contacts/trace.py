"""A network whose contacts are all held in arrays: a recording, or a null model of one."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from devsim.contacts.network import Block, Links, Network
from devsim.contacts.sorting import sorted_with_order
from devsim.core.arrays import Array, Indices, Times, kernel
from devsim.core.errors import InputError
from devsim.core.streams import Streams
from devsim.core.time import SECOND

MOST_EVENTS = 200_000_000
"""The most contacts that a trace may hold. They take 16 bytes each, or 24 with durations."""

BLOCK_SIZE = 1 << 20

_INTEGER = re.compile(r"[+-]?[0-9]{1,100}")


@dataclass(frozen=True, eq=False)
class Trace(Network):
    """Contacts sorted by time, all within `[0, end]`. Change one with `dataclasses.replace`."""

    ids: Sequence[str]
    contacts: Block
    end: int
    attributes: Mapping[str, Sequence[str]] = field(default_factory=dict)
    resolution: int | None = None
    notes: Sequence[str] = ()
    ties: Streams | None = None
    """Whose order `blocks` gives to simultaneous contacts. Without it they come as stored."""

    @staticmethod
    def of(network: Network) -> "Trace":
        """Collect all the contacts of a network, in the order in which it gives them."""
        if isinstance(network, Trace):
            return network
        remedy = "Use a shorter duration or fewer devices."
        refuse_too_many(network.expected_contacts(), remedy)
        blocks, count = [], 0
        for block in network.blocks():
            blocks.append(block)
            refuse_too_many(count := count + len(block), remedy)
        return Trace(
            network.ids,
            Block.join(blocks),
            network.end,
            network.attributes,
            network.resolution,
            network.notes,
        )

    def with_ties(self, streams: Streams) -> "Trace":
        """Return this trace as one replicate replays it."""
        return replace(self, ties=streams)

    def ending_at(self, end: int) -> "Trace":
        """Return this trace cut short, or followed by silence."""
        return replace(self, contacts=self.contacts.split(end)[0], end=end)

    def noting(self, *notes: str) -> "Trace":
        return replace(self, notes=(*self.notes, *notes))

    def among(self, kept: Array) -> "Trace":
        """Return the devices that the mask `kept` marks, and their contacts with each other."""
        contacts = self.contacts[kept[self.contacts.first] & kept[self.contacts.second]]
        index = (np.cumsum(kept) - 1).astype(np.int32)
        chosen = np.flatnonzero(kept).tolist()
        return replace(
            self,
            ids=[self.ids[k] for k in chosen],
            contacts=replace(contacts, first=index[contacts.first], second=index[contacts.second]),
            attributes={name: [of[k] for k in chosen] for name, of in self.attributes.items()},
        )

    def blocks(self, start: int = 0) -> Iterator[Block]:
        rest = self.contacts.split(start - 1)[1]
        while len(rest):
            block, rest = rest.split(rest.time[min(BLOCK_SIZE, len(rest)) - 1])
            yield block if self.ties is None else block.with_ties_shuffled(self.ties)

    def links(self) -> Links:
        pairs, counts = np.unique(self.pairs(), return_counts=True)
        first, second = (side.astype(np.int32) for side in np.divmod(pairs, self.size))
        return Links(first, second, counts * (SECOND / (self.end or SECOND)))

    def pairs(self) -> Times:
        """Return a number for each contact that identifies its link, and sorts as the pair does."""
        return self.contacts.first.astype(np.int64) * self.size + self.contacts.second

    def expected_contacts(self) -> float:
        return len(self.contacts)


def refuse_too_many(events: float, remedy: str) -> None:
    """Raise if a trace of about this many contacts may not be held."""
    if events > MOST_EVENTS:
        raise InputError(
            f"This would give about {events:,.0f} contacts, and a trace holds at most "
            f"{MOST_EVENTS:,}. {remedy}"
        )


def id_order(ids: Sequence[str]) -> list[int]:
    """Return the positions that sort ids: as numbers if all are integers, and else as text."""
    if all(_INTEGER.fullmatch(name) for name in ids):
        return sorted(range(len(ids)), key=lambda k: (int(ids[k]), ids[k]))
    return sorted(range(len(ids)), key=ids.__getitem__)


def in_order(contacts: Block) -> Block:
    """Return contacts sorted by time and then by pair, so that their first order leaves no mark."""
    if (contacts.time[1:] < contacts.time[:-1]).any():
        contacts = contacts[sorted_with_order(contacts.time - contacts.time.min())[1]]
    return contacts[_pair_order(contacts.time, contacts.first, contacts.second)]


@kernel
def _pair_order(time: Times, first: Indices, second: Indices) -> Times:
    order = np.arange(len(time))
    pairs = (first.astype(np.int64) << 32) | second
    start = 0
    for stop in range(1, len(time) + 1):
        if stop < len(time) and time[stop] == time[start]:
            continue
        if stop - start > 48:
            order[start:stop] = start + np.argsort(pairs[start:stop], kind="mergesort")
        else:  # Most instants are small, and an insertion sort allocates nothing.
            for k in range(start + 1, stop):
                slot = k
                while slot > start and pairs[order[slot - 1]] > pairs[k]:
                    order[slot] = order[slot - 1]
                    slot -= 1
                order[slot] = k
        start = stop
    return order
