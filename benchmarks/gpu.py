"""Learning on a GPU: devsim against the plain PyTorch loop on the same GPU.

    DEVSIM_TEST_DATA=... python -m benchmarks.gpu [mlp] [cnn] [appendix]

A ratio compares the simulations alone, warm. The plain loop runs one replicate, and its time is
multiplied by their number. It keeps torch's defaults, which include TF32 in convolutions; devsim
does not. A whole study is `devsim.run`, with building the runs and gathering their tables.
"""

import sys
import tempfile
import threading
from pathlib import Path

import torch
from torch.utils.flop_counter import FlopCounterMode

import devsim
from benchmarks import measure, plain_loop
from benchmarks.learning import HOUR, describe, operations, scenario_of
from devsim.backends.gpu import processor
from devsim.learning.isolation import single_threaded

JOBS = {"mlp": {"replicates": 10}, "cnn": {"model": {"kind": "cnn"}}}


def seconds(gpu, work):
    """Time `work` up to the end of all that it queued."""
    wait = torch.get_device_module(gpu.place).synchronize
    wait()
    return measure.seconds(lambda: (work(), wait()))


def product_rate(gpu, size=8192):
    """Return the operations a second of a large float32 matrix product, without TF32."""
    with gpu.arithmetic(tf32=False):
        matrix = torch.rand(size, size)
        return 2 * size**3 / min(seconds(gpu, lambda: matrix @ matrix) for _ in range(3))


def run_side_by_side(gpu, simulations):
    waiting, ended = list(simulations), threading.Semaphore(0)

    def work():
        try:
            waiting.pop().run()
        finally:
            ended.release()

    with single_threaded(), gpu.batcher.members(work, len(waiting)):
        for _ in simulations:
            ended.acquire()
    assert all(simulation.now == simulation.end for simulation in simulations)


def study(gpu, scenario):
    """Return the seconds that a whole study takes, and its readings."""
    results = []
    whole = seconds(gpu, lambda: results.append(devsim.run(scenario, device="cuda")))
    assert set(results[0].runs.status) == {"finished"}
    return whole, results[0].metrics


def high_school(gpu, name, folder):
    scenario = devsim.load(keys := scenario_of(JOBS[name], folder))
    count = scenario.replicates
    warm = devsim.Simulation(scenario, device="cuda").run("3h")  # Captures the graph, and holds it.
    simulations = [devsim.Simulation(scenario, k, device="cuda") for k in range(count)]
    took = seconds(gpu, lambda: run_side_by_side(gpu, simulations))
    job, arrays = describe(keys, warm)
    job["protocol"] = keys["protocol"]
    plain_loop.run(job | {"end": HOUR / 4}, arrays, gpu.place)
    loop = count * plain_loop.run(job, arrays, gpu.place)
    whole, _ = study(gpu, scenario)
    cells = f"{name} x {count}", f"{loop:.1f} s", f"{took:.2f} s", f"{loop / took:.1f}x"
    return *cells, f"{whole:.1f} s", operations(simulations[0], job) / took


def appendix(gpu, name, folder):
    """Appendix A. Its two reference models are trained once, on the CPU, and then cached."""
    mnist = {"learning.dataset": scenario_of({}, folder)["learning"]["dataset"]}
    scenario, first = devsim.load("paper/fig2", mnist), []
    setup = seconds(gpu, lambda: first.append(devsim.Simulation(scenario, device="cuda").run(0)))
    whole, metrics = study(gpu, scenario)
    device = first[0].devices[0]
    with FlopCounterMode(display=False) as counter:
        device.model(torch.zeros(1, 1, 28, 28))
    steps = metrics.query("metric == 'train_steps'").groupby("replicate").value.max().sum()
    judged = 2 * steps * len(device.population.models.task.held_out)
    cells = f"Appendix A x {scenario.replicates}", "", "", ""
    rate = judged * counter.get_total_flops() / whole
    return *cells, f"{whole:.1f} s, after {setup:.1f} s to set up", rate


def main(names):
    if not torch.cuda.is_available():
        print("no GPU")
        return
    gpu = processor.find()
    rate = product_rate(gpu)
    print(f"{gpu.name}, {rate / 1e12:.1f} TFLOP/s in float32\n")

    def row(name, folder):
        torch.cuda.reset_peak_memory_stats()
        *cells, reached = (appendix if name == "appendix" else high_school)(gpu, name, folder)
        return *cells, f"{reached / rate:.0%}", f"{torch.cuda.max_memory_allocated() / 1e6:.0f} MB"

    header = "job", "plain", "devsim", "ratio", "whole study", "of product rate", "peak GPU memory"
    with tempfile.TemporaryDirectory() as folder:
        measure.table(header, (row(name, Path(folder)) for name in names or [*JOBS, "appendix"]))


if __name__ == "__main__":
    main(sys.argv[1:])
