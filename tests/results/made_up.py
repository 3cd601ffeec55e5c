"""Results with chosen readings."""

import pandas as pd

from devsim.reports.results import Results
from devsim.results.manifest import Manifest, Outcome, Run
from devsim.results.readings import Described
from devsim.scenario.report import ReportSettings

COLUMNS = ["variant", "replicate", "time", "metric", "value"]


def made_up(curves, metric="accuracy", devices=(), diverged=(), failed=(), step=10.0, **report):
    """`curves` holds, by label or (label, group), each replicate's readings, `step` s apart."""
    rows, variants, runs = [], {}, []
    for key, replicates in curves.items():
        labels = [key] if isinstance(key, str) else key
        name = ", ".join(labels)
        variants[name] = Described(dict(zip(["protocol", "setting"], labels, strict=False)), {})
        for replicate, values in enumerate(replicates):
            end = Outcome(status="diverged" if (name, replicate) in diverged else "finished")
            if (name, replicate) in failed:
                end, values = Outcome(status="failed"), []
            runs.append(Run(id="", variant=name, replicate=replicate, outcome=end))
            for k, value in enumerate(values):
                rows.append((name, replicate, step * k, metric, value))
                rows.append((name, replicate, step * k, "bytes", 100.0 * k * len(variants)))
    return Results(
        pd.DataFrame(rows, columns=COLUMNS),
        pd.DataFrame(list(devices), columns=[*COLUMNS, "device"]),
        None,
        variants,
        ReportSettings(**report),
        Manifest.model_construct(
            runs=runs,
            variants=list(variants),
            **dict.fromkeys(["description", "started", "scenario"], ""),
            versions={"devsim-dfl": "0"},
            hardware={},
            inputs={},
            notes=[],
        ),
    )


def finals(*values):
    return [[0.1, value] for value in values]
