"""Attacks and defences, which combine with any protocol. Importing a file registers its kinds."""

from devsim.adversaries import (  # noqa: F401
    aggregators,
    balance,
    clipping,
    data_poisoning,
    model_poisoning,
    screen,
    screen_aware,
)
