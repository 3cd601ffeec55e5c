"""Users' text that looks like markup or a formula stays text in all that is written."""

import csv

import pytest

import devsim
from devsim.reports import page
from devsim.reports.figures import drawings
from tests.study.scenarios import devsim_process

NAMES = ["=1+1", "<script>a</script>", r"$\bad{$", "[/red]", "@x", "../up"]


@pytest.fixture
def trace(tmp_path):
    rows = [f"{t},{NAMES[t % 6]},{NAMES[(t + 1 + t // 6 % 2) % 6]}\n" for t in range(40)]
    (path := tmp_path / "<script>$_$.csv").write_text("t,i,j\n" + "".join(rows))
    return path


@devsim.probe("awkward_metrics")
def awkward_metrics(device):
    return dict.fromkeys([NAMES[0] + NAMES[1] + NAMES[2], "../../up"], 1.0)


def test_in_a_study(trace, tmp_path, monkeypatch):
    monkeypatch.setattr(page, "drawings", drawings)
    study = {
        "description": NAMES[1],
        "contacts": {"kind": "trace", "path": trace},
        "learning": {"model": "linear"},
        "probes": {"influence": {"points": 2}, "awkward_metrics": {"points": 2}},
        "compare": {NAMES[0] + NAMES[1] + NAMES[2]: {NAMES[2]: {}, NAMES[4]: {"seed": 1}}},
        "report": {"figures": [{"kind": "influence", "devices": NAMES[1:3]}]},
    }
    out = tmp_path / "results/out"
    assert set(devsim.run(study, out).devices["device"]) == set(NAMES)
    assert "<script>" not in (out / "report.html").read_text(encoding="utf-8")
    assert {file.parent for file in tmp_path.rglob("*.png")} == {out / "figures"}
    tables = [file.read_text(encoding="utf-8-sig") for file in out.glob("tables/*.csv")]
    cells = [cell for text in tables for row in csv.reader(text.splitlines()) for cell in row]
    assert "'@x" in cells and not any(cell.startswith(("=", "@")) for cell in cells)


def test_in_the_mixing_command(trace, tmp_path):
    ran = devsim_process("mixing", trace, "--replicates", 2, "--out", tmp_path / "out")
    assert ran.returncode == 0, ran.stderr
    assert sum(name in ran.stdout for name in NAMES) >= 3
