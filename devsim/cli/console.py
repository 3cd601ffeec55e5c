"""What commands print, and the options that they share."""

import logging
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Annotated, Any

import typer

from devsim.core.errors import InputError

ScenarioName = Annotated[
    str, typer.Argument(metavar="SCENARIO", help="A YAML file, or a name from `devsim examples`.")
]
Assignments = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Change a dotted key. May be repeated."),
]
Plugins = Annotated[
    list[Path] | None,
    typer.Option("--plugin", metavar="FILE", help="Load your own kinds. May be repeated."),
]
Quick = Annotated[bool, typer.Option("--quick", help="Use the scenario's smaller size.")]
Jobs = Annotated[int | None, typer.Option(metavar="N", help="Use N cores. By default, all.")]


def overrides(assignments: Iterable[str] | None) -> dict[str, Any]:
    """Return the values of `--set`, each read as YAML."""
    from devsim.scenario.document import parse

    values = {}
    for assignment in assignments or ():
        key, equals, text = assignment.partition("=")
        if not equals or not text.strip():
            raise InputError(
                f"--set {assignment}: Write KEY=VALUE with no spaces around the =, such as "
                "--set protocol.kind=decdiff. The value null clears a key."
            )
        values[key.strip()] = parse(text, f"--set {key}").data
    return values


def load_plugins(files: Iterable[Path] | None) -> None:
    from devsim.study.plugins import load_plugin

    for file in files or ():
        load_plugin(file)


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Table

    table = Table(
        box=box.SIMPLE_HEAD,
        show_edge=False,
        pad_edge=False,
        collapse_padding=True,
        show_header=any(header),
    )
    for name in header:
        table.add_column(name, overflow="fold")
    for row in rows:
        table.add_row(*row)
    width = None if sys.stdout.isatty() else 200
    Console(markup=False, emoji=False, highlight=False, width=width).print(table)


class Notes(logging.Handler):
    """Prints each note once, however many runs make it."""

    def __init__(self) -> None:
        super().__init__()
        self._seen: set[str] = set()

    def emit(self, record: logging.LogRecord) -> None:
        if (note := record.getMessage()) not in self._seen:
            self._seen.add(note)
            print(note, file=sys.stderr)  # Looked up each time, since a progress bar replaces it.
