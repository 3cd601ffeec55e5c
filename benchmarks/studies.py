"""What the machinery of a study costs, against a plain loop over the same simulations."""

import devsim
from benchmarks.measure import process, seconds, table
from devsim.study import machine

TINY = {
    "replicates": 200,
    "duration": 20,
    "contacts": {"kind": "synthetic", "graph": {"kind": "erdos_renyi", "nodes": 178, "p": 0.14}},
    "probes": {"ipr": {"points": 20}},
}
LONG = TINY | {"replicates": 8, "duration": 20_000}


def plain(scenario: devsim.Scenario) -> list[devsim.Results]:
    replicates = range(scenario.replicates)
    return [devsim.Simulation(scenario, r, threads=1).run().results for r in replicates]


def row(name: str, keys: dict[str, object], jobs: int) -> list[str]:
    scenario = devsim.load(keys)
    loop = seconds(lambda: plain(scenario))
    study = seconds(lambda: devsim.run(scenario, jobs=jobs, progress=False))
    return [name, str(jobs), f"{loop:.2f} s", f"{study:.2f} s", f"{loop / study:.2f}x"]


def main() -> None:
    devsim.run(TINY | {"replicates": 1}, progress=False)
    cases = [("200 tiny runs", TINY, 1), ("8 long runs", LONG, machine.cores())]
    table(["study", "jobs", "plain loop", "devsim.run", "speed"], (row(*case) for case in cases))
    start = min(process("-m", "devsim", "--help").seconds for _ in range(3))
    print(f"\ndevsim --help: {start:.2f} s")


if __name__ == "__main__":
    main()
