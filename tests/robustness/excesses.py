"""Input past each limit, tried with little memory: `python -m tests.robustness.excesses`."""

import resource
import tempfile
import time
from pathlib import Path

import devsim

MEMORY = 2 * 10**9
RING = "duration: 1d\ncontacts: {kind: synthetic, graph: {kind: ring, nodes: 9}}\n"
ALIASES = "".join(f"a{k + 1}: &a{k + 1} [{f'*a{k}, ' * 9}]\n" for k in range(20))
FILES = {
    "spans.csv": "start,end,i,j\n0,1000000000,a,b\n",
    "long.csv": "t,i,j\n0,a,b\n4000000000,a,c\n",
    "crowd.csv": "id,t,x,y\n" + "".join(f"{k},0,{500 + k % 9},500\n" for k in range(25_000)),
    "hall.csv": "id,t,place\n" + "".join(f"{k},0,hall\n" for k in range(25_000)),
    "gap.csv": "id,t,x,y\na,0,500,500\nb,0,500,501\na,900000000,500,500\n",
}


def generated(graph, timing="poisson", duration=1):
    return f"duration: {duration}\ncontacts: {{kind: synthetic, graph: {graph}, timing: {timing}}}"


def recorded(name, keys=""):
    return f"contacts: {{kind: trace, path: {name}, {keys}}}"


SCENARIOS = {
    "file size": "#" * 2_000_000,
    "nesting": "a: " + "[" * 100_000,
    "aliases": "a0: &a0 [1]\n" + ALIASES,
    "digits": RING + "seed: " + "9" * 100_000,
    "window": generated("{kind: ring, nodes: 9}", duration="101y"),
    "variants": RING + f"compare: {{seed: {[*range(999)]}, policy.cooldown: {[*range(999)]}}}",
    "runs": RING + "replicates: 100000\ncompare: {seed: [1, 2]}",
    "readings": RING + "probes: {ipr: {every: 1ms}}",
    "readings, later": RING + "interventions: [{at: 5, set: {probes.ipr.every: 1ms}}]",
    "devices": generated("{kind: ring, nodes: 1000000000}"),
    "links": generated("{kind: complete, nodes: 1000000}"),
    "lattice": generated("{kind: lattice, shape: [9999, 9999, 9999]}"),
    "coordinates": generated("{kind: geometric, nodes: 1000000, dimension: 1000}"),
    "contacts": generated("{kind: complete, nodes: 1000}", duration="1y"),
    "contacts, later": generated("{kind: complete, nodes: 1000}")
    + "\ninterventions: [{at: 0, set: {duration: 1y}}]",
    "rate": generated("{kind: ring, nodes: 9}", "{kind: poisson, mean_interval: 1ns}"),
    "burn-in": generated("{kind: ring, nodes: 999}", "{kind: hawkes, alpha: 0.999, theta: 1e-9}"),
    "waypoints": "duration: 9y\ncontacts: {kind: random_waypoint, nodes: 1000000, ping: 1ms}",
    "exact ipr": generated("{kind: ring, nodes: 1000000}") + "\nprobes: {ipr: {exact: true}}",
    "steps": RING + "learning: {clock: {mean_interval: 1ns}}",
    "rounds": RING + "learning: {}\nprotocol: {kind: fedavg, every: 1ns}",
    "spells": RING + "churn: {online: 1ns, offline: 1ns}",
    "model": RING + "learning: {model: {kind: mlp, hidden: [65536, 65536, 65536]}}",
    "pings": recorded("spans.csv", "ping: 1ms"),
    "trace window": recorded("long.csv"),
    "close pairs": recorded("crowd.csv", "format: positions"),
    "sessions": recorded("hall.csv", "format: wifi"),
    "fixes": recorded("gap.csv", "format: positions, interpolate: 50y, bin: 1s"),
}


def main(folder):
    for name, text in FILES.items():
        (folder / name).write_text(text)
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY, MEMORY))
    for name, text in SCENARIOS.items():
        (folder / "s.yaml").write_text(text)
        began = time.process_time()
        try:
            devsim.run(folder / "s.yaml")
        except devsim.InputError as refusal:
            print(f"{name} ({time.process_time() - began:.1f} s): {refusal}", flush=True)
        else:
            raise AssertionError(f"{name} was not refused")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
