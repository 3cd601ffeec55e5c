"""Users' own modules on the high-school trace: devsim against the plain loop.

    python -m benchmarks.zoo [MODEL]...

The job is that of `learning`, over its first hours. Ratios are of the simulation alone, with
devsim's recording of the step included.
"""

import sys
import tempfile
from pathlib import Path
from statistics import geometric_mean

import torch

import devsim
from benchmarks import learning, measure, plain_loop, zoo_models

HOURS = 12
"""Or 3, for a model of more than LARGE parameters."""
LARGE = 200_000


def ratio(build, shrink, folder):
    devsim.model(kind := f"zoo_{build.__name__}")(lambda shape, classes: build())
    parameters = sum(one.numel() for one in build().parameters())
    hours = HOURS if parameters < LARGE else 3
    keys = learning.scenario_of({"hours": hours, "model": {"kind": kind}}, folder)
    keys["learning"]["dataset"]["shrink"] = shrink
    job, arrays = learning.describe(keys, devsim.Simulation(devsim.load(keys)))
    warm, _ = learning.warm_runs(keys, job)
    torch.set_num_threads(learning.best_threads(job, arrays))
    loop = plain_loop.run_all(job, arrays)
    return f"{parameters:,}", hours, f"{loop:.1f} s", f"{warm:.2f} s", loop / warm


def rows(names, folder):
    for title, models in ("tuned on", zoo_models.TUNED), ("held out", zoo_models.HELD_OUT):
        ratios = []
        for build, shrink in models.items():
            if not names or build.__name__ in names:
                *cells, found = ratio(build, shrink, folder)
                ratios.append(found)
                yield build.__name__, *cells, f"{found:.1f}x"
        if ratios:
            yield f"geometric mean, {title}", "", "", "", "", f"{geometric_mean(ratios):.1f}x"


def main(names=()):
    header = "model", "parameters", "trace hours", "plain", "devsim", "ratio"
    with tempfile.TemporaryDirectory() as folder:
        measure.table(header, rows(names, Path(folder)))


if __name__ == "__main__":
    main(sys.argv[1:])
