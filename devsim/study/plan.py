"""The runs that a scenario asks for, checked and sized before any of them starts."""

import logging
import re
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cache
from hashlib import sha256
from typing import NamedTuple, Self

from devsim.core.code import Code
from devsim.core.errors import InputError
from devsim.core.fingerprint import fingerprint
from devsim.learning.datasets import forget_loaded
from devsim.results.manifest import Manifest, Run, VariantRecord
from devsim.scenario import document
from devsim.scenario.resolved import resolved, run_settings
from devsim.scenario.schema import Scenario
from devsim.scenario.variants import Variant, variants
from devsim.simulation import Estimate, estimate
from devsim.simulation.estimates import refuse_beyond
from devsim.study import machine, plugins
from devsim.study.identity import code_of, identity, users_kinds
from devsim.study.progress import progress

log = logging.getLogger(__name__)

MOST_RUNS = 100_000


class Shard(NamedTuple):
    number: int
    of: int

    @classmethod
    def parse(cls, text: str) -> Self:
        match = re.fullmatch(r"\s*(\d{1,9})\s*/\s*(\d{1,9})\s*", text)
        if not match or not 1 <= int(match[1]) <= int(match[2]):
            raise InputError(f"--shard {text}: Write I/N with I from 1 to N, such as 3/8.")
        return cls(int(match[1]), int(match[2]))


WHOLE = Shard(1, 1)


@dataclass(frozen=True)
class Prepared:
    variant: Variant
    inputs: Mapping[str, str]
    identity: str
    estimate: Estimate
    code: Code


class Job(NamedTuple):
    prepared: Prepared
    replicate: int

    @property
    def id(self) -> str:
        return f"{self.prepared.identity}-{self.replicate}"

    def __str__(self) -> str:
        return f"'{self.prepared.variant.name}', replicate {self.replicate}"


class Plan:
    """Making one raises `InputError` for any variant that could not be built."""

    def __init__(self, scenario: Scenario, show_progress: bool = True) -> None:
        expanded = variants(scenario)
        if (count := sum(variant.scenario.replicates for variant in expanded)) > MOST_RUNS:
            raise InputError(
                f"This study has {count:,} runs, over the limit of {MOST_RUNS:,}. "
                "Lower replicates, or compare fewer values."
            )
        self.scenario = scenario
        sized = []
        if any(users_kinds(variant.scenario) for variant in expanded):
            forget_loaded()
        with progress("Checking the variants", show_progress) as update:
            for variant in expanded:
                sized.append((variant, *_inputs_and_size(variant)))
                update(len(sized) / len(expanded))
        once = cache(fingerprint)  # After all the building, which may fill the user's own caches.
        self.variants = [
            Prepared(
                v,
                inputs,
                identity(v.scenario, inputs),
                size,
                code_of(v.scenario, size.outputs, once),
            )
            for v, inputs, size in sized
        ]
        self.runs = [Job(v, r) for v in self.variants for r in range(v.variant.scenario.replicates)]
        for note in self.notes():
            log.info("%s", note)

    def jobs(self, shard: Shard = WHOLE) -> list[Job]:
        """Return a shard's share of the distinct runs, every variant's first replicate first."""
        distinct: dict[str, Job] = {}
        for job in self.runs:
            distinct.setdefault(job.id, job)
        share = list(distinct.values())[shard.number - 1 :: shard.of]
        return sorted(share, key=lambda job: job.replicate)

    def notes(self) -> list[str]:
        return list(dict.fromkeys(note for v in self.variants for note in v.estimate.notes))

    def manifest(self) -> Manifest:
        inputs = {path: digest for v in self.variants for path, digest in v.inputs.items()}
        code = {str(plugin.path): sha256(plugin.source).hexdigest() for plugin in plugins.loaded()}
        return Manifest(
            description=self.scenario.description or "",
            started=datetime.now(UTC).isoformat(timespec="seconds"),
            versions=machine.versions(),
            hardware=machine.hardware(),
            inputs=inputs | code,
            notes=self.notes(),
            scenario=document.dump(resolved(self.scenario)),
            report=self.scenario.report.model_dump(mode="json"),
            variants=[
                VariantRecord(
                    name=name, labels=labels, settings=run_settings(scenario), code=v.code
                )
                for v in self.variants
                for name, labels, scenario in [v.variant]
            ],
            runs=[
                Run(id=job.id, variant=job.prepared.variant.name, replicate=job.replicate)
                for job in self.runs
            ],
        )


def refuse_too_large(prepared: Prepared, room: float, on_gpu: bool = False) -> None:
    size = prepared.estimate
    model = f" with {size.parameters:,} parameters each" if size.parameters else ""
    run = f"A run of '{prepared.variant.name}' ({size.devices:,} devices{model})"
    refuse_beyond(room, size.gpu_memory if on_gpu else size.memory, run, on_gpu)


def _inputs_and_size(variant: Variant) -> tuple[dict[str, str], Estimate]:
    try:
        return variant.scenario.inputs(), estimate(variant.scenario)
    except InputError as error:
        if not variant.labels:
            raise
        raise InputError(f"In variant '{variant.name}': {error}") from error
