"""A mixing-only run on 32,768 devices against a plain SimPy and NumPy loop, on one core.

Both draw Poisson contacts on the same graph, average 64 float32 columns, and read the IPR at the
start and at the end. Building the graph is left out of both.
"""

import numpy as np
import simpy

import devsim
from benchmarks.measure import seconds, table

COLUMNS = 64
DURATION = 2
"""Mean intervals of a link: 330,000 contacts. devsim is also timed on a run of the usual length."""


def scenario(duration):
    graph = {"kind": "geometric", "nodes": 32_768, "mean_degree": 10, "seed": 1}
    return devsim.load(
        {
            "duration": duration,
            "contacts": {"kind": "synthetic", "graph": graph, "timing": "poisson"},
            "probes": {"ipr": {"points": 1, "columns": COLUMNS}},
        }
    )


def plain(network, duration):
    """One process for all links, with random numbers drawn in bulk: the quickest plain way."""
    random, env = np.random.default_rng(0), simpy.Environment()
    first, second, rate = network.links()
    rows = random.choice(np.float32([-1, 1]), (network.size, COLUMNS))
    rows -= rows.mean(axis=0)
    half = np.float32(0.5)

    def contacts():
        while True:
            waits = random.exponential(1 / rate.sum(), 10_000).tolist()
            links = random.integers(len(rate), size=10_000)
            for wait, i, j in zip(
                waits, first[links].tolist(), second[links].tolist(), strict=True
            ):
                yield env.timeout(wait)
                rows[i] = rows[j] = (rows[i] + rows[j]) * half

    env.process(contacts())
    env.run(duration)
    return float(np.mean(rows**2))


def ours(duration):
    """Return the shortest of three times, with the contacts and the final excess."""
    runs = [devsim.Simulation(scenario(duration), threads=1) for _ in range(3)]
    shortest = min(seconds(run.run) for run in runs)
    last = runs[0].results.metrics.groupby("metric")["value"].last()
    return shortest, last["contacts"], last["ipr_excess"]


def rows():
    network = devsim.Simulation(scenario(DURATION)).run().network
    found = []
    taken = seconds(lambda: found.append(plain(network, DURATION)), repeats=2)
    pace = network.expected_contacts() / taken
    yield "plain loop", DURATION, f"{taken:.3f}", f"{pace / 1e6:.2f}", "1", f"{found[0]:.4f}"
    for duration in DURATION, 20:
        taken, contacts, excess = ours(duration)
        own = contacts / taken
        figures = f"{taken:.3f}", f"{own / 1e6:.2f}", f"{own / pace:.0f}", f"{excess:.4f}"
        yield "devsim", duration, *figures


if __name__ == "__main__":
    table(["", "duration", "seconds", "million contacts/s", "ratio", "final ipr_excess"], rows())
