"""The upper baseline: all the data in one place."""

from typing import Literal

from devsim.protocols.protocol import Protocol


class Central(Protocol):
    """One model takes a step on the pooled data whenever any device would. All devices show it."""

    kind: Literal["central"] = "central"
    needs_models = True
    uses_contacts = False
    acts_on_many = True
    starts_from_one_model = True

    @property
    def has_mixing_weights(self) -> bool:
        return False
