"""The null models of the paper's Appendix B. Each conserves the devices, window and event count."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated

import numpy as np
from pydantic import BeforeValidator, Field

from devsim.contacts.network import Block
from devsim.contacts.shuffles.links import LINK_SHUFFLES
from devsim.contacts.shuffles.timelines import TIMELINE_SHUFFLES
from devsim.contacts.sorting import sorted_with_order
from devsim.contacts.timings.timing import Firings
from devsim.contacts.trace import Trace
from devsim.core.arrays import Array, Indices, Integers, Times, kernel
from devsim.core.errors import InputError, suggest
from devsim.core.streams import Streams

__all__ = ["LINK_SHUFFLES", "NULL_MODELS", "TIMELINE_SHUFFLES", "Shuffle", "shuffled"]

NULL_MODELS = (*LINK_SHUFFLES, *TIMELINE_SHUFFLES)


def _names(given: object) -> tuple[str, ...]:
    listed = given if isinstance(given, list | tuple) else str(given).split(",")
    spelt = (str(name).strip().lower().replace("-", "_") for name in listed)
    names = tuple(name for name in spelt if name not in ("none", "false", ""))
    for name in names:
        if name not in NULL_MODELS:
            raise InputError(f"'{name}' is not a null model. {suggest(name, NULL_MODELS)}")
    return names


Shuffle = Annotated[
    tuple[str, ...],
    BeforeValidator(_names, json_schema_input_type=list[str] | str | None),
    Field(description=f"Null models to apply in turn, from: {', '.join(NULL_MODELS)}."),
]
"""The type of a `shuffle` key: a list of names, one name, or none."""


def shuffled(trace: Trace, shuffle: Sequence[str] | str, streams: Streams) -> Trace:
    """Return one draw from the null models named in `shuffle`, applied in turn.

    Contacts keep their durations as long as their timelines stay whole.
    """
    if not (names := _names(shuffle)) or not len(trace.contacts):
        return trace
    pairs, labels = _numbered(*sorted_with_order(trace.pairs()))
    first, second = (side.astype(np.int32) for side in np.divmod(pairs, trace.size))
    events, until = Firings(trace.contacts.time, labels), trace.contacts.until
    for step, name in enumerate(names):
        random = streams.generator(f"shuffle/{name}", step)
        if name in LINK_SHUFFLES:
            first, second = LINK_SHUFFLES[name](trace.size, first, second, random)
        else:
            events, until = TIMELINE_SHUFFLES[name](events, trace.end, random), None
    contacts = Block(events.time, first.take(events.link), second.take(events.link), until)
    return replace(trace, contacts=contacts).with_ties(streams)


@kernel
def _numbered(pairs: Integers, events: Array) -> tuple[Times, Indices]:
    """Return the distinct values of sorted `pairs`, and which of them each of `events` has."""
    labels, link = np.empty(len(pairs), np.int32), 0
    for k in range(len(pairs)):
        link += pairs[k] != pairs[link]
        pairs[link], labels[events[k]] = pairs[k], link
    return pairs[: link + 1], labels
