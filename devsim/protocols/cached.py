"""The caches of Cached-DFL: Wang, Xiong, Cao, Li and Liu, arXiv 2408.14001."""

from functools import cache
from itertools import chain
from typing import Any, Literal

from pydantic import Field

from devsim.core.time import HOUR, SECOND, Duration, Interval
from devsim.protocols.protocol import Message, Protocol
from devsim.protocols.view import Me, Peer

FIELDS = ("time", "origin", "samples", "weights")


class Cached(Protocol):
    """Devices carry the freshest models of others, first- or second-hand, and pass them on.

    A contact only updates the caches. After the `learning.clock.steps` local steps of a tick, a
    device takes the mean of its model and its cache, weighted by numbers of samples. A device with
    no data never changes.
    """

    kind: Literal["cached"] = "cached"
    capacity: int = Field(3, ge=1, le=1000)
    """The models in a cache."""
    max_age: Interval = Duration(2 * HOUR)
    """A model that left its own device longer ago than this is no longer used."""

    needs_models = reads_counts = True
    fixed_size = False

    def setup(self, me: Me) -> None:
        me.state["cache"] = []  # Entries, the freshest first, each a list of FIELDS.

    def own_entry(self, me: Me) -> list[Any]:
        return [me.now, me.index, me.sample_count, me.snapshot()]

    def send(self, me: Me, peer: Peer) -> Message | None:
        entries = [self.own_entry(me), *me.state["cache"]]
        return dict(zip(_names(len(entries)), chain.from_iterable(entries), strict=True))

    def receive(self, me: Me, peer: Peer, message: Message) -> None:
        values = list(message.values())
        offered = [values[k : k + len(FIELDS)] for k in range(0, len(values), len(FIELDS))]
        freshest: dict[int, list[Any]] = {}
        for entry in sorted(me.state["cache"] + offered, key=lambda entry: (-entry[0], entry[1])):
            if entry[1] != me.index:
                freshest.setdefault(entry[1], entry)
        me.state["cache"] = list(freshest.values())[: self.capacity]

    def after_tick(self, me: Me) -> None:
        total = me.sample_count
        for time, _, samples, weights in me.state["cache"]:
            if me.now - time <= self.max_age / SECOND:
                total += samples
                me.weights.lerp_(weights, samples / total)

    @property
    def extra_rows(self) -> int:
        return self.capacity + 1


@cache
def _names(entries: int) -> list[str]:
    return [f"{field} {k}" for k in range(entries) for field in FIELDS]
