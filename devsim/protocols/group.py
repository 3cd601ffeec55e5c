"""Group averaging: Eq. 6 of Badie-Modiri et al., arXiv 2607.03171."""

from typing import Literal

from devsim.protocols.protocol import Protocol


class Group(Protocol):
    """Devices that an instant's contacts connect, directly or not, all take their mean."""

    kind: Literal["group"] = "group"
    acts_on_many = True
