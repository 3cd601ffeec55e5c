import os
import subprocess
import sys
from datetime import datetime

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError

from devsim.contacts import imports
from devsim.contacts import trace as traces
from devsim.contacts.network import Block, Source
from devsim.contacts.readers import importing
from devsim.contacts.recorded import Recorded, contact_source
from devsim.contacts.statistics import core_devices, summary
from devsim.contacts.trace import Trace, in_order
from devsim.core.errors import InputError
from devsim.core.places import bundled
from devsim.core.streams import Streams
from devsim.core.time import SECOND

SAMPLES = bundled("traces") / "samples"
START = 1_700_002_800


def rows(contacts):
    return np.column_stack([contacts.time, contacts.first, contacts.second]).tolist()


def replayed(network):
    return rows(Block.join(list(network.blocks())))


def counts(trace):
    facts = summary(trace)
    return facts["nodes"], facts["links"], facts["events"]


def sample(**keys):
    return Recorded(name="sample_table", **keys)


@pytest.mark.parametrize(
    ("file", "format", "whole", "core"),
    [
        ("sociopatterns/highschool_2012.csv.gz", "table", (180, 2220, 45047), (178, 2191, 44857)),
        ("sociopatterns/HighSchool2013_proximity_net.csv.gz", "table", *[(327, 5818, 188508)] * 2),
        ("sociopatterns/SFHH_tij.dat.gz", "table", (403, 9565, 70261), (402, 9550, 70242)),
        ("sociopatterns/workplace_InVS_tij.dat.zip", "table", (92, 755, 9827), (91, 751, 9816)),
        (
            "sociopatterns/ht2009_contact_list.dat.gz",
            "table",
            (113, 2196, 20818),
            (111, 2140, 20475),
        ),
        ("sociopatterns/tnet_malawi_pilot.csv.gz", "table", (86, 347, 102293), (84, 346, 102261)),
        ("layouts/out.opsahl-ucsocial.gz", "table", (1899, 13838, 59795), None),
        ("layouts/copenhagen_sms_edges.csv", "table", (568, 697, 24260), None),
        ("layouts/one_events.txt", "one", (4, 3, 6), None),
        ("layouts/haggle_intervals.dat", "haggle", (4, 3, 6), None),
        ("cabspotting_3days.tar.gz", "cabspotting", (504, 112091, 1258506), (501, 111758, 1257304)),
        ("kth/2014_01_01.csv.gz", "kth", (499, 12220, 49354), None),
    ],
)
def test_counts_of_real_traces(real_data, file, format, whole, core):
    assert counts(Recorded(path=real_data / file, format=format).read()) == whole
    if core:
        assert counts(Recorded(path=real_data / file, format=format, core=True).read()) == core


def test_real_floating_cars_and_metadata(real_data):
    assert Recorded(path=real_data / "layouts/sumo_fcd.xml.gz", format="sumo").read().size == 24
    path, metadata = (
        real_data / f"sociopatterns/highschool_2012{end}" for end in (".csv.gz", "_metadata.txt")
    )
    trace = Recorded(path=path, attributes=metadata, attribute_names="class,gender").read()
    table = pd.read_csv(path, sep="\t", header=None, dtype=str)
    classes = dict(zip([*table[1], *table[2]], [*table[3], *table[4]], strict=True))
    assert trace.attributes["class"] == [classes[name] for name in trace.ids]


@pytest.mark.parametrize(
    "names",
    [
        ["table", "sociopatterns", "konect", "intervals", "haggle", "one"],
        ["positions", "cabspotting", "sumo"],
    ],
)
def test_samples_of_one_walk_agree(names):
    first, *others = (rows(Recorded(name=f"sample_{name}").read().contacts) for name in names)
    assert len(first) > 50
    assert all(other == first for other in others)


def test_the_samples_are_what_their_script_makes(tmp_path):
    subprocess.run([sys.executable, SAMPLES.parent / "make_samples.py", tmp_path], check=True)
    made, kept = ({f.name: f.read_text() for f in at.rglob("*.*")} for at in (tmp_path, SAMPLES))
    assert made == kept


@given(st.lists(st.tuples(st.integers(0, 8), st.integers(0, 11), st.integers(1, 11)), min_size=1))
def test_the_core_is_the_largest_group_that_reaches_itself_in_time(listed):
    contacts = [(t, *sorted([i, (i + step) % 12])) for t, i, step in listed]
    reach = nx.empty_graph(12, nx.DiGraph)
    for source in range(12):
        reached = {source}
        for now in range(6):
            pairs = [{i, j} for t, i, j in contacts if t == now]
            reached = reached.union(*(pair for pair in pairs if pair & reached))
        reach.add_edges_from((source, device) for device in reached)
    time, first, second = np.array(contacts).T
    block = in_order(Block(time, first.astype(np.int32), second.astype(np.int32)))
    core = set(np.flatnonzero(core_devices(Trace(list("abcdefghijkl"), block, 8))))
    groups = list(nx.strongly_connected_components(reach))
    assert core in groups
    assert len(core) == max(map(len, groups))


@pytest.mark.parametrize(
    ("start", "end"),
    [
        (START + 90, START + 300),
        ("90s", "5min"),
        (datetime(2023, 11, 14, 23, 1, 30), "2023-11-15 00:05+01:00"),
    ],
)
def test_the_window_sets_time_zero_and_includes_its_end(start, end):
    table = pd.read_csv(SAMPLES / "contacts.csv")
    inside = table.time[table.time.between(START + 90, START + 300)]
    trace = sample(start=start, end=end).read()
    assert (trace.contacts.time // SECOND).tolist() == (inside - START - 90).tolist()
    assert trace.end == trace.contacts.time[-1] == 210 * SECOND


def test_a_subset_by_id_or_by_attribute():
    chosen = sample(attributes=SAMPLES / "people.csv", where={"group": "B"}).read()
    assert set(chosen.ids) <= set("1357")
    assert set(chosen.attributes["group"]) == {"B"}
    table = pd.read_csv(SAMPLES / "contacts.csv")
    assert len(chosen.contacts) == ((table.i % 2 == 1) & (table.j % 2 == 1)).sum()
    for keys in ({"devices": [1, 3, 5, 7]}, {"without": "0,2,4,6"}):
        assert rows(sample(**keys).read().contacts) == rows(chosen.contacts)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Class list\n\nRoom;ID\nP;1\nQ;0\nR;99\n", {"Room": ["Q", "P", *[""] * 6]}),
        ("99\tR\n1\tP\n0\tQ\n", {"column2": ["Q", "P", *[""] * 6]}),
        ("wer,raum\n1,P\n0,Q\n", {"raum": ["Q", "P", *[""] * 6]}),
    ],
)
def test_layouts_of_attributes(tmp_path, text, expected):
    (tmp_path / "people").write_text(text)
    assert sample(attributes=tmp_path / "people").read().attributes == expected


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"radius": 50}, "`radius` has no effect"),
        ({"start": "soon"}, "not a moment"),
        ({"start": 3600}, "A bare number is a time as in the file"),
        ({"start": "5min", "end": "2min"}, "no window"),
        ({"devices": [1, 99]}, "lists '99'"),
        ({"where": {"group": "A"}}, "needs `attributes`"),
        ({"where": {"grop": "A"}, "attributes": SAMPLES / "people.csv"}, "mean 'group'"),
        ({"attributes": SAMPLES / "positions.csv"}, "different row"),
    ],
)
def test_mistaken_keys(keys, message):
    with pytest.raises((InputError, ValidationError), match=message):
        sample(**keys).read()


def test_a_name_lends_its_options_to_a_users_copy():
    assert Recorded(name="kth", path=SAMPLES / "wifi.csv").read().size == 8


def test_settings_survive_a_dump():
    source = Recorded(
        name="sample_positions", time_unit="ms", columns="t=time", start="1min", end=START, bin=30
    )
    assert Source.parse(source.model_dump(mode="json")) == source


@pytest.mark.parametrize("shuffle", [[], ["link", "timeline"]])
def test_a_duration_is_the_window_that_end_gives(shuffle):
    for core in (False, True):
        by_end = sample(core=core, shuffle=shuffle, end="100s").build(Streams(1), None)
        by_duration = sample(core=core, shuffle=shuffle).build(Streams(1), 100 * SECOND)
        assert (by_duration.ids, by_duration.end) == (by_end.ids, by_end.end)
        assert replayed(by_duration) == replayed(by_end)
        assert by_end.size < sample().read().size


@pytest.mark.parametrize("shuffle", [[], ["link", "timeline"]])
def test_a_run_that_is_made_longer_keeps_its_devices_and_its_past(shuffle):
    source = sample(core=True, shuffle=shuffle)
    short, first, long = (
        source.build_changed(Streams(1), 100 * SECOND, end * SECOND) for end in (50, 100, 2000)
    )
    assert (short.ids, short.end, long.ids, long.end) == (
        first.ids,
        50 * SECOND,
        first.ids,
        2000 * SECOND,
    )
    for run in (short, first):
        assert replayed(run) == [row for row in replayed(long) if row[0] <= run.end]
    assert len(long.contacts) == len(sample(devices=first.ids).read().contacts)


def test_ties_depend_on_the_replicate_and_not_on_blocks(monkeypatch):
    one, other = (sample().build(Streams(1, replicate), None) for replicate in (0, 1))
    whole = replayed(one)
    assert whole != replayed(other)
    assert sorted(whole) == sorted(replayed(other))
    monkeypatch.setattr(traces, "BLOCK_SIZE", 2)
    assert replayed(one) == whole
    assert rows(Block.join(list(one.blocks(100 * SECOND)))) == [
        r for r in whole if r[0] >= 100 * SECOND
    ]


def test_statistics_of_a_small_trace():
    trace = Recorded(data=([0, 10, 40, 5, 20], list("aaabx"), list("bbbcy"))).read()
    assert trace.links().rate.tolist() == pytest.approx([3 / 40, 1 / 40, 1 / 40])
    facts = summary(trace)
    assert facts["burstiness"] == pytest.approx((10 - 20) / (10 + 20))
    assert (facts["components"], facts["largest_component"], facts["resolution"]) == (2, 3, None)
    assert (facts["degree"]["min"], facts["degree"]["max"]) == (1, 2)


@pytest.mark.parametrize(
    "convert",
    [
        lambda table: table,
        lambda table: table.to_dict("list"),
        lambda table: (table.time.to_numpy(), table.i.to_numpy(), list(table.j)),
        lambda table: table.to_numpy(float),
        lambda table: table.set_index(pd.to_datetime(table.pop("time"), unit="s", utc=True)),
        lambda table: table.assign(time=pd.to_timedelta(table.time - START, unit="s")),
        lambda table: table.astype({"i": "category", "j": str}).assign(note=[[1]] * len(table)),
    ],
)
def test_tables_from_python(convert):
    source = Source.parse({"kind": "trace", "data": convert(pd.read_csv(SAMPLES / "contacts.csv"))})
    assert rows(source.read().contacts) == rows(sample().read().contacts)
    assert list(source.inputs()) == [str(source.path)]


def test_a_missing_value_from_python_is_named():
    with pytest.raises(InputError, match="row 2: an empty cell in column 't'"):
        Recorded(data=([1, None], [1, 2], [2, 3])).read()


def test_a_users_function_is_a_source(monkeypatch):
    monkeypatch.setattr(Source, "kinds", dict(Source.kinds))

    @contact_source("star")
    def star(random, leaves: int = 3):
        return random.uniform(0, 100, leaves), np.zeros(leaves, int), np.arange(1, leaves + 1)

    source = Source.parse({"kind": "star", "leaves": 5})
    one, again, other = (source.build(Streams(1, replicate), None) for replicate in (0, 0, 1))
    assert counts(one) == (6, 5, 5)
    assert replayed(one) == replayed(again) != replayed(other)


def test_an_import_is_reused_until_its_content_or_options_change(tmp_path, monkeypatch):
    reads, read = [], importing.read
    monkeypatch.setattr(importing, "read", lambda options: reads.append(1) or read(options))
    monkeypatch.setattr(imports, "SLOW", 0)
    monkeypatch.setenv("DEVSIM_CACHE", str(tmp_path / "cache"))

    def in_a_new_process(**keys):
        imports._recent.clear()
        result = imports.imported(Recorded(path=path, **keys))
        return repr(result), len(reads)

    (path := tmp_path / "spans.csv").write_text("i,j,start,end\na,b,10,50\na,a,1,2\n")
    first, _ = in_a_new_process()
    assert in_a_new_process() == (first, 1)
    assert in_a_new_process(ping=5)[1] == 2
    for stored in (tmp_path / "cache").rglob("*.safetensors"):
        stored.write_bytes(stored.read_bytes()[:-50])
    assert in_a_new_process() == (first, 3)
    before = path.stat()
    path.write_text("i,j,start,end\na,b,10,90\na,a,1,2\n")
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert len(Recorded(path=path).read().contacts) == 4
