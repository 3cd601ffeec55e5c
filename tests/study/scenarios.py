"""Small scenarios, and ways to run the command, that the tests of studies share."""

import subprocess
import sys

import pandas as pd

from devsim.scenario.document import dump

MIXING = {
    "replicates": 2,
    "duration": 4,
    "contacts": {"kind": "synthetic", "graph": {"kind": "ring", "nodes": 12}},
    "probes": {"ipr": {"every": 1}},
}

LEARNING = {
    **MIXING,
    "learning": {
        "dataset": "digits",
        "model": "linear",
        "optimizer": {"kind": "sgd", "lr": 0.2},
        "clock": {"kind": "poisson", "mean_interval": 0.2},
    },
    "probes": {"accuracy": {"every": 1, "test_samples": 100}},
}

WEIGHTS = {"compare": {"protocol.weight": [0.5, 0.2]}}


def written(path, scenario):
    path.parent.mkdir(exist_ok=True)
    path.write_text(dump(scenario))
    return path


def command(*arguments):
    return [sys.executable, "-m", "devsim", *map(str, arguments)]


def devsim_process(*arguments, **options):
    return subprocess.run(command(*arguments), capture_output=True, text=True, **options)


def assert_same(one, other):
    pd.testing.assert_frame_equal(one.metrics, other.metrics, check_exact=True)
    pd.testing.assert_frame_equal(one.devices, other.devices, check_exact=True)


def contents(folder):
    return {file: file.read_bytes() for file in folder.rglob("*") if file.is_file()}
