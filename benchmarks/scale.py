"""A million devices and a billion contacts, streamed through `Simulation` with the IPR probe."""

import sys

from benchmarks.measure import process, table

SCENARIO = {
    "duration": 200,
    "contacts": {
        "kind": "synthetic",
        "graph": {"kind": "geometric", "nodes": 1_000_000, "mean_degree": 10.1},
    },
    "probes": {"ipr": {"every": 20}},
}


def simulate() -> None:
    import devsim

    simulation = devsim.Simulation(devsim.load(SCENARIO))
    simulation.run()
    final = simulation.results.metrics.groupby("metric").value.last()
    print(f"{final['contacts']:,.0f} {final['ipr_excess']:.3g}")


if __name__ == "__main__":
    if sys.argv[1:] == ["child"]:
        simulate()
    else:
        run = process("-m", "benchmarks.scale", "child")
        table(
            ("contacts", "final ipr_excess", "whole process (s)", "peak memory (MB)"),
            [(*run.output.split(), f"{run.seconds:.0f}", f"{run.peak_megabytes:.0f}")],
        )
