"""The contacts that are still to come."""

from devsim.contacts.network import NO_CONTACTS, Block, Network


class ContactFeed:
    """It outlives an engine, since a generator would have to draw its whole past again."""

    def __init__(self, network: Network, start: int) -> None:
        self.network = network
        self._blocks = network.blocks(start)
        self._next: Block | None = NO_CONTACTS

    def until(self, time: int) -> list[Block]:
        """Return the contacts that have not been taken yet, up to and including `time`."""
        due = []
        while self._next is not None:
            past, self._next = self._next.split(time)
            due += [past] * bool(past)
            if self._next:
                break
            self._next = next(self._blocks, None)
        return due
