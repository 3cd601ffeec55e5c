"""What is measured. Importing a file registers its kinds."""

from devsim.probes import (  # noqa: F401
    attack,
    epsilon,
    evaluation,
    influence,
    ipr,
    membership,
    residual,
    variance,
)
