"""`python -m devsim` is the `devsim` command."""

from devsim.cli import main

main()
