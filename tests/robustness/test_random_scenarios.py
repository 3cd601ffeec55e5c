"""Any combination of kinds is refused before it starts, or runs and keeps the invariants."""

from collections import Counter

import jsonschema
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import devsim
from devsim import InputError, Simulation
from devsim.contacts import catalogue
from devsim.contacts.graphs import Graph
from devsim.contacts.network import Source
from devsim.contacts.shuffles import NULL_MODELS
from devsim.contacts.timings import Timing
from devsim.core.time import Duration
from devsim.engine.interventions import Intervention
from devsim.scenario.json_schema import json_schema
from devsim.scenario.resolved import resolved, run_settings
from devsim.simulation import estimate
from tests.small import specks  # noqa: F401  Registers the data set.
from tests.study.scenarios import assert_same

ANY = st.sampled_from
GRAPHS = {
    "complete": {"nodes": 2},
    "ring": {"nodes": 5},
    "lattice": {"shape": [2, 3], "periodic": True},
    "erdos_renyi": {"nodes": 6, "p": 0.2},
    "random_regular": {"nodes": 6, "degree": 3},
    "small_world": {"nodes": 7, "p": 0.5},
    "barabasi_albert": {"nodes": 6, "m": 1},
    "stochastic_block": {"sizes": [1, 4], "p_in": 0.8, "p_out": 0.2},
    "geometric": {"nodes": 8, "mean_degree": 3, "temperature": 0.5},
    "edge_list": {"path": str(catalogue.entry("sample_konect").path), "columns": "i,j,weight,_"},
}
COUNTS = ["contacts", "train_steps", "bytes", "energy", "exchanges_started", "exchanges_finished"]


def keys(optional=None, **required):
    """Mappings whose values are drawn from strategies, or from lists."""
    drawn = [
        {key: ANY(value) if isinstance(value, list) else value for key, value in group.items()}
        for group in (required, optional or {})
    ]
    return st.fixed_dictionaries(drawn[0], optional=drawn[1])


def built_in(family):
    return sorted(k for k, cls in family.kinds.items() if cls.__module__.startswith("devsim."))


TIMES = [0, "1ns", 20, "3min", "10min", "1h"]
SHUFFLES = st.lists(ANY(NULL_MODELS), min_size=1, max_size=2)
TIMINGS = keys(
    {"rates": ["lognormal"], "rhythm": ["daily", {"kind": "weekly", "hours": [0, 1]}]},
    kind=built_in(Timing),
    mean_interval=["1min", "1h"],
)
SOURCES = {
    "synthetic": keys(
        {"shuffle": SHUFFLES},
        kind=["synthetic"],
        graph=[{"kind": kind, **options} for kind, options in GRAPHS.items()],
        timing=TIMINGS,
    ),
    "random_waypoint": keys(
        {"shuffle": SHUFFLES, "pause": [[0, 60]]},
        kind=["random_waypoint"],
        nodes=[2, 6],
        area=[300],
    ),
    "trace": keys(
        {"shuffle": SHUFFLES, "core": [True], "end": ["5min"]},
        kind=["trace"],
        name=[name for name in catalogue.entries() if name.startswith("sample")],
    ),
}
PROTOCOLS = ANY([*built_in(devsim.Protocol), {"kind": "fedavg", "every": "2min"}])
CONDITIONS = {
    "links": keys({"bandwidth": ["5kbit/s"], "latency": [3], "loss": [0.3, 1]}).flatmap(
        lambda links: ANY([links, links | {"contact_duration": 30}])
    ),
    "churn": [{"online": "4min", "offline": "1min"}],
    "energy": [{"per_step": 1, "per_byte": 0.001, "budget": 8}],
    "policy": keys({"cooldown": [60], "train_after_merge": [True]}),
}
PRETRAINED = {"kind": "pretrained", "min_epochs": 1, "max_epochs": 1, "extra_samples": 9}
LEARNING = keys(
    {
        "partition": [{"kind": "shared", "samples": 2}, "dirichlet", "shards", "zipf"],
        "init": ["shared", "gain", PRETRAINED],
        "optimizer": ["adam", {"momentum": 0.5, "reset_on_merge": True}],
        "loss": ["virtual_teacher", "balanced"],
        "accept": [{}, {"split": "test"}],
        "dtype": ["float64"],
        "privacy": [None, None, {"count_noise": 2, "epsilon": 5}],
    },
    dataset=[{"kind": "specks", "count": count} for count in (60, 3)],
    model=["linear", {"kind": "mlp", "hidden": 5}, "normed"],
    clock=keys(kind=["poisson", "regular"], mean_interval=["2min"]),
)
SELECTORS = ["all", {"share": 0.5}, {"highest_degree": 1}, {"widest_influence": 2}, {"share": 0}]
ACTIONS = {
    "set": st.one_of(
        keys(protocol=PROTOCOLS),
        keys(CONDITIONS).filter(bool),
        keys(**{"contacts.timing": TIMINGS}),
        ANY([{"learning.optimizer": "adam"}, {"learning.clock.mean_interval": 90}]),
        ANY([{"duration": "12min"}, {"probes.variance.points": 3}, {"churn": None, "links": {}}]),
    ),
    "offline": SELECTORS,
    "online": SELECTORS,
    "cut": [{"one": selector} for selector in SELECTORS],
    "reconnect": [True],
    "impulse": [{"size": 2}],
    "shuffle": SHUFFLES,
}
INTERVENTIONS = st.one_of(keys(at=TIMES, **{name: how}) for name, how in ACTIONS.items())
SCHEDULES = [{"points": 3}, {"every": "4min"}, {"at": 1}, {"log_from": 1, "points": 3}]


@st.composite
def scenarios(draw):
    learning = draw(st.none() | LEARNING | LEARNING)
    protocol = draw(PROTOCOLS)
    data = draw(keys(CONDITIONS, contacts=st.one_of(*SOURCES.values()), seed=st.integers(0, 99)))
    data |= {"duration": "10min", "learning": learning, "protocol": protocol, "probes": {}}
    # Most combinations of probes would be refused, so each is offered alone and kept if it fits.
    data["impulse"] = draw(st.none() | keys(at=TIMES)) if learning else None
    for kind in draw(st.sets(ANY(built_in(devsim.Probe)), min_size=1)):
        if _loads(more := data | {"probes": data["probes"] | {kind: draw(ANY(SCHEDULES))}}):
            data = more
    return data | {"interventions": draw(st.lists(INTERVENTIONS, max_size=3))}


def _loads(data):
    try:
        return devsim.load(data)
    except InputError:
        return None


def check_invariants(simulation):
    metrics, size = simulation.results.metrics, simulation.network.size
    assert np.isfinite(metrics["value"]).all()
    devices = simulation.results.devices
    may_lack = devices["metric"].str.startswith("membership") & devices["value"].isna()
    assert np.isfinite(devices["value"][~may_lack]).all()
    assert not metrics.duplicated(["time", "metric"]).any()
    assert metrics["time"].between(0, simulation.end / 1e9).all()
    bounds = {"accuracy": (0, 1), "influence": (0, 1), "ipr": (1 / size, 1)}
    for metric, values in metrics.groupby("metric")["value"]:
        low, high = bounds.get(metric, (0, np.inf))
        assert values.between(low - 1e-9, high + 1e-9).all(), metric
        assert metric not in COUNTS or values.is_monotonic_increasing, metric


def check(scenario, pause, saved):
    whole = Simulation(scenario, threads=1).run()
    check_invariants(whole)
    assert run_settings(devsim.load(resolved(scenario))) == run_settings(scenario)
    Simulation(scenario, threads=2).run(Duration.parse(pause)).save(saved)
    assert_same(Simulation.load(saved).run().fork().results, whole.results)


@pytest.fixture(scope="module")
def schema():
    return jsonschema.Draft202012Validator(json_schema())


def test_random_scenarios(tmp_path, schema):
    outcomes, protocols = Counter(), set()

    @settings(max_examples=2 * settings().max_examples)
    @given(scenarios(), ANY(TIMES))
    def refused_or_sound(data, pause):
        schema.validate(data)
        try:
            estimate(scenario := devsim.load(data))
        except InputError:
            outcomes["refused"] += 1
            return
        check(scenario, pause, tmp_path / "saved")
        outcomes["learning" if scenario.learning else "mixing"] += 1
        protocols.add(scenario.protocol.kind)

    refused_or_sound()
    assert outcomes["refused"] < 0.6 * outcomes.total(), outcomes
    assert outcomes["learning"] >= 10 and outcomes["mixing"] and len(protocols) >= 4


def test_an_impulse_that_cannot_be_made_is_refused_before_the_run():
    late = {"learning": {"init": PRETRAINED}, "interventions": [{"at": 5, "impulse": {}}]}
    with pytest.raises(InputError, match="source model needs"):
        estimate(devsim.load(table([0, "a", "b"], [9, "a", "b"]) | late))


def test_no_source_graph_or_action_is_left_out():
    assert built_in(Source) == sorted(SOURCES)
    assert built_in(Graph) == sorted([*GRAPHS, "networkx"])
    assert set(Intervention.model_fields) == {"at", *ACTIONS}


def table(*rows, **options):
    return {"contacts": {"kind": "trace", "data": list(rows), "columns": "t,i,j", **options}}


DECADE = 10 * 365 * 86_400
EDGES = {
    "no contacts": {
        "contacts": {"kind": "synthetic", "graph": {"kind": "ring", "nodes": 4}},
        "duration": "1us",
    },
    "one contact": table([5, "a", "b"]),
    "one instant": table([5, "a", "b"], [5, "b", "c"], [5, "a", "c"]),
    "nanoseconds": table([0, "a", "b"], [1, "b", "c"], [3, "a", "c"], time_unit="ns"),
    "a decade": table([0, "a", "b"], [1e-9, "b", "c"], [DECADE, "a", "c"]),
    "a century": table([0, "a", "b"], [7, "b", "c"], [10 * DECADE, "a", "c"]),
    "more devices than samples": table(*([k, k, k + 1] for k in range(9))),
}


@pytest.mark.parametrize("edge", EDGES)
@pytest.mark.parametrize("conditions", [{}, {"links": {"latency": "1ns", "contact_duration": 1}}])
def test_edges_run(tmp_path, edge, conditions):
    interval = DECADE if edge in ("a decade", "a century") else 2
    learning = {"dataset": {"kind": "specks", "count": 4}, "clock": {"mean_interval": interval}}
    probes = {kind: {"points": 3} for kind in built_in(devsim.Probe)}
    data = EDGES[edge] | conditions | {"learning": learning, "impulse": {}, "probes": probes}
    results = devsim.run(data | {"compare": {"protocol.weight": [0.5, 0.1]}}, tmp_path / "out")
    assert set(results.runs["status"]) == {"finished"}
    check(devsim.load(data), 0, tmp_path / "saved")


@pytest.mark.parametrize(
    "contacts",
    [
        {"kind": "synthetic", "graph": {"kind": "complete", "nodes": 1}},
        {"kind": "synthetic", "graph": {"kind": "lattice", "shape": [1]}},
        {"kind": "synthetic", "graph": {"kind": "erdos_renyi", "nodes": 4, "p": 1e-9}},
        table([0, "a", "a"])["contacts"],
        table([0, "a", "b"], devices="a")["contacts"],
    ],
)
def test_one_device_or_no_link_is_refused(contacts):
    with pytest.raises(InputError):
        devsim.run({"contacts": contacts, "duration": 1})
