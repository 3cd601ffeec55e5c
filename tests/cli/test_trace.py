import json

import pandas as pd
import pytest
from typer.testing import CliRunner

from devsim.cli.trace import app
from devsim.contacts.recorded import Recorded
from devsim.core.errors import InputError
from devsim.core.places import bundled

SAMPLES = bundled("traces") / "samples"


def trace(*arguments):
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def info(*arguments):
    return json.loads(trace("info", *arguments, "--json"))


def test_info_counts_as_pandas_does():
    table = pd.read_csv(SAMPLES / "contacts.csv")
    facts = info(SAMPLES / "sociopatterns.tsv", "--columns", "t,i,j", "--core")
    assert facts["nodes"] == len({*table.i, *table.j})
    assert facts["links"] == table.groupby(["i", "j"]).ngroups
    assert facts["events"] == facts["rows"] == len(table)
    assert facts["span"] == table.time.max() - table.time.min()
    odd = info("sample_table", "--attributes", SAMPLES / "people.csv", "--where", "group=B")
    assert odd["dropped"] == {"of devices left out": (table.i * table.j % 2 == 0).sum()}


def test_info_in_words_and_a_figure(tmp_path):
    assert "2023-11-14 23:00:00 UTC" in trace(
        "info", "sample_table", "--figure", tmp_path / "a.png"
    )
    assert (tmp_path / "a.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize("name", ["sample_table", "sample_intervals"])
@pytest.mark.parametrize("out", ["a.csv", "a.csv.gz", "a.parquet", "a.one"])
def test_what_is_converted_reads_back(tmp_path, name, out):
    trace("convert", name, tmp_path / out)
    before = Recorded(name=name).read().contacts
    after = Recorded(path=tmp_path / out, format="one" if "one" in out else "table").read().contacts
    for column in ["time", "first", "second"] + ["until"] * (before.until is not None):
        assert getattr(after, column).tolist() == getattr(before, column).tolist()


def test_ids_stay_text_in_a_spreadsheet_and_come_back(tmp_path):
    (tmp_path / "in.csv").write_text('t,i,j\n0.5,=1+1,"a,b"\n2,-3,@x\n')
    trace("convert", tmp_path / "in.csv", tmp_path / "out.csv")
    written = pd.read_csv(tmp_path / "out.csv", dtype=str)
    assert {*written.i, *written.j} == {"'=1+1", "a,b", "-3", "'@x"}
    assert Recorded(path=tmp_path / "out.csv").read().ids == ["-3", "=1+1", "@x", "a,b"]


def test_convert_loses_no_file(tmp_path):
    (out := tmp_path / "out.csv").write_text("mine")
    with pytest.raises(InputError, match="--force"):
        trace("convert", "sample_table", out)
    assert out.read_text() == "mine"
    trace("convert", "sample_table", out, "--force")
    with pytest.raises(InputError, match="being read"):
        trace("convert", out, out, "--force")


def test_list_and_fetch():
    listed = {line.split()[0]: line for line in trace("list").splitlines()}
    assert "to fetch" in listed["highschool_2012"]
    assert "login" in listed["kth"]
    assert str(SAMPLES / "one.txt") in trace("fetch", "sample_one")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["info", "nowhere.csv"], "neither a file nor a name"),
        (["info", "sample_table", "--format", "gps"], "--format: .*'positions'"),
        (["info", "sample_one", "--ping", "0"], "--ping: .*at least"),
        (["convert", "sample_table", "out.xyz"], "--to"),
    ],
)
def test_mistakes(arguments, message):
    with pytest.raises(InputError, match=message):
        trace(*arguments)
