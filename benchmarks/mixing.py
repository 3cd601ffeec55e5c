"""A mixing-only run on 32,768 devices against a plain SimPy and NumPy loop, on one core.

Both draw contacts on the same graph, average 64 float32 columns, and read the IPR at the end.
Building the graph is left out of both. The plain loop runs for 2 mean intervals, and devsim for 20,
the usual length; they are compared by contacts a second.
"""

import math
import random

import numpy as np
import simpy

import devsim
from benchmarks.measure import seconds, table

COLUMNS = 64
HALF = np.float32(0.5)
GAMMA, ALPHA = 3.0, 0.8
TIMINGS = {
    "poisson": {},
    "regular": {},
    "power_law": {"gamma": GAMMA},
    "hawkes": {"alpha": ALPHA, "theta": 1},
}


def scenario(timing):
    graph = {"kind": "geometric", "nodes": 32_768, "mean_degree": 10, "seed": 1}
    contacts = {"kind": "synthetic", "graph": graph, "timing": {"kind": timing, **TIMINGS[timing]}}
    probes = {"ipr": {"points": 1, "columns": COLUMNS}}
    return devsim.load({"duration": 20, "contacts": contacts, "probes": probes})


def all_links(env, rows, first, second, count):
    """One process for all links, with random numbers drawn in bulk: only Poisson allows it."""
    bulk = np.random.default_rng(0)
    while True:
        waits = bulk.exponential(1 / len(first), 10_000).tolist()
        links = bulk.integers(len(first), size=10_000)
        for wait, i, j in zip(waits, first[links].tolist(), second[links].tolist(), strict=True):
            yield env.timeout(wait)
            rows[i] = rows[j] = (rows[i] + rows[j]) * HALF
            count[0] += 1


def one_link(env, rows, i, j, waits, count):
    for wait in waits:
        yield env.timeout(wait)
        rows[i] = rows[j] = (rows[i] + rows[j]) * HALF
        count[0] += 1


def regular():
    yield random.random()
    while True:
        yield 1


def power_law():
    while True:
        yield (GAMMA - 2) / (GAMMA - 1) * random.paretovariate(GAMMA - 1)


def hawkes():
    """Ogata's thinning. It starts at the mean excitation, so it is spared a burn-in."""
    excitation, wait = ALPHA, 0.0
    while True:
        bound = 1 - ALPHA + excitation
        wait += (gap := random.expovariate(bound))
        excitation *= math.exp(-gap)
        if random.random() * bound < 1 - ALPHA + excitation:
            yield wait
            excitation, wait = excitation + ALPHA, 0.0


def plain_pace(network, timing):
    env, count, (first, second, _) = simpy.Environment(), [0], network.links()
    rows = np.random.default_rng(0).choice(np.float32([-1, 1]), (network.size, COLUMNS))
    if timing == "poisson":
        env.process(all_links(env, rows, first, second, count))
    else:
        for i, j in zip(first.tolist(), second.tolist(), strict=True):
            env.process(one_link(env, rows, i, j, globals()[timing](), count))
    env.run(1e-9)  # Starts the processes, off the clock.
    taken = seconds(lambda: (env.run(2), np.mean(rows**2)))
    return count[0] / taken


def row(timing):
    runs = [devsim.Simulation(scenario(timing), threads=1) for _ in range(3)]
    shortest = min(seconds(run.run) for run in runs)
    ours = runs[0].results.metrics.query("metric == 'contacts'").value.iloc[-1] / shortest
    plain = plain_pace(runs[0].network, timing)
    return timing, f"{plain / 1e6:.2f}", f"{ours / 1e6:.1f}", f"{ours / plain:.0f}x"


if __name__ == "__main__":
    table(["timing", "plain, million contacts/s", "devsim", "ratio"], map(row, TIMINGS))
