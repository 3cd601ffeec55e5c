"""What two devices do when they meet. Importing a file registers its kinds."""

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
