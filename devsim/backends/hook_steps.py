"""Training steps, one at a time, with a protocol's hooks around them."""

from functools import partial

import numpy as np
import torch
from torch import Tensor

from devsim.backends.device_views import DeviceViews
from devsim.backends.hook_calls import check_answer
from devsim.backends.modules import Gradient
from devsim.backends.view import View
from devsim.learning.minibatches import Steps

HOOKS = {"wants_step", "loss", "gradient", "after_step", "after_tick", "on_timer"}
"""Those that have to be called around or between a device's steps."""


class HookSteps:
    def __init__(self, views: DeviceViews) -> None:
        self._views, self._population = views, views.population
        self._call, self._defined = views.call, views.call.defined
        self._skipped = np.zeros(views.population.size, np.int64)
        self.have_hooks = bool(HOOKS & self._defined)
        if "wants_step" in self._defined:
            views.population.counter("steps_declined")

    def take_all(self, steps: Steps) -> None:
        torch.get_num_threads()  # Makes a new thread adopt the limit that the run has set.
        for step in zip(
            steps.device.tolist(), steps.time.tolist(), steps.number.tolist(), strict=True
        ):
            self.take(*step)

    def take(self, device: int, time: int, number: int) -> None:
        me = self._views.at(device, time)
        if self._agrees_to_step(me, time, number):
            self._apply(me, time, number, self._gradient(me, time, number))
        else:
            self._skipped[device] += 1

    def _agrees_to_step(self, me: View, time: int, number: int) -> bool:
        if not me.can_pay():
            return False
        if "wants_step" not in self._defined:
            return True
        answer = self._call("wants_step", me, time, number)
        self._call.run("wants_step", me, check_answer, answer)
        return bool(answer)

    def begin(self, device: int, time: int, number: int) -> None:
        me = self._views.at(device, time)
        if "gradient" in me.own:
            return
        me.own["gradient"] = []
        if self._agrees_to_step(me, time, number):
            values, spans, *changes = self._gradient(me, time, number)
            me.own["gradient"] = [values.clone(), [[s.start, s.stop] for s in spans], *changes]

    def end(self, device: int, time: int, number: int) -> None:
        me = self._views.at(device, time)
        if not (found := me.own.pop("gradient")):
            self._skipped[device] += 1
            return
        values, spans, *changes = found
        self._apply(me, time, number, Gradient(values, [slice(*s) for s in spans], *changes))

    def drop(self, device: int) -> None:
        self._views[device].own.pop("gradient", None)

    def _gradient(self, me: View, time: int, number: int) -> Gradient:
        def objective(outputs: Tensor, targets: Tensor, weights: Tensor) -> Tensor:
            me.differentiable = weights.clone()  # That row is reused for the next device.
            try:
                loss = self._call("loss", me, time, number, outputs, targets)
            finally:
                me.differentiable = None
            return self._call.run("loss", me, _mean_loss, loss)  # type: ignore[no-any-return]

        models = self._population.models
        own_loss = objective if "loss" in self._defined else None
        gradient = me.gradient_on(number, time, own_loss)
        if "gradient" not in self._defined:
            return gradient
        values = self._call("gradient", me, time, number, gradient.values)
        self._call.run("gradient", me, me.check_flat, values, "the gradient that it returns")
        values = values.detach().to(me.row.dtype).contiguous()
        return gradient._replace(values=values, spans=models.general.trained)

    def _apply(self, me: View, time: int, number: int, gradient: Gradient) -> None:
        models, device = self._population.models, me.index
        take = partial(models.general.apply, device, number, gradient, me.rate_at(time))
        if models.is_guarded:
            steps = Steps(np.array([time]), np.array([device], np.int32), np.array([number]))
            models.guarded(steps, take, np.full(models.size, np.nan))
        else:
            take()
        models.steps_taken[device] += 1
        me.copy = None
        if "after_step" in self._defined:
            self._call("after_step", me, time, number)
        if "after_tick" in self._defined and (number + 1) % models.task.steps_per_tick[device] == 0:
            self._call("after_tick", me, time, number)
        self._views.check_finite(me, time)

    def count(self) -> None:
        """Bring the running counts up to date."""
        self._population.decline_steps(int(self._skipped.sum()))
        self._skipped[:] = 0
        for me in (me for me in self._views if me.uncounted_steps):
            self._population.counter("train_steps")[0] += me.uncounted_steps
            me.uncounted_steps = 0


def _mean_loss(loss: object) -> Tensor:
    if not (isinstance(loss, Tensor) and loss.requires_grad):
        raise TypeError("it must return a tensor that depends on `outputs` or on me.weights")
    return loss.mean()
