"""Fig. 5: the influence of one device, against the Laplacian kernel."""

import math
from collections.abc import Iterator
from typing import ClassVar, Literal

from pydantic import ConfigDict, Field

from devsim.reports import style
from devsim.reports.paper.drawing import band, having, named, time_axis, title
from devsim.reports.results import Results
from devsim.results.statistics import curve
from devsim.scenario.report import Drawing, Plot


class InfluencePanels(Plot):
    """The `influence` probe's readings of a few devices, with their prediction (Fig. 5)."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    kind: Literal["influence"] = "influence"
    device_metrics: ClassVar[tuple[str, ...]] = ("influence", "influence_kernel")
    devices: tuple[str, ...] = Field((), max_length=12)
    """The ids of the devices to show. By default the first four."""

    def draw(self, results: Results) -> Iterator[Drawing]:
        found = having(results.devices, self.device_metrics)
        for number, (variant, readings) in enumerate(found):
            present = [str(device) for device in readings["device"].unique()]
            devices = [device for device in self.devices if device in present] or present[:4]
            rows = math.ceil(len(devices) / 2)
            figure = style.new_figure(style.PAGE, 2.1 * rows)
            for k, device in enumerate(devices):
                axes = figure.add_subplot(rows, 2, k + 1)
                own = readings[readings["device"] == device]
                unit = time_axis(axes, own["time"].max())
                band(axes, curve(own, "influence", results.report.confidence), "simulated", unit)
                if len(kernel := curve(own, "influence_kernel")):
                    axes.plot(kernel["time"] / unit, kernel["mean"], "k--", label="kernel (Eq. 14)")
                axes.set(ylabel="influence of the source", ylim=(0, None), xmargin=0)
                title(axes, k, f"device {device}")
            figure.axes[0].legend()
            caption = (
                f"The share of the source's initial model in other models ({variant}): the mean of "
                f"{readings['replicate'].nunique()} runs with its confidence band, and what the "
                "Laplacian kernel predicts."
            )
            yield Drawing(named("influence-by-device", number), caption, figure)
