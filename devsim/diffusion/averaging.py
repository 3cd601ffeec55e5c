"""Averaging with no training, played over a network's contacts forward or in reverse."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from devsim.contacts.network import NO_CONTACTS, Block, Network
from devsim.core.arrays import Floats
from devsim.core.errors import InputError
from devsim.core.threads import Threads
from devsim.core.time import readable
from devsim.diffusion.groups import as_exchanges
from devsim.diffusion.merging import mix

_ONE_THREAD = Threads()


@dataclass(frozen=True)
class Averaging:
    """A symmetric linear rule. Times are nanoseconds, and arrays have a row for each device."""

    weight: float = 0.5
    """How far each end of a contact moves toward the other (Eq. 2)."""

    groups: bool = False
    """Devices joined by simultaneous contacts all take their mean at once (Eq. 6)."""

    def __post_init__(self) -> None:
        if not 0 < self.weight <= 1:
            raise InputError(f"The weight must be above 0 and at most 1, not {self.weight}.")
        if self.groups and self.weight != 0.5:
            raise InputError("A group takes its plain mean. Leave out either weight or groups.")

    def apply(self, rows: Floats, contacts: Block) -> None:
        if self.groups:
            mix(rows, *as_exchanges(contacts, len(rows)), _ONE_THREAD)
        else:
            mix(rows, contacts, self.weight, self.weight, _ONE_THREAD)

    def forward(
        self, rows: Floats, network: Network, times: Iterable[int], start: int = 0
    ) -> Iterator[int]:
        """Update `rows` in place over the contacts from `start` on, pausing at each of `times`.

        A pause follows the contacts of its instant, except that one at `start` precedes them.
        """
        for time, contacts in _up_to_each(network, times, start):
            if contacts is None:
                yield time
            else:
                self.apply(rows, contacts)

    def backward(self, rows: Floats, network: Network, time: int, start: int = 0) -> None:
        """Apply the transpose of what `forward` does up to `time`, holding those contacts."""
        blocks = [block for _, block in _up_to_each(network, [time], start) if block is not None]
        for block in reversed(blocks):
            self.apply(rows, block[np.arange(len(block))[::-1]])


def _up_to_each(
    network: Network, times: Iterable[int], start: int
) -> Iterator[tuple[int, Block | None]]:
    """Yield each time with the blocks that lead up to it, and then with None."""
    blocks = network.blocks(start)
    waiting: Block | None = NO_CONTACTS
    now = start
    for time in map(int, times):
        if not now <= time <= network.end:
            raise InputError(
                f"Times must rise from {readable(start)} to at most {readable(network.end)}, "
                f"where the contacts end, and {readable(time)} does not."
            )
        while waiting is not None and time > start:
            due, waiting = waiting.split(time)
            if len(due):
                yield time, due
            if len(waiting):
                break
            waiting = next(blocks, None)
        now = time
        yield time, None
