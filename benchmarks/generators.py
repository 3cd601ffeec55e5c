"""Timings on 163,000 links and null models on a million events, against reticula, on one core."""

from collections.abc import Iterator
from functools import partial

import reticula as ret

from benchmarks.measure import seconds, table
from devsim.contacts.network import Network, Source
from devsim.contacts.shuffles import shuffled
from devsim.contacts.trace import Trace
from devsim.core.streams import Streams
from devsim.core.time import SECOND

NODES, DEGREE, DURATION = 32_768, 10, 20
HEADER = ("work", "devsim (s)", "reticula (s)", "ratio")

Row = tuple[str, str, str, str]


def generated(timing: object, duration: float) -> Network:
    graph = {"kind": "erdos_renyi", "nodes": NODES, "mean_degree": DEGREE}
    source = Source.parse({"kind": "synthetic", "graph": graph, "timing": timing})
    return source.build(Streams(0), int(duration * SECOND))


def drain(network: Network) -> int:
    return sum(map(len, network.blocks()))


def row(name: str, ours: float, theirs: float) -> Row:
    return name, f"{ours:.3f}", f"{theirs:.2f}", f"{theirs / ours:.1f}x"


def timings() -> Iterator[Row]:
    real, state = ret.double, ret.mersenne_twister(0)
    base = ret.random_gnp_graph[ret.int64](NODES, DEGREE / (NODES - 1), state)
    laws = {
        "regular": ({}, ret.delta_distribution[real](1), ret.uniform_real_distribution[real](0, 1)),
        "poisson": ({}, *[ret.exponential_distribution[real](1)] * 2),
        "power_law": (
            {"gamma": 3},
            ret.power_law_with_specified_mean[real](3, 1),
            ret.residual_power_law_with_specified_mean[real](3, 1),
        ),
        "hawkes": ({"alpha": 0.8}, ret.hawkes_univariate_exponential[real](0.2, 0.8, 1)),
    }
    for kind, (keys, *law) in laws.items():
        network = generated({"kind": kind, **keys}, DURATION)
        draw = partial(ret.random_link_activation_temporal_network, base, DURATION, *law, state)
        theirs = seconds(partial(draw, size_hint=int(1.05 * network.expected_contacts())))
        yield row(kind, seconds(partial(drain, network), repeats=3), theirs)


def null_models() -> Iterator[Row]:
    trace = Trace.of(generated("poisson", 1e6 / (NODES * DEGREE / 2)))
    block = trace.contacts
    columns = block.first.tolist(), block.second.tolist(), (block.time / SECOND).tolist()
    events = ret.undirected_temporal_network[ret.int64, ret.double](
        list(zip(*columns, strict=True))
    )
    peers = {
        "topology": ("topology_constrained_link_shuffling", events),
        "degree": ("degree_sequence_preserving_shuffling", ret.static_projection(events)),
        "link": ("link_shuffling", events),
        "inter_event": ("inter_event_shuffling", events),
        "interval": ("inter_event_shuffling", events),  # The nearest that reticula has.
        "activity": ("activity_constrained_timeline_shuffling", events),
        "weight": ("weight_constrained_timeline_shuffling", events),
        "timeline": ("timeline_shuffling", events),
    }
    for name, (peer, given) in peers.items():
        shuffle = getattr(ret.microcanonical_reference_models, peer)
        theirs = seconds(partial(shuffle, given, ret.mersenne_twister(0)))
        yield row(name, seconds(partial(shuffled, trace, name, Streams(0)), repeats=4), theirs)


if __name__ == "__main__":
    table(HEADER, timings())
    print()
    table(HEADER, null_models())
