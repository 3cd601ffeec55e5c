import runpy
from pathlib import Path

import pandas as pd
import pytest

import devsim
from tests.explore.scenarios import MARKUP, small


def test_the_tutorial_runs_and_its_claims_hold(capsys):
    names = runpy.run_path(str(Path(__file__).parents[2] / "docs" / "what_if.py"))
    accuracy, branches, repeated = names["accuracy"], names["branches"], names["repeated"]
    assert len(capsys.readouterr().out.splitlines()) == len(branches)
    repeated.metrics = repeated.metrics.query("replicate == 0")
    wanted = accuracy(branches["hubs offline"].results)
    pd.testing.assert_series_equal(accuracy(repeated), wanted, check_exact=True)


@pytest.fixture
def scenario():
    rows = pd.DataFrame({"t": [0, 60, 600], "i": [MARKUP, "b", "c"], "j": ["b", "c", MARKUP]})
    contacts = {"kind": "trace", "data": rows}
    return small({"description": MARKUP, "duration": None, "contacts": contacts})


def shown(value):
    html = value._repr_html_()
    assert "<img src=x" not in html
    return html


def test_a_scenario_shows_what_was_given(scenario):
    assert "mean_interval: 10min" in shown(scenario)
    assert "&lt;img" in shown(scenario)


def test_a_trace_shows_its_size_and_activity(scenario):
    html = shown(scenario.contacts.read().noting(MARKUP))
    assert "3 devices over 10 min" in html
    assert html.count("v-40.0") == 3


def test_a_simulation_shows_its_changes_and_readings(scenario):
    simulation = devsim.Simulation(scenario)
    assert "no readings yet" in shown(simulation)
    html = shown(simulation.run(100).intervene(offline=[MARKUP]))
    assert all(part in html for part in ("offline", "&lt;img", "accuracy", "image/png"))


def test_results_show_each_variant_as_text(scenario):
    results = devsim.Simulation(scenario).run().results
    results.metrics["variant"] = MARKUP
    assert "&lt;img" in shown(results)
