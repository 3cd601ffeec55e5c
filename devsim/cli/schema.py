"""`devsim schema`."""

import json

from devsim.cli import console
from devsim.cli.console import Plugins


def schema(plugin: Plugins = None) -> None:
    """Print the JSON Schema of a scenario, with which an editor checks and completes YAML."""
    import devsim.reports.paper  # noqa: F401  Registers the built-in kinds of figure.
    from devsim.scenario.json_schema import json_schema
    from devsim.study.plugins import load_installed

    load_installed()
    console.load_plugins(plugin)
    print(json.dumps(json_schema(), indent=1))
