"""A plug-in whose probe counts its readings, and sends one signal where a file asks for it."""

import os
from pathlib import Path

import devsim
from devsim.study import task


class Saboteur(devsim.Probe):
    kind: str = "saboteur"
    orders: str = ""
    """A folder. Its file `strike` holds the replicate, the second, a signal and its target."""

    needs_models = False

    def attach(self, population, impulse):
        # With a tiny --checkpoint-every, a run saves after each eighth, whatever the clock says.
        task.MOST_SLICES, task.LEAST_WORK_PER_SAVE = 8, 0

    def read(self, population):
        folder, here = (
            Path(self.orders),
            [str(population.streams.replicate), str(population.now // 10**9)],
        )
        with (folder / "readings").open("a") as log:
            print(*here, os.getpid(), file=log)
        for strike in folder.glob("strike*"):
            *when, signal, target = strike.read_text().split()
            if when == here:
                strike.unlink()
                pids = {"self": os.getpid(), "parent": os.getppid(), "group": -os.getpgrp()}
                os.kill(pids[target], int(signal))
                break
        yield devsim.Reading("second", population.now // 10**9)
