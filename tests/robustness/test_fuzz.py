"""Mangled input is read, or refused with an InputError. Nothing else may escape.

Each test also reads its input unmangled, so that refusing everything would not pass.
"""

import bz2
import gzip
import json
from contextlib import nullcontext, suppress
from fractions import Fraction

import pytest
from hypothesis import event, example, given, settings
from hypothesis import strategies as st

import devsim
from devsim import InputError
from devsim.contacts import catalogue
from devsim.contacts.readers.frames import as_parquet
from devsim.contacts.statistics import summary
from devsim.core.time import LONGEST, UNITS, Duration
from devsim.scenario.examples import examples
from devsim.simulation import estimate
from tests.contacts.readers.test_tables import zipped

SCRAPS = [
    *'",\n\r \t#-\0.:;%+TZ[{&*<²٣',
    *["", "\n\n", "9" * 25, "1e308", "-1e19", "inf", "nan", "9999-", "0x1F", "null", "\ufeff"],
]
EDITS = st.lists(
    st.tuples(
        st.integers(0, 10_000),
        st.sampled_from([0, 0, 1, 3, 12]),
        st.sampled_from([scrap.encode() for scrap in SCRAPS]) | st.binary(max_size=2),
    ),
    min_size=1,
    max_size=3,
)
SAMPLES = {n: e for n, e in catalogue.entries().items() if n[:6] == "sample" and e.path.is_file()}
PACKED = {
    "gzip": lambda text: gzip.compress(text.encode(), mtime=0),
    "bzip2": lambda text: bz2.compress(text.encode()),
    "zip": lambda text: zipped({"a.csv": text}),
    "parquet": lambda _: as_parquet({"t": [0, 5, 9], "i": list("abc"), "j": list("bca")}),
}
GRAPHS = {
    "edge_list": "source,target,weight\na,b,1\nb,c,2.5\nc,d,1\n",
    "networkx": json.dumps(
        {
            "nodes": [{"id": 1, "x": 2}, {"id": 2}],
            "edges": [{"source": 1, "target": 2, "weight": 3}],
        }
    ),
}
pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def mangled(path, content, edits):
    content = bytearray(content)
    for place, length, scrap in edits:
        start = place % (len(content) + 1)
        content[start : start + length] = scrap
    path.write_bytes(content)
    return path


def refusable(is_mangled):
    return suppress(InputError) if is_mangled else nullcontext()


def read(edits, **keys):
    with refusable(edits):
        trace = devsim.load({"contacts": {"kind": "trace", **keys}}).contacts.read()
        time, first, second = trace.contacts.time, trace.contacts.first, trace.contacts.second
        assert 0 <= time[0] <= time[-1] <= trace.end <= LONGEST and (time[1:] >= time[:-1]).all()
        assert (first < second).all() and second.max() < trace.size == len(set(trace.ids))
        summary(trace)
        event("read")


@pytest.mark.parametrize("name", SAMPLES)
@given(edits=EDITS, skip=st.booleans())
@example(edits=[], skip=False)
def test_each_layout(tmp_path, name, edits, skip):
    lines = SAMPLES[name].path.read_bytes().splitlines(keepends=True)
    short = b"".join(lines[:21] + lines[-1:])
    path = mangled(tmp_path / "trace", short if edits else b"".join(lines), edits)
    read(edits, path=path, skip_bad_rows=skip, **SAMPLES[name].options)


@pytest.mark.parametrize("packing", PACKED)
@given(edits=EDITS)
@example(edits=[])
def test_each_packing(tmp_path, packing, edits):
    read(edits, path=mangled(tmp_path / "trace", PACKED[packing]("t,i,j\n0,a,b\n5,b,c\n"), edits))


@given(edits=EDITS)
@example(edits=[])
def test_attributes(tmp_path, edits):
    table = SAMPLES["sample_table"].path.with_name("people.csv").read_bytes()
    read(edits, name="sample_table", attributes=mangled(tmp_path / "people", table, edits))


@pytest.mark.parametrize("kind", GRAPHS)
@given(edits=EDITS)
@example(edits=[])
def test_graph_files(tmp_path, kind, edits):
    graph = {"kind": kind, "path": mangled(tmp_path / "graph", GRAPHS[kind].encode(), edits)}
    contacts = {
        "kind": "synthetic",
        "graph": graph,
        "timing": {"kind": "poisson", "rates": "weights"},
    }
    with refusable(edits):
        assert estimate(devsim.load({"duration": 1, "contacts": contacts})).devices >= 2


@given(edits=EDITS)
@example(edits=[])
def test_a_scenario_file(tmp_path, edits):
    with refusable(edits):
        path = mangled(tmp_path / "s.yaml", examples()["quickstart"].read_bytes(), edits)
        assert devsim.load(path).contacts.kind == "synthetic"


@settings(max_examples=10 * settings().max_examples)
@given(
    st.lists(st.sampled_from([*SCRAPS, *UNITS, *"0159e"]), max_size=6).map("".join)
    | st.text(max_size=8)
    | st.floats()
    | st.integers()
    | st.timedeltas()
    | st.booleans()
)
def test_any_duration_is_in_range_and_reads_back_or_is_refused(given):
    is_valid = type(given) in (int, float) and 1 <= given <= 10**9
    with refusable(not is_valid):
        length = Duration.parse(given)
        assert 0 <= length <= LONGEST and not isinstance(given, bool)
        assert Duration.parse(str(length)) == length


@given(
    st.lists(
        st.tuples(st.decimals(0, 30, places=4), st.sampled_from(list(UNITS))),
        min_size=1,
        max_size=3,
    )
)
def test_a_duration_is_the_exact_sum_of_its_terms(terms):
    text = " ".join(f"{number}{unit}" for number, unit in terms)
    assert Duration.parse(text) == round(sum(Fraction(n) * UNITS[unit] for n, unit in terms))
