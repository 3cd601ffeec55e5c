"""The bundled scenarios of the paper, made tiny, and what their figures show."""

import numpy as np
import pandas as pd
import pytest

import devsim
from devsim.reports import style
from tests.diffusion.networks import random_contacts

CONTACTS = pd.DataFrame(random_contacts(10, 200, seed=0) * [60, 1, 1], columns=["t", "i", "j"])
TRACE = {"kind": "trace", "data": CONTACTS}
TINY_LEARNING = {"learning.dataset": "digits", "learning.model": "linear"}


def drawn(name, changes):
    results = devsim.run(devsim.load(name, changes, quick=True), jobs=1, progress=False)
    (plot,) = results.report.figures
    with style.styled():
        (drawing,) = plot.draw(results)
        drawing.figure.draw_without_rendering()
    return results, drawing


def lines(axes):
    return {line.get_label(): line.get_ydata() for line in axes.lines}


def mean(table, query):
    return table.query(query).groupby("time").value.mean()


def test_fig3_draws_every_variant_under_its_own_label():
    changes = {"contacts.graph.nodes": 60, "replicates": 1, "duration": 2, "probes.ipr.points": 4}
    results, drawing = drawn("paper/fig3", changes)
    panels = results.report.figures[0].panels
    shown = {name for panel in panels for name in (panel.curves | panel.baselines).values()}
    assert shown == set(results.variants)
    for panel, axes in zip(panels, drawing.figure.axes, strict=True):
        assert axes.get_xscale() == axes.get_yscale() == "log"
        for label, name in (panel.curves | panel.baselines).items():
            read = mean(results.metrics, f"variant == '{name}' and metric == 'ipr_excess'")
            np.testing.assert_allclose(lines(axes)[label], read.iloc[1:])


def test_fig4_has_a_row_for_each_trace():
    traces = {"long": {}, "short": {"duration": "1h"}}
    changes = {"contacts": TRACE, "compare.trace": traces, "replicates": 1, "probes.ipr.points": 4}
    results, drawing = drawn("paper/fig4", changes)
    axes = drawing.figure.axes
    assert [a.get_title("left") for a in axes[2:4]] == ["(c) long: both", "(d) short: structure"]
    assert len({label for a in axes[:3] for label in lines(a)}) == 10
    read = mean(results.metrics, "variant == 'short, link+timeline' and metric == 'ipr_excess'")
    np.testing.assert_allclose(lines(axes[5])["link+timeline"], read.iloc[1:])


def test_fig5_shows_the_chosen_devices():
    results, drawing = drawn("paper/fig5", {"replicates": 2, "probes.influence.every": 2})
    for label, metric in ("simulated", "influence"), ("kernel (Eq. 14)", "influence_kernel"):
        read = mean(results.devices, f"device == '25' and metric == '{metric}'")
        np.testing.assert_allclose(lines(drawing.figure.axes[3])[label], read)


def test_figs_2_and_6_show_the_same_runs():
    changes = TINY_LEARNING | {
        "learning.partition.samples": 200,
        "learning.init": {"kind": "pretrained", "extra_samples": 100, "max_epochs": 3, "seed": 1},
        "probes.residual.every": 2,
        "replicates": 2,
    }
    (two, means), (six, spread) = drawn("paper/fig2", changes), drawn("paper/fig6", changes)
    assert two.metrics.equals(six.metrics)
    rows = six.devices.query("metric == 'residual_superposed'").groupby("time").value
    label = "impulse and steps, kernel"
    np.testing.assert_allclose(lines(means.figure.axes[0])[label], rows.mean())
    np.testing.assert_allclose(lines(spread.figure.axes[1])[label], rows.median())
    kept = six.metrics.query("metric == 'accepted_steps' and time == 10").value
    assert [line.get_ydata()[-1] for line in spread.figure.axes[0].lines] == kept.tolist()


def test_the_prediction_plots_crossings_and_counts_the_runs_without_one():
    changes = TINY_LEARNING | {
        "contacts": TRACE,
        "duration": "3h",
        "learning.clock.mean_interval": "5min",
        "probes": {"ipr": {"points": 10}, "accuracy": {"points": 10}},
        "compare": {"protocol": ["average", "isolated"]},
        "report.baseline": None,
    }
    results, drawing = drawn("paper/training", changes)
    mix, learn = results.report.figures[0].times(results).loc["average", 0]
    accuracy = mean(results.metrics, "variant == 'average' and metric == 'accuracy'")
    excess = mean(results.metrics, "variant == 'average' and metric == 'ipr_excess'")
    assert np.interp(learn, accuracy.index, accuracy) == pytest.approx(0.6)
    assert np.interp(mix, excess.index, np.log(excess)) == pytest.approx(np.log(0.02))
    assert "1 of 2 runs are left out" in drawing.caption
