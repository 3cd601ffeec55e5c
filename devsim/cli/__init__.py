"""The `devsim` command. Modules here import the simulator inside commands, to start at once."""

import logging
import sys

import typer

from devsim.core.errors import DevsimError, InputError

app = typer.Typer(
    help="Simulate decentralised federated learning on real contact networks.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)


def main() -> None:
    """Run a command. A user's mistake exits 2 and another known failure 1, with no traceback."""
    notes = logging.getLogger("devsim")
    notes.addHandler(logging.StreamHandler())
    notes.setLevel(logging.INFO)
    try:
        app()
    except DevsimError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)
