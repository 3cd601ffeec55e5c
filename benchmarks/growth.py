"""How time and memory grow with devices and duration, and how well `devsim check` predicts them.

Devices train the MLP on MNIST every 30 minutes, and have about as many contacts as steps.
"""

import json
import sys
import tempfile
from pathlib import Path

from benchmarks.learning import scenario_of
from benchmarks.measure import process, seconds, table

SIZES = [(100, 20), (100, 200), (1000, 8), (10_000, 2)]
"""Devices, and hours."""


def simulate(keys):
    import devsim
    from devsim.simulation import estimate

    scenario = devsim.load(json.loads(keys))
    expected = estimate(scenario)
    small = {"contacts.graph.nodes": 20, "duration": "1h"}
    devsim.Simulation(devsim.load(json.loads(keys), small)).run()
    built = []
    building = seconds(lambda: built.append(devsim.Simulation(scenario, threads=1)))
    running = seconds(built[0].run)
    counts = built[0].results.metrics.groupby("metric").value.last()
    models = expected.devices * expected.parameters * 4
    events = counts["contacts"] + counts["train_steps"]
    print(building, running, events, models, expected.seconds, expected.memory)


def row(devices, hours, folder):
    keys = scenario_of({}, folder) | {"duration": f"{hours}h"}
    graph = {"kind": "random_regular", "nodes": devices, "degree": 10}
    timing = {"kind": "poisson", "mean_interval": "150min"}
    keys["contacts"] = {"kind": "synthetic", "graph": graph, "timing": timing}
    keys["learning"]["partition"] = {"kind": "shared"}  # Full minibatches at every size.
    run = process("-m", "benchmarks.growth", json.dumps(keys))
    building, running, events, models, time, memory = map(float, run.output.split())
    return (
        f"{devices:,}",
        f"{hours} h",
        f"{running / events * 1e6:.0f} us",
        f"{models / 1e6:,.0f} MB",
        f"{run.peak_megabytes:,.0f} MB ({memory / 1e6:,.0f})",
        f"{building + running:.1f} s ({time:.1f})",
    )


def main():
    header = ("devices", "duration", "an event", "models", "peak (estimate)", "time (estimate)")
    with tempfile.TemporaryDirectory() as folder:
        table(header, (row(*size, Path(folder)) for size in SIZES))


if __name__ == "__main__":
    simulate(sys.argv[1]) if sys.argv[1:] else main()
