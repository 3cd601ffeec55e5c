"""`devsim examples`."""

from pathlib import Path
from typing import Annotated

import typer

from devsim.cli import console
from devsim.core.errors import InputError, suggest


def examples(
    name: Annotated[
        str | None, typer.Argument(metavar="NAME", help="Copy this one to the working directory.")
    ] = None,
) -> None:
    """List the bundled scenarios, or copy one out to edit."""
    from devsim.scenario import document
    from devsim.scenario.examples import examples as bundled

    known = bundled()
    if name is None:
        rows = [[n, document.read(file).data.get("description", "")] for n, file in known.items()]
        console.print_table(["name", "what it shows"], [[n, text.strip()] for n, text in rows])
        return
    source = known.get(name.removesuffix(".yaml"))
    if source is None:
        raise InputError(f"No bundled scenario is named '{name}'. {suggest(name, known)}")
    try:
        with Path(source.name).open("xb") as copy:
            copy.write(source.read_bytes())
    except OSError as error:
        raise InputError(
            f"{source.name} cannot be written: {error.strerror}. "
            "Move what is in the way, or work in another folder."
        ) from None
    print(f"Wrote {source.name}. Edit it, then: devsim run {source.name}")
