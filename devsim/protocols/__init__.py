"""What a device does: hooks, its view of itself, and a file for each built-in rule."""

from devsim.protocols import (  # noqa: F401
    age_weighted,
    average,
    cached,
    central,
    decdiff,
    fedavg,
    group,
    isolated,
    partitioned,
    push,
    quantised,
    size_weighted,
    top_k,
)
