"""Where a run's arithmetic is done."""

from __future__ import annotations

from contextlib import AbstractContextManager, nullcontext
from typing import TYPE_CHECKING, NamedTuple, Self

from joblib import cpu_count

from devsim.core.errors import InputError
from devsim.scenario.schema import Scenario

if TYPE_CHECKING:
    from devsim.backends.gpu.processor import Gpu

DEVICES = ("cpu", "cuda")


class Hardware(NamedTuple):
    threads: int
    gpu: Gpu | None

    @classmethod
    def of(cls, device: str, threads: int | None = None) -> Self:
        """Find the device, or say why there is none. Only "cuda" loads torch."""
        if checked_device(device) == "cpu":
            return cls(threads or cpu_count(), None)
        from devsim.backends.gpu import processor

        return cls(threads or cpu_count(), processor.find())

    def turn(self) -> AbstractContextManager[object]:
        """Return the context in which no other thread uses the GPU."""
        return self.gpu.batcher.turn if self.gpu else nullcontext()


def checked_device(device: object) -> str:
    """Return the name of a device, which may be given as a `torch.device`."""
    if (name := str(device)) not in DEVICES:
        raise InputError(
            f"'{name}' is not a device that devsim uses. Write 'cpu', or 'cuda' for an NVIDIA GPU. "
            "CUDA_VISIBLE_DEVICES chooses among several."
        )
    return name


def refuse_unfit_for_gpu(scenario: Scenario) -> None:
    """Refuse users' probes that expect NumPy rows, even if an intervention brings them in."""
    if not scenario.learning:
        return
    for phase in scenario.phases():
        for probe in phase.probes.values():
            if probe.needs_models and not probe.runs_on_gpu:
                raise InputError(
                    f"'{probe.kind}' is written for the CPU's NumPy rows. Use the device 'cpu', or "
                    "make its class work on tensors and give it `runs_on_gpu = True`."
                )
