"""What interventions cost: a short run with more and more of them."""

import devsim
from benchmarks.measure import seconds, table

GRAPH = {"kind": "synthetic", "graph": {"kind": "ring", "nodes": 20}}
ACTIONS = {
    "offline, online": [{"offline": {"share": 0.2}}, {"online": "all"}],
    "set": [{"set": {"protocol.weight": 0.2}}, {"set": {"protocol.weight": 0.5}}],
}


def timed(actions, count):
    changes = [{"at": 100 * k / count, **actions[k % 2]} for k in range(count)]
    scenario = devsim.load({"duration": 100, "contacts": GRAPH, "interventions": changes})
    return f"{seconds(lambda: devsim.Simulation(scenario).run(), repeats=2):.2f} s"


def main():
    counts = 0, 300, 3000
    rows = ((name, *(timed(both, n) for n in counts)) for name, both in ACTIONS.items())
    table(("interventions", *map(str, counts)), rows)


if __name__ == "__main__":
    main()
