"""Simulate decentralised federated learning on real contact networks.

Names are imported on first use, so that the command line starts at once.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from devsim.adversaries.aggregators import Aggregator
    from devsim.adversaries.attack import Attack
    from devsim.adversaries.defence import Defence
    from devsim.contacts.network import Source
    from devsim.contacts.recorded import contact_source
    from devsim.core.errors import DevsimError, DivergedError, InputError
    from devsim.engine.device import Device
    from devsim.engine.probe import Probe, Reading
    from devsim.learning.datasets import Dataset
    from devsim.learning.losses import Loss
    from devsim.learning.models import Model
    from devsim.learning.optimizers import Optimizer
    from devsim.learning.partitions import Partition
    from devsim.learning.schedules import Schedule
    from devsim.protocols.channels import Channel
    from devsim.protocols.partial import Partial
    from devsim.protocols.protocol import Message, Protocol
    from devsim.protocols.view import Attacker, Me, Peer
    from devsim.reports.results import Results
    from devsim.scenario.report import Drawing, Plot
    from devsim.scenario.schema import Scenario
    from devsim.simulation import Simulation
    from devsim.simulation.decorators import (
        attack,
        dataset,
        defence,
        loss,
        metric,
        model,
        optimizer,
        partition,
        probe,
        protocol,
        schedule,
    )
    from devsim.study.api import finished, load, read, report, run, score
    from devsim.study.plugins import load_plugin

    __version__: str

_MODULES = {
    "adversaries.aggregators": "Aggregator",
    "adversaries.attack": "Attack",
    "adversaries.defence": "Defence",
    "contacts.network": "Source",
    "contacts.recorded": "contact_source",
    "core.errors": "DevsimError DivergedError InputError",
    "engine.device": "Device",
    "engine.probe": "Probe Reading",
    "learning.datasets": "Dataset",
    "learning.losses": "Loss",
    "learning.models": "Model",
    "learning.optimizers": "Optimizer",
    "learning.partitions": "Partition",
    "learning.schedules": "Schedule",
    "protocols.channels": "Channel",
    "protocols.partial": "Partial",
    "protocols.protocol": "Message Protocol",
    "protocols.view": "Attacker Me Peer",
    "reports.results": "Results",
    "scenario.report": "Drawing Plot",
    "scenario.schema": "Scenario",
    "simulation": "Simulation",
    "simulation.decorators": (
        "attack dataset defence loss metric model optimizer partition probe protocol schedule"
    ),
    "study.api": "finished load read report run score",
    "study.plugins": "load_plugin",
}

__all__ = [
    "Aggregator", "Attack", "Attacker", "Channel", "Dataset", "Defence", "Device", "DevsimError",
    "DivergedError", "Drawing", "InputError", "Loss", "Me", "Message", "Model", "Optimizer",
    "Partial", "Partition", "Peer", "Plot", "Probe", "Protocol", "Reading", "Results", "Scenario",
    "Schedule", "Simulation", "Source", "attack", "contact_source", "dataset", "defence",
    "finished", "load", "load_plugin", "loss", "metric", "model", "optimizer", "partition", "probe",
    "protocol", "read", "report", "run", "schedule", "score",
]  # fmt: skip

if not TYPE_CHECKING:  # Or else a type checker would accept any name.

    def __getattr__(name: str) -> object:
        if name == "__version__":
            return import_module("importlib.metadata").version("devsim-dfl")
        for module, names in _MODULES.items():
            if name in names.split():
                return getattr(import_module(f"devsim.{module}"), name)
        raise AttributeError(f"module 'devsim' has no attribute '{name}'")


def __dir__() -> list[str]:
    return __all__
