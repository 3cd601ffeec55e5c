"""Contacts that are given rather than drawn by devsim: `kind: trace`, and users' own functions."""

from abc import abstractmethod
from pathlib import Path
from typing import Any

import numpy as np

from devsim.contacts.imports import imported
from devsim.contacts.network import Source
from devsim.contacts.readers.options import Recording
from devsim.contacts.shuffles import Shuffle, shuffled
from devsim.contacts.trace import Trace
from devsim.core.plugins import registrar
from devsim.core.seeding import seeded_without_torch
from devsim.core.streams import Streams
from devsim.core.time import readable


class Recorded(Source, Recording):
    """Contacts from a table of contacts or intervals, from positions, or from a Wi-Fi log."""

    kind: str = "trace"

    shuffle: Shuffle = ()

    def read(self) -> Trace:
        """Return the trace as it was recorded, before any null model."""
        return imported(self).trace

    def build(self, streams: Streams, duration: int | None) -> Trace:
        return _replay(self.read(), self.shuffle, streams, duration)


class TableSource(Source):
    """Contacts that a function returns as a table, anew for each replicate."""

    shuffle: Shuffle = ()

    @abstractmethod
    def table(self, random: np.random.Generator) -> Any:
        """Return a DataFrame, a dict of columns or arrays `(t, i, j)`, with t in seconds."""

    def build(self, streams: Streams, duration: int | None) -> Trace:
        from devsim.contacts.readers.frames import as_parquet
        from devsim.contacts.readers.importing import read

        with seeded_without_torch(streams.key("contacts")):
            data = as_parquet(self.table(streams.generator("contacts")))
        trace = read(Recording.model_construct(path=Path(self.kind)), data).trace
        return _replay(trace, self.shuffle, streams, duration)


contact_source = registrar(TableSource, "table")
"""Make a kind of `contacts` of a function that takes a NumPy generator and returns a table."""


def _replay(trace: Trace, shuffle: Shuffle, streams: Streams, duration: int | None) -> Trace:
    """Shuffle the whole window before cutting it, so that a longer run has the same prefix."""
    trace = shuffled(trace, shuffle, streams).with_ties(streams)
    if duration is None:
        return trace
    if duration > trace.end:
        trace = trace.noting(f"The trace ends at {readable(trace.end)}, before the run does.")
    return trace.ending_at(int(duration))
