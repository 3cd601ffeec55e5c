"""Learning MNIST on the high-school trace: devsim against a plain PyTorch loop.

    DEVSIM_TEST_DATA=... python -m benchmarks.learning [JOB or GROUP]...

Each side runs in a process of its own. A ratio compares the simulation alone, warm, with the plain
loop on the better of one and two threads. Whole processes include imports, data and, for devsim,
tables, figures and the report.
"""

import json
import os
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np

from benchmarks import measure

HOUR = 3600
MLP = {"model": {"kind": "mlp", "hidden": [100]}, "optimizer": {"kind": "sgd", "lr": 0.05}}
PROTOCOLS = (
    "age_weighted size_weighted push push_sum partitioned top_k quantised cached group isolated "
    "fedavg central clipped"
)
GROUPS = {
    "headline": {"mlp": {}},
    "models": {
        "adam": {"hours": 48, "optimizer": {"kind": "adam", "lr": 0.001}},
        "decdiff": {"hours": 48, "protocol": "decdiff"},
        "two_layers": {"hours": 48, "model": {"kind": "mlp", "hidden": [100, 100]}},
        "linear": {"hours": 48, "model": {"kind": "linear"}},
        "cnn": {"hours": 6, "model": {"kind": "cnn"}},
        "batch_norm": {"hours": 24, "model": {"kind": "batch_norm_mlp"}},
    },
    "protocols": {kind: {"hours": 12, "protocol": kind} for kind in PROTOCOLS.split()},
}
JOBS = {name: job for group in GROUPS.values() for name, job in group.items()}
PLUGINS = Path(__file__).with_name("plugins.py")


def scenario_of(job, folder):
    data = Path(os.environ["DEVSIM_TEST_DATA"])
    if not (folder / "MNIST").exists():  # torchvision unpacks beside the archives.
        (folder / "MNIST/raw").mkdir(parents=True)
        for archive in (data / "MNIST/raw").glob("*.gz"):
            shutil.copyfile(archive, folder / "MNIST/raw" / archive.name)
    trace = data / "sociopatterns/highschool_2012.csv.gz"
    return {
        "duration": job["hours"] * HOUR if "hours" in job else None,
        "contacts": {"kind": "trace", "path": str(trace), "core": True},
        "learning": {
            "dataset": {"kind": "mnist", "root": str(folder)},
            "partition": {"kind": "dirichlet", "alpha": 0.5},
            **{key: job.get(key, default) for key, default in MLP.items()},
            "clock": {"kind": "poisson", "mean_interval": "30min"},
        },
        "protocol": job.get("protocol", "average"),
        "probes": {},
    }


def simulate(path, arrays):
    """Print the warm time of a scenario, and save its contacts, data and split for the baseline."""
    import benchmarks.plugins  # noqa: F401
    import devsim

    devsim.Simulation(devsim.load(path, {"duration": "20min"})).run()
    simulation = devsim.Simulation(devsim.load(path))
    print(measure.seconds(simulation.run), simulation.end / 1e9)
    task, block = simulation.devices[0].fleet.bank.task, simulation.network.contacts
    np.savez(
        arrays,
        contacts=np.stack([block.time / 1e9, block.first, block.second], 1),
        pool=task.holdings.pool,
        sizes=task.holdings.size,
        **{f"x_{part}": getattr(task.data, part).raw for part in ("train", "test")},
        **{f"y_{part}": getattr(task.data, part).labels for part in ("train", "test")},
    )


def plain(scenario, arrays, end, readings=()):
    """Run the baseline on the number of threads that was faster in a short trial."""
    job = {"learning": scenario["learning"], "protocol": scenario["protocol"], "interval": 1800}

    def run(end, threads):
        described = job | {"end": end, "readings": [time for time in readings if time <= end]}
        return measure.process(
            "-m", "benchmarks.plain_loop", json.dumps(described), arrays, threads
        )

    trial = min(end / 3, 8 * HOUR)
    return run(end, min((1, 2), key=lambda threads: float(run(trial, threads).output)))


def row(name, folder):
    scenario, path, arrays = (
        scenario_of(JOBS[name], folder),
        folder / "job.yaml",
        folder / "job.npz",
    )
    path.write_text(json.dumps(scenario))
    warm, end = map(
        float, measure.process("-m", __spec__.name, "--simulate", path, arrays).output.split()
    )
    whole = measure.process(
        "-m", "devsim", "run", path, "--out", folder / name, "--plugin", PLUGINS
    )
    baseline = plain(scenario, arrays, end)
    loop = float(baseline.output)
    return (
        f"{name}, {end / HOUR:.0f} h",
        f"{loop:.2f} s",
        f"{warm:.2f} s",
        f"{loop / warm:.1f}x",
        f"{baseline.seconds:.1f} s, {whole.seconds:.1f} s ({baseline.seconds / whole.seconds:.1f}x)",
        f"{baseline.peak_megabytes:.0f} MB, {whole.peak_megabytes:.0f} MB",
    )


def main(names):
    chosen = [job for name in names or GROUPS for job in GROUPS.get(name, [name])]
    header = ("job", "plain", "devsim", "ratio", "whole process (plain, devsim)", "peak memory")
    with tempfile.TemporaryDirectory() as folder:
        measure.table(header, (row(name, Path(folder)) for name in chosen))


if __name__ == "__main__":
    simulate(*sys.argv[2:]) if sys.argv[1:2] == ["--simulate"] else main(sys.argv[1:])
