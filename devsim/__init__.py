"""Simulate decentralised federated learning on real contact networks.

Names are imported on first use, so that the command line starts at once.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from devsim.contacts.network import Source
    from devsim.contacts.recorded import contact_source
    from devsim.core.errors import DevsimError, DivergedError, InputError
    from devsim.engine.probe import Probe, Reading
    from devsim.learning.datasets import Dataset
    from devsim.learning.models import Model
    from devsim.protocols.protocol import LinearProtocol, PairProtocol, Protocol
    from devsim.protocols.tensor import TensorProtocol
    from devsim.results.results import Results
    from devsim.scenario.report import Drawing, Plot
    from devsim.scenario.schema import Scenario
    from devsim.simulation import Simulation
    from devsim.simulation.decorators import dataset, model, probe, protocol
    from devsim.study.api import load, read, report, run
    from devsim.study.plugins import load_plugin

_MODULES = {
    "contacts.network": "Source",
    "contacts.recorded": "contact_source",
    "core.errors": "DevsimError DivergedError InputError",
    "engine.probe": "Probe Reading",
    "learning.datasets": "Dataset",
    "learning.models": "Model",
    "protocols.protocol": "LinearProtocol PairProtocol Protocol",
    "protocols.tensor": "TensorProtocol",
    "results.results": "Results",
    "scenario.report": "Drawing Plot",
    "scenario.schema": "Scenario",
    "simulation": "Simulation",
    "simulation.decorators": "dataset model probe protocol",
    "study.api": "load read report run",
    "study.plugins": "load_plugin",
}

__all__ = [
    "Dataset", "DevsimError", "DivergedError", "Drawing", "InputError", "LinearProtocol", "Model",
    "PairProtocol", "Plot", "Probe", "Protocol", "Reading", "Results", "Scenario", "Simulation",
    "Source", "TensorProtocol", "contact_source", "dataset", "load", "load_plugin", "model",
    "probe", "protocol", "read", "report", "run",
]  # fmt: skip


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module("importlib.metadata").version("devsim-dfl")
    for module, names in _MODULES.items():
        if name in names.split():
            return getattr(import_module(f"devsim.{module}"), name)
    raise AttributeError(f"module 'devsim' has no attribute '{name}'")


def __dir__() -> list[str]:
    return __all__
