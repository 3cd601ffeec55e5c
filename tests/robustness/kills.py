"""Kill a study at random moments, and resume it: `python -m tests.robustness.kills KILLS [KIND]`.

Each command is a fork of this process, so that it is killed at work and not while it imports.
"""

import multiprocessing
import os
import random
import signal
import sys
import tempfile
import time
from pathlib import Path

import devsim
from devsim.reports import page
from tests.study.scenarios import LEARNING, MIXING, WEIGHTS, assert_same

LONGER = MIXING | WEIGHTS | {"duration": 10_000, "probes": {"ipr": {"points": 30}}}
STUDIES = {
    "mixing": (LONGER, 1),
    "learning": (LEARNING | WEIGHTS, 1),
    "workers": (LONGER | {"duration": 2_000_000}, 2),
}


def command(study, jobs, out):
    os.setpgid(0, 0)
    devsim.run(study, out, jobs=jobs, checkpoint_every="1ms", progress=False)


def is_killed(study, jobs, out, patience):
    process = multiprocessing.get_context("fork").Process(target=command, args=(study, jobs, out))
    process.start()
    os.setpgid(process.pid, process.pid)  # The child may not have got that far.
    process.join(patience)
    if process.exitcode is None:
        os.killpg(process.pid, signal.SIGKILL)
        process.join()
    assert process.exitcode in (0, -signal.SIGKILL)
    return process.exitcode != 0


def finished(out):
    return {(file, file.stat().st_mtime_ns) for file in out.glob("runs/[!.]*")}


def names(out):
    return {file.relative_to(out) for file in out.rglob("*") if ".locks" not in file.parts}


def main(wanted, kind, scratch):
    study, jobs = STUDIES[kind]
    os.environ["OMP_NUM_THREADS"] = "1"  # Torch's threads do not survive a fork.
    page.drawings = lambda *_: ()  # They would draw nearly all the kills.
    expected = devsim.run(study, scratch / "unbroken", jobs=1, progress=False)
    began = time.monotonic()
    is_killed(study, jobs, scratch / "timed", None)
    length, luck, kills, resumed = time.monotonic() - began, random.Random(0), 0, 0
    while kills < wanted:
        out = Path(tempfile.mkdtemp(dir=scratch))
        kept = set()
        while is_killed(study, jobs, out, luck.uniform(0, length) if kills < wanted else None):
            kills += 1
            resumed += any(out.glob("checkpoints/[!.]*"))
            assert kept <= (kept := finished(out)), "a finished run was lost or repeated"
        assert kept <= finished(out)
        assert_same(devsim.read(out), expected)
        assert names(out) == names(scratch / "unbroken"), names(out) ^ names(scratch / "unbroken")
    print(f"{kills} kills, {resumed} of them with a checkpoint to resume from")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(int(sys.argv[1]), (*sys.argv, "mixing")[2], Path(folder))
