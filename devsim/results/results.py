"""The readings of one run or of a whole study."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

import pandas as pd

from devsim.scenario.report import ReportSettings

if TYPE_CHECKING:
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
