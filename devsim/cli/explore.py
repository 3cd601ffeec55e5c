"""`devsim explore`."""

import contextlib
import webbrowser
from typing import Annotated

import typer

from devsim.cli import console
from devsim.cli.console import Assignments, Plugins, Quick, ScenarioName


def explore(
    scenario: ScenarioName = "quickstart",
    assignments: Assignments = None,
    quick: Quick = False,
    plugin: Plugins = None,
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes any free port.")] = 5006,
    host: Annotated[
        str, typer.Option(help="The address to listen on. The page has no login.")
    ] = "127.0.0.1",
    origin: Annotated[
        list[str] | None,
        typer.Option(metavar="HOST:PORT", help="Another name by which browsers reach the page."),
    ] = None,
    browser: Annotated[bool, typer.Option(help="Open the page in a browser.")] = True,
) -> None:
    """Watch a run in a browser, fork it, change something and compare."""
    from devsim.explore import serve
    from devsim.study.api import load

    console.load_plugins(plugin)
    loaded = load(scenario, console.overrides(assignments), quick=quick)
    with (
        serve(loaded, port=port, host=host, origins=origin or ()) as explorer,
        contextlib.suppress(KeyboardInterrupt),
    ):
        print(f"Exploring at {explorer.url} (Ctrl-C stops)", flush=True)
        if browser:
            webbrowser.open(explorer.url)
        explorer.wait()
