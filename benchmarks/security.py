"""Defended runs and DP-SGD: devsim against the plain loop doing the same.

    python -m benchmarks.security [JOB]...

The job is that of `learning`, from a common start. Ratios are of the simulation alone, warm.
"""

import sys
import tempfile
import time
import warnings
from functools import partial
from itertools import count
from pathlib import Path

import torch
from opacus import GradSampleModule
from opacus.accountants import RDPAccountant
from opacus.optimizers import DPOptimizer
from torch.func import functional_call
from torch.nn.functional import cross_entropy

import devsim
from benchmarks import learning, measure, plain_loop
from devsim.learning import privacy

SIGN_FLIP = {"groups": {"bad": {"devices": {"share": 0.1}, "attack": "sign_flip"}}}
JOBS = {
    "screen": ({}, {"defence": "screen"}),
    "screen, a tenth attacking": ({}, {"defence": "screen", **SIGN_FLIP}),
    "clipping, a tenth attacking": ({}, {"defence": "clipped_gossip", **SIGN_FLIP}),
    "DP-SGD": ({"hours": 24}, {"privacy": {"noise": 1.0, "clip": 1.0}}),
    "DP-SGD, the CNN": ({"hours": 2, "model": {"kind": "cnn"}}, {"privacy": {}}),
}


class Defended(plain_loop.Device):
    def __init__(self, numbers, start, *arguments):
        super().__init__(*arguments)
        self.number, self.start, self.distances = next(numbers), start, {}
        self.load(start)
        self.test = self.inputs[:32].clone(), self.labels[:32].clone()
        self.prior = (self.labels.bincount(minlength=10) + 0.01).log()
        self.bar = self.loss_at(start)

    @torch.no_grad()
    def loss_at(self, flat):
        parts = flat.split([tensor.numel() for tensor in self.tensors])
        named = zip(self.model.state_dict(), parts, self.tensors, strict=True)
        logits = functional_call(self.model, {k: v.view_as(t) for k, v, t in named}, self.test[0])
        return cross_entropy(logits + self.prior, self.test[1]).item()

    def screen(self, peer, own, other):
        a, b = own - self.start, other - self.start
        length, others = a.norm().item(), b.norm().item()
        if others > 3 * length + 2.4 or a.dot(b).item() < -0.1 * length * others:
            return 0
        return not self.loss_at(other) > self.bar

    def clipped_gossip(self, peer, own, other):
        distance = own.dist(other).item()
        self.distances[peer] = max(self.distances.pop(peer, 0), distance)
        known = [own.dist(self.start).item(), *list(self.distances.values())[-10:]]
        return min(sorted(known)[(len(known) - 1) // 2] / (distance or 1), 1)


def defended_merge(defence, are_attackers, a, b, now):
    rows = a.flat(), b.flat()
    is_honest = not (are_attackers[a.number] or are_attackers[b.number])
    if is_honest and rows[0].dist(rows[1]).item() < 1e-5:  # As at most contacts.
        return
    for me, peer, own, other in (a, b, *rows), (b, a, *rows[::-1]):
        if are_attackers[peer.number]:
            if are_attackers[me.number]:
                continue
            other = 2 * peer.start - other
        if trust := getattr(me, defence)(peer, own, other):
            me.load(own.lerp(other, trust / 2))


class Private(plain_loop.Device):
    def __init__(self, everyone, *arguments):
        super().__init__(*arguments)
        self.model, self.accountant = GradSampleModule(self.model), RDPAccountant()
        expected = min(32, len(self.labels))
        self.rate = expected / max(len(self.labels), 1)
        self.optimizer = DPOptimizer(
            self.optimizer, noise_multiplier=1.0, max_grad_norm=1.0, expected_batch_size=expected
        )
        self.optimizer.attach_step_hook(self.accountant.get_optimizer_hook_fn(self.rate))
        everyone.append(self)

    def train(self, source=None):
        batch = (torch.rand(len(self.labels)) < self.rate).nonzero().flatten()
        cross_entropy(self.model(self.inputs[batch]), self.labels[batch]).backward()
        self.optimizer.step()
        self.optimizer.zero_grad(set_to_none=True)


def plain_seconds(job, arrays, keys, simulation):
    """With privacy, they include one reading of every device's epsilon."""
    if defence := keys.get("defence"):
        start = torch.nn.utils.parameters_to_vector(simulation.devices[0].model.parameters())
        merge = partial(
            defended_merge, defence, simulation.devices[0].population.groups.is_attacker
        )
        return plain_loop.run(job, arrays, "cpu", partial(Defended, count(), start.detach()), merge)
    devices = []
    loop = plain_loop.run(job, arrays, "cpu", partial(Private, devices))
    began = time.perf_counter()
    for device in devices if job["reads_epsilon"] else ():
        device.accountant.get_epsilon(1e-5)
    return loop + time.perf_counter() - began


def row(name, folder):
    size, more = JOBS[name]
    keys = learning.scenario_of(size, folder)
    keys["learning"] |= {"init": "shared", "privacy": more.get("privacy")}
    keys |= {key: value for key, value in more.items() if key != "privacy"}
    start = devsim.Simulation(devsim.load(keys))
    job, arrays = learning.describe(keys, start)
    start.fork().run("1h")
    simulation = start.fork()
    privacy._divergence.cache_clear()
    warm = measure.seconds(simulation.run)
    job, trials = job | {"protocol": "average", "reads_epsilon": False}, {}
    for threads in (1, 2):
        torch.set_num_threads(threads)
        trials[threads] = plain_seconds(job | {"end": job["end"] / 20}, arrays, keys, start)
    torch.set_num_threads(min(trials, key=trials.get))
    loop = plain_seconds(job | {"reads_epsilon": True}, arrays, keys, start)
    return (
        f"{name}, {job['end'] / 3600:.3g} h",
        f"{loop:.1f} s",
        f"{warm:.2f} s",
        f"{loop / warm:.1f}x",
    )


def main(names=()):
    warnings.filterwarnings("ignore", "Full backward hook|Optimal order")
    with tempfile.TemporaryDirectory() as folder:
        rows = (row(name, Path(folder)) for name in names or JOBS)
        measure.table(("job", "plain", "devsim", "ratio"), rows)


if __name__ == "__main__":
    main(sys.argv[1:])
