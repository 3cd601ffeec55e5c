"""The readings of one run or of a whole study."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, NamedTuple

import pandas as pd

from devsim.core import display
from devsim.core.errors import InputError, suggest
from devsim.results import curves, style
from devsim.results.display import readings_html
from devsim.results.grouping import Grouping
from devsim.results.manifest import Manifest
from devsim.results.notes import notes
from devsim.results.ranking import Ranking, rankings
from devsim.scenario.changes import changed
from devsim.scenario.report import ReportSettings

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from devsim.scenario.schema import Scenario


class Described(NamedTuple):
    """A variant as plain data, which needs neither its input files nor its plug-ins."""

    labels: Mapping[str, str]
    """Its label in each entry of `compare`."""
    settings: Mapping[str, Any]
    """Its scenario as JSON data, with every default filled in."""


@dataclass(repr=False, eq=False)
class Results:
    """Tidy tables of readings, with what is needed to draw and judge them."""

    metrics: pd.DataFrame
    """Columns `variant`, `replicate`, `time` (seconds), `metric` and `value`."""

    devices: pd.DataFrame
    """The same with `device`, for readings of single devices."""

    scenario: "Scenario | None"
    """None for results read back from a folder."""

    variants: Mapping[str, Described] = field(default_factory=dict)
    """By name, in the order of `compare`."""

    report: ReportSettings = field(default_factory=ReportSettings)

    manifest: Manifest | None = None
    """The record of a study. A lone `Simulation` has none."""

    def __repr__(self) -> str:
        runs = len(self.metrics[["variant", "replicate"]].drop_duplicates())
        return f"<Results of {runs} runs: {', '.join(self.metrics['metric'].unique())}>"

    def _repr_html_(self) -> str:
        return display.panel(repr(self).strip("<>").partition(":")[0], readings_html(self))

    @property
    def runs(self) -> pd.DataFrame:
        """A row for each run of a study: `variant`, `replicate`, `status`, `message`, `seconds`."""
        rows = [
            (run.variant, run.replicate, (end := run.outcome).status, end.message, end.seconds)
            for run in (self.manifest.runs if self.manifest else ())
        ]
        return pd.DataFrame(rows, columns=["variant", "replicate", "status", "message", "seconds"])

    @property
    def notes(self) -> list[str]:
        """What to know before trusting the numbers, such as that almost no exchange finished."""
        return notes(self)

    @property
    def layout(self) -> Grouping:
        labels = {name: variant.labels for name, variant in self.variants.items()}
        return Grouping.of(self.metrics["variant"].unique(), labels, self.report.rank)

    def reporting(self, changes: Mapping[str, Any]) -> "Results":
        """Return the same readings under other keys of `report`, such as `target_accuracy`."""
        results = replace(self, report=changed(self.report, changes))
        if "rank" in changes and "baseline" not in changes:
            results.report = changed(results.report, {"baseline": None})
        results.layout.check(results.report)
        return results

    def rankings(self) -> dict[str, Ranking]:
        """Return the variants in order of merit, by each criterion that the readings allow."""
        return rankings(self)

    def plot(self, metric: str | None = None, against: str = "time") -> "Figure":
        """Draw a metric's mean and confidence band, against time or a count such as `bytes`."""
        from matplotlib import pyplot

        measured = list(self.metrics["metric"].unique())
        if not measured:
            raise InputError("There are no readings yet. Run the simulation first.")
        for name in (metric, against):
            if name not in (None, "time", *measured):
                raise InputError(f"'{name}' was not measured. {suggest(str(name), measured)}")
        with style.styled():
            figure = pyplot.figure(layout="constrained")
            curves.draw(figure, self, metric or curves.worth_drawing(measured)[0], against)
        return figure
