"""What is measured. Importing a file registers its kinds."""

from devsim.probes import accuracy, influence, ipr, residual, variance  # noqa: F401
