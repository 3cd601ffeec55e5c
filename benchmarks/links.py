"""The link model on 100,000 contacts, against bare SimPy timeouts for the same events."""

import simpy

import devsim
from benchmarks.measure import seconds, table

SCENARIO = {
    "duration": 100,
    "contacts": {
        "kind": "synthetic",
        "graph": {"kind": "random_regular", "nodes": 200, "degree": 10},
    },
    "links": {"latency": 0.05, "contact_duration": 0.1, "loss": 0.1},
    "churn": {"online": 20, "offline": 2},
    "energy": {},
    "policy": {"cooldown": 0.5},
    "probes": {},
}


def bare(times):
    def replay(env):
        for time in times:
            yield env.timeout(time - env.now)

    env = simpy.Environment()
    env.process(replay(env))
    env.run()


def main():
    scenario = devsim.load(SCENARIO)
    network = devsim.Simulation(scenario).run().network
    times = [time for block in network.blocks() for time in block.time.tolist()]
    ours = min(seconds(devsim.Simulation(scenario).run) for _ in range(3))
    theirs = seconds(lambda: bare(times), repeats=3)
    row = (f"{len(times):,}", f"{theirs:.3f} s", f"{ours:.3f} s", f"{len(times) / ours:,.0f}")
    table(("contacts", "a SimPy timeout each", "devsim", "contacts a second"), [row])


if __name__ == "__main__":
    main()
