import subprocess
import sys

import pytest

import devsim
from devsim import InputError
from devsim.study import plugins
from tests.study.scenarios import MIXING

NOTEBOOK = """
import torch, devsim
from tests.study.scenarios import LEARNING, assert_same

SHARE = 0.25

class Net(torch.nn.Module):
    def __init__(self, classes):
        super().__init__()
        self.layer = torch.nn.Linear(64, classes)

    def forward(self, x):
        return self.layer(x.flatten(1))

class Mine(devsim.Model):
    kind: str = "mine"

    def build(self, shape, classes):
        return Net(classes)

@devsim.protocol("timid")
def timid(own, peer, scale: float = 1.0):
    return own + SHARE * scale * (peer - own)

@devsim.probe("size")
def size(device):
    return device.model.layer.weight.detach().norm()

study = devsim.load(
    LEARNING, {"learning.model": "mine", "protocol": "timid", "probes.size.every": 2}
)
remote = devsim.run(study, jobs=2)
assert set(remote.runs["status"]) == {"finished"}, remote.runs["message"][0]
assert "size" in set(remote.metrics["metric"])
assert_same(remote, devsim.run(study, jobs=1))
"""

PROBE = """
import devsim

LEVEL = {level}

def helper():
    return LEVEL {operator} 1

class Level(devsim.Probe):
    kind: str = "level"
    fail: bool = False
    needs_models = False

    def read(self, population):
        yield devsim.Reading("level", helper() / (not self.fail))
{more}
"""


def define(folder, level=1, operator="+", more=""):
    (folder / "mine.py").write_text(PROBE.format(level=level, operator=operator, more=more))
    devsim.load_plugin(folder / "mine.py")
    return MIXING | {"probes": {"level": {"every": 2}}}


def test_kinds_defined_in_a_notebook_work_in_workers(request):
    # As in a notebook, `__main__` has no file that a worker could import.
    ran = subprocess.run(
        [sys.executable, "-c", NOTEBOOK], cwd=request.config.rootpath, capture_output=True
    )
    assert ran.returncode == 0, ran.stderr.decode()


def test_a_failing_variant_is_reported_with_its_line_and_stops_no_other(tmp_path):
    study = define(tmp_path) | {"compare": {"probes.level.fail": [True, False]}}
    results = devsim.run(study)
    assert results.runs["status"].tolist() == ["failed"] * 2 + ["finished"] * 2
    assert 'mine.py", line 15' in results.runs["message"][0]
    assert set(results.metrics["variant"]) == {"fail=false"}
    with pytest.raises(devsim.DevsimError, match=r"(?s)Every run failed.*ZeroDivisionError"):
        devsim.run(study | {"compare": {"probes.level.fail": [True]}})


@pytest.mark.parametrize("broken", ["def f(:", "import no_such_module", "open('no such file')"])
def test_a_broken_plugin_is_told_by_file_and_line(tmp_path, broken):
    (tmp_path / "broken.py").write_text(f"x = 1\n{broken}\n")
    with pytest.raises(InputError, match=r"broken.py, line 2: "):
        devsim.load_plugin(tmp_path / "broken.py")


def test_an_installed_package_adds_kinds_by_entry_point(tmp_path, monkeypatch):
    source = PROBE.format(level=1, operator="+", more="").replace('= "level"', '= "installed"')
    (tmp_path / "their_kinds.py").write_text(source)
    (record := tmp_path / "theirs-1.dist-info").mkdir()
    (record / "METADATA").write_text("Name: theirs\nVersion: 1\n")
    (record / "entry_points.txt").write_text("[devsim.plugins]\ntheirs = their_kinds\n")
    monkeypatch.syspath_prepend(tmp_path)
    plugins.load_installed.cache_clear()
    assert set(devsim.run(MIXING | {"probes": "installed"}).metrics["metric"]) >= {"level"}
