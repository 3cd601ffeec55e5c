"""What surrounds the simulation: probes and checkpoints on 1,000 devices, and 100 variants."""

import tempfile
from pathlib import Path

import devsim
from benchmarks.learning import scenario_of
from benchmarks.measure import seconds, table
from devsim.results.folder import Folder


def many_devices(folder):
    keys = scenario_of({}, folder) | {"duration": "4h"}
    graph = {"kind": "random_regular", "nodes": 1000, "degree": 10}
    timing = {"kind": "poisson", "mean_interval": "150min"}
    keys["contacts"] = {"kind": "synthetic", "graph": graph, "timing": timing}
    keys["probes"] = {kind: {"points": 1} for kind in ("ipr", "variance", "accuracy")}
    keys["probes"]["accuracy"]["test_samples"] = 1000
    devsim.Simulation(devsim.load(keys, {"contacts.graph.nodes": 20})).run()
    bare, built = devsim.load(keys | {"probes": {}}), []
    yield "build", seconds(lambda: built.append(devsim.Simulation(bare)))
    yield "four simulated hours, without probes", seconds(built.pop().run)
    simulation = devsim.Simulation(devsim.load(keys)).run(0)
    population = simulation.devices[0].population
    for name, probe in simulation.settings.probes.items():
        yield f"one reading of {name}", seconds(lambda p=probe: list(p.read(population)))
    yield "fork", seconds(simulation.fork)
    yield "save a checkpoint", seconds(lambda: simulation.save(folder / "saved"))
    yield "load it", seconds(lambda: devsim.Simulation.load(folder / "saved"))


def many_variants(folder):
    rates = [round(0.002 * k, 3) for k in range(1, 101)]
    changes = {"compare": {"learning.optimizer.lr": rates}, "replicates": 1, "duration": "6h"}
    scenario, out = devsim.load("quickstart", changes), folder / "study"
    devsim.Simulation(scenario).run()
    yield (
        "100 variants of 6 quickstart hours: all of `run`",
        seconds(lambda: devsim.run(scenario, out, jobs=1, progress=False)),
    )
    yield "of that, the runs", sum(run.outcome.seconds for run in Folder(out).manifest().runs)
    yield "gathering the tables", seconds(lambda: Folder(out).gather(Folder(out).manifest()))
    yield "the figures and report", seconds(lambda: devsim.report(out))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        for title, job in (("1,000 MLPs", many_devices), ("100 variants", many_variants)):
            table((title, "time"), ((what, f"{time:.2f} s") for what, time in job(Path(scratch))))
            print()
