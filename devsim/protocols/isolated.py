"""The lower baseline: no communication."""

from typing import Literal

from devsim.protocols.protocol import Protocol


class Isolated(Protocol):
    """Each device learns from its own data alone."""

    kind: Literal["isolated"] = "isolated"
    uses_contacts = False
