"""Bring a result folder up to date with a plan."""

import logging
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from devsim.core.errors import InputError
from devsim.core.time import SECOND, Duration
from devsim.results.folder import Folder
from devsim.results.manifest import Manifest, Outcome
from devsim.simulation.hardware import Hardware, checked_device, refuse_unfit_for_gpu
from devsim.study import local, machine
from devsim.study.claim import claimed, writing
from devsim.study.cluster import on_cluster
from devsim.study.plan import WHOLE, Job, Plan, Shard, refuse_too_large
from devsim.study.progress import progress
from devsim.study.task import RunTask
from devsim.study.wanted import Wanted

log = logging.getLogger(__name__)

START_SECONDS = {False: 2.0, True: 6.0}
"""What starting workers costs, without learning and with it. Importing torch is the difference."""

USABLE_MEMORY = 0.85
"""The share of free memory that workers fill, since a run's size is only an estimate."""


@dataclass(frozen=True)
class Options:
    """How a study is carried out. Only `mix_code`, and the device by rounding, change a result."""

    jobs: int | None
    cluster: Any
    shard: Shard
    reuse: Sequence[Path]
    checkpoint_every: float
    """In seconds of wall time. Zero for no checkpoints."""
    progress: bool
    device: str
    mix_code: bool
    """Whether stored runs and checkpoints that other code computed are used all the same."""

    @classmethod
    def checked(
        cls,
        jobs: int | None = None,
        cluster: Any = None,
        shard: str | None = None,
        reuse: str | Path | Sequence[str | Path] = (),
        checkpoint_every: object = None,
        progress: bool = True,
        device: str = "cpu",
        mix_code: bool = False,
    ) -> Self:
        if jobs is not None and jobs < 1:
            raise InputError(f"--jobs {jobs}: Give 1 or more cores, or leave it out to use all.")
        paths = [reuse] if isinstance(reuse, str | Path) else reuse
        folders = [Path(path).expanduser() for path in paths]
        for path in folders:
            if not ((path / "runs").is_dir() or Folder(path).has_tables()):
                raise InputError(f"--reuse {path}: It has no runs. Give a result folder.")
        every = Duration.parse(checkpoint_every or 0) / SECOND
        if cluster is None:
            Hardware.of(device)  # Refuses now if there is no GPU. A cluster's are on its workers.
        share = Shard.parse(shard) if shard else WHOLE
        return cls(jobs, cluster, share, folders, every, progress, checked_device(device), mix_code)


def carry_out(plan: Plan, folder: Folder, options: Options) -> Manifest:
    """Compute the runs that a folder lacks, and return its manifest as it then stands.

    The tables are gathered unless other shards still have runs to do.
    """
    jobs = plan.jobs(options.shard)
    stored = folder.stored().union(*(Folder(path).stored() for path in options.reuse))
    refuse_unfit([job for job in jobs if job.id not in stored], options)
    wanted = Wanted(plan.manifest(), options.mix_code)
    with claimed(folder, wanted, options.shard):
        _reuse({job.id for job in jobs}, options.reuse, folder, wanted)
        missing = _missing(jobs, folder)
        ended = _compute(missing, folder, options) if missing else {}
        with writing(folder):
            return _conclude(folder, ended, options.shard)


def refuse_unfit(jobs: Sequence[Job], options: Options) -> None:
    """Refuse runs that the device cannot do, or that do not fit on this machine."""
    free = machine.free_memory()
    for prepared in {job.prepared.identity: job.prepared for job in jobs}.values():
        if options.device == "cuda":
            refuse_unfit_for_gpu(prepared.variant.scenario)
        if options.cluster is None:
            refuse_too_large(prepared, free)
    if options.cluster is None and _uses_gpu(jobs, options):
        from devsim.backends.gpu import processor

        largest = max((job.prepared for job in jobs), key=lambda one: one.estimate.gpu_memory)
        refuse_too_large(largest, processor.find().room(largest.estimate.gpu_memory), on_gpu=True)


def _uses_gpu(jobs: Sequence[Job], options: Options) -> bool:
    return options.device == "cuda" and any(job.prepared.estimate.gpu_memory for job in jobs)


def share_out(jobs: Sequence[Job], most_cores: int | None) -> tuple[int, int]:
    """Return how many runs to do at once on this machine, and the threads of each."""
    cores = most_cores or machine.cores()
    sizes = [job.prepared.estimate for job in jobs]
    fitting = int(USABLE_MEMORY * machine.free_memory() // max(max(s.memory for s in sizes), 1))
    workers = max(1, min(cores, len(jobs), fitting))
    saving = sum(size.seconds for size in sizes) * (1 - 1 / workers)
    if most_cores is None and saving < START_SECONDS[any(size.parameters for size in sizes)]:
        workers = 1
    return workers, max(1, min(cores, machine.cores()) // workers)


def _reuse(runs: set[str], others: Sequence[Path], folder: Folder, wanted: Wanted) -> None:
    outdated = {}
    for path in others:
        if not Folder(path).stored() and not Folder(path).table_file("devices").exists():
            log.info("%s has neither runs/ nor devices.parquet, so no run of it is whole.", path)
        for run, outcome, readings in Folder(path).runs(runs - folder.stored()):
            if changes := wanted.changes(run, outcome):
                outdated[run] = changes
            else:
                folder.store(run, outcome, readings)
    if again := [outdated[run] for run in sorted(outdated.keys() - folder.stored())]:
        changed = ", ".join(dict.fromkeys(name for names in again for name in names))
        log.info(
            "Earlier runs that are computed again: %d. Changed since: %s.", len(again), changed
        )


def _missing(jobs: Sequence[Job], folder: Folder) -> list[Job]:
    missing = [job for job in jobs if not folder.load(job.id)]
    if done := len(jobs) - len(missing):
        log.info("%d of %d runs are already done, and are kept.", done, len(jobs))
    return missing


def _compute(jobs: Sequence[Job], folder: Folder, options: Options) -> dict[str, Outcome]:
    """Store each run as it ends, and return how each ended."""
    by_id = {job.id: job for job in jobs}
    ended, told = {}, set[str]()
    with progress(f"0/{len(jobs)} runs", options.progress) as update:
        share = _ShareDone(jobs, update)
        with closing(_dispatch(jobs, folder, options, share.report)) as finishing:
            for run, (outcome, readings) in finishing:
                ended[run] = outcome
                if readings is not None:
                    folder.store(run, outcome, readings)
                if outcome.status != "finished":
                    cause = "as above." if outcome.message in told else outcome.message
                    log.warning("The run of %s, %s: %s", by_id[run], outcome.status, cause)
                    told.add(outcome.message)
                share.end(run)
    return ended


def _dispatch(
    jobs: Sequence[Job], folder: Folder, options: Options, report: local.Report
) -> local.Finishing:
    tasks = {job.id: _task(job, folder, options) for job in jobs}
    folder.checkpoint(jobs[0].id).parent.mkdir(exist_ok=True)
    if options.cluster is not None:
        return on_cluster(options.cluster, tasks, report)
    if _uses_gpu(jobs, options):
        from devsim.study.gpu import side_by_side, side_by_side_runs

        count = side_by_side(jobs, USABLE_MEMORY)
        return side_by_side_runs(tasks, count, options.jobs or machine.cores(), report)
    if options.device == "cuda":
        log.info("These runs have no models, so they take the CPU.")
    workers, threads = share_out(jobs, options.jobs)
    if workers == 1:
        return local.here(tasks, threads, report)
    return local.in_workers(tasks, workers, threads, report)


def _task(job: Job, folder: Folder, options: Options) -> RunTask:
    return RunTask(
        job.prepared.variant.scenario,
        job.replicate,
        job.prepared.inputs,
        job.prepared.estimate.seconds,
        folder.checkpoint(job.id).absolute() if options.checkpoint_every else None,
        options.checkpoint_every,
        job.prepared.code,
        options.mix_code,
        options.device if job.prepared.estimate.gpu_memory else "cpu",
    )


def _conclude(folder: Folder, ended: dict[str, Outcome], shard: Shard) -> Manifest:
    manifest, stored = folder.manifest(), folder.stored()
    runs = [run.ending(ended.get(run.id, run.outcome)) for run in manifest.runs]
    manifest = manifest.model_copy(update={"runs": runs, "gathered": False})
    if any(run.id not in stored and run.outcome.status != "failed" for run in runs):
        folder.write_manifest(manifest)
        return manifest
    if shard == WHOLE:
        folder.sweep()
    return folder.gather(manifest)


class _ShareDone:
    """The share of a study that is done, with each run weighed by its estimated time."""

    def __init__(self, jobs: Sequence[Job], update: Any) -> None:
        self._weights = {job.id: max(job.prepared.estimate.seconds, 1e-3) for job in jobs}
        self._total = sum(self._weights.values())
        self._fractions = dict.fromkeys(self._weights, 0.0)
        self._done, self._ended = 0.0, 0
        self._update = update

    def report(self, run: str, fraction: float) -> None:
        if fraction >= self._fractions[run]:
            self._done += (fraction - self._fractions[run]) * self._weights[run]
            self._fractions[run] = fraction
        self._update(self._done / self._total, f"{self._ended}/{len(self._weights)} runs")

    def end(self, run: str) -> None:
        self._ended += 1
        self.report(run, 1.0)
