"""One run, assembled from a Scenario: run it, fork it, save it."""

from devsim.simulation.estimates import Estimate, estimate
from devsim.simulation.simulation import Simulation

__all__ = ["Estimate", "Simulation", "estimate"]
