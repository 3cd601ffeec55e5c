import shutil

import pooch
import pytest

import devsim
from devsim.core.places import bundled
from devsim.explore import access as access_module
from devsim.explore.access import Access
from devsim.scenario.variants import variants
from tests.explore.scenarios import small

SAMPLE = bundled("traces") / "samples" / "contacts.csv"
BASE = {"contacts": {"kind": "trace", "name": "sample_table"}}


@pytest.fixture
def access(monkeypatch):
    monkeypatch.setattr(pooch, "retrieve", lambda *_: pytest.fail("a download started"))
    access = Access(small())
    yield access
    access.close()


def admit(access, data):
    for variant in variants(access.scenario(BASE | data)):
        access.check(variant.scenario)


def naming(path):
    trace, edges = {"kind": "trace", "path": path}, {"kind": "edge_list", "path": path}
    return [
        {"contacts": trace},
        {"contacts": BASE["contacts"] | {"attributes": path}},
        {"duration": 5, "contacts": {"kind": "synthetic", "graph": edges}},
        {"learning": {"dataset": {"kind": "arrays", "path": path}}},
        {"learning": {"dataset": {"kind": "mnist", "root": path}}},
        {"compare": {"contacts": [trace]}},
        {"compare": {"contacts. path": [path]}},
        {"compare": {"contacts.path": {"label": path}}},
        {"compare": {"cases": {"a": {}, "b": {"contacts.attributes": path}}}},
        {"interventions": [{"at": 1, "set": {"contacts.path": path}}]},
        {"compare": {"interventions": [[{"at": 1, "set": {"contacts": trace}}]]}},
    ]


@pytest.mark.parametrize("which", range(len(naming(""))))
def test_a_server_file_is_refused_alike_whether_or_not_it_exists(access, tmp_path, which):
    private = shutil.copy(SAMPLE, tmp_path / "private.csv")
    climbing = f"{'../' * 12}{private}"
    messages = set()
    for path in (private, tmp_path / "absent.csv", climbing, f"{bundled('traces')}/{climbing}"):
        with pytest.raises(devsim.InputError, match="reads only the files") as refusal:
            admit(access, naming(str(path))[which])
        messages.add(str(refusal.value))
    assert len(messages) == 1


def test_a_validated_scenario_is_checked_too(access, tmp_path):
    private = shutil.copy(SAMPLE, tmp_path)
    with pytest.raises(devsim.InputError, match="reads only the files"):
        access.check(devsim.load({"contacts": {"kind": "trace", "path": private}}))


def test_files_named_at_launch_are_allowed_but_not_their_neighbours(tmp_path):
    first, second, third = (str(shutil.copy(SAMPLE, tmp_path / f"{k}.csv")) for k in range(3))
    contacts = {"kind": "trace", "path": first}
    access = Access(
        devsim.load({"contacts": contacts, "compare": {"contacts.path": [first, second]}})
    )
    admit(access, {"contacts": contacts | {"path": second}})
    with pytest.raises(devsim.InputError, match="reads only the files"):
        admit(access, {"contacts": contacts | {"path": third}})
    access.close()


@pytest.mark.parametrize(
    "data",
    [
        {"contacts": {"kind": "trace", "name": "malawi"}},
        {"contacts": {"kind": "trace", "name": "kth"}},
        {"learning": {"dataset": "cifar10"}},
        {"learning": {}, "compare": {"learning.dataset": ["digits", "cifar10"]}},
    ],
)
def test_nothing_is_downloaded(access, data):
    with pytest.raises(devsim.InputError, match="downloads nothing"):
        admit(access, data)


@pytest.mark.parametrize("name", ["../../up.csv", "C:\\Users\\me\\up.csv", "..", "", "a\0b" * 200])
def test_an_upload_stays_in_its_folder(access, name):
    path = access.store(name, SAMPLE.read_bytes())
    assert list(access.uploads.iterdir()) == [path]
    admit(access, {"contacts": {"kind": "trace", "path": path.name}})


def test_an_upload_never_replaces_one_that_a_run_may_read(access):
    paths = [access.store("t.csv", content) for content in (b"one", b"two", b"one")]
    assert [path.read_bytes() for path in paths] == [b"one", b"two", b"one"]
    assert paths[0] == paths[2]


def test_one_tab_cannot_read_the_uploads_of_another(access):
    other = Access(small())
    path = other.store("t.csv", SAMPLE.read_bytes())
    with pytest.raises(devsim.InputError, match="reads only the files"):
        admit(access, {"contacts": {"kind": "trace", "path": str(path)}})
    other.close()
    assert not path.exists()


def test_uploads_are_limited_each_and_in_all(access, monkeypatch):
    monkeypatch.setattr(access_module, "MOST_UPLOADED", 10)
    with pytest.raises(devsim.InputError, match="files of up to"):
        access.store("large", b"x" * 11)
    for number in range(4):
        access.store(str(number), b"x" * 10)
    with pytest.raises(devsim.InputError, match="files of up to"):
        access.store("one more", b"x")
