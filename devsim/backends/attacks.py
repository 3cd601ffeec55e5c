"""Carrying out attacks: on minibatches, and on messages before they go through the channels."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
from torch import Tensor

from devsim.adversaries.attack import Attack
from devsim.adversaries.defence import remember
from devsim.backends.carried import as_model, as_sent, names_of_models
from devsim.backends.device_views import DeviceViews
from devsim.backends.view import Poisoned, View
from devsim.core.arrays import Array, Floats
from devsim.learning.holdings import logit_offsets
from devsim.learning.minibatches import minibatch
from devsim.learning.objectives import IGNORED
from devsim.protocols.channels import UPDATES
from devsim.protocols.partial import Partial
from devsim.protocols.view import Peer

SAMPLES_AT_ONCE = 1000


class Attacks:
    """Attackers know one another: they remember only honest models, and ignore forged ones."""

    def __init__(self, views: DeviceViews, attacks: list[Attack | None]) -> None:
        self._views, self._attacks, self._call = views, attacks, views.call
        self._offsets: dict[tuple[int, int], Floats] = {}
        self.alter_samples = np.array([bool(one and one.defines("samples")) for one in attacks])
        self.omniscient = np.array(
            [bool(one and one.remembers and one.omniscient) for one in attacks]
        )
        for me, attack in zip(views, attacks, strict=True):
            if attack:
                me.seen_models = views.add_part(me, "seen")
                views.set_up(me, f"attack {attack.kind}", attack)
                me.poisoned = partial(self._minibatch, me) if self.alter_samples[me.index] else None

    def active(self, device: int, time: int) -> Attack | None:
        """Return the attack that a device is making at a time. The server, -1, makes none."""
        attack = self._attacks[device] if device >= 0 else None
        return attack if attack and attack.is_active(time) else None

    def involve(self, first: int, second: int) -> bool:
        return bool(self._attacks[first] or self._attacks[second])

    def _hook(self, hook: str, me: View, time: int, other: int, *arguments: Any) -> Any:
        attack = self._attacks[me.index]
        assert attack
        return self._call.of(attack, f"attack {attack.kind}", hook, me, time, other, *arguments)

    def _minibatch(self, me: View, number: int, time: int) -> Poisoned | None:
        if not self.active(me.index, time):
            return None
        task = self._views.population.models.task
        batch = self._altered(me, minibatch(task.sampler, me.index, number, time), time, number)
        if not (prior := task.settings.loss.class_prior):
            return Poisoned(batch, np.empty(0))
        held = task.holdings.of(me.index, time)
        key = me.index, len(held)
        if key not in self._offsets:  # An attacker counts the labels that it trains on.
            parts = np.split(held, range(SAMPLES_AT_ONCE, len(held), SAMPLES_AT_ONCE))
            labels = (self._altered(me, part, 0, -k)[1] for k, part in enumerate(parts))
            counts = sum(
                one[one >= 0].bincount(minlength=me.classes).cpu().numpy() for one in labels
            )
            self._offsets[key] = logit_offsets(np.asarray(counts, np.float64), prior)
        return Poisoned(batch, self._offsets[key])

    def _altered(self, me: View, samples: Array, time: int, number: int) -> tuple[Tensor, Tensor]:
        batch = self._views.population.models.general.batch(samples)
        found = self._hook("samples", me, time, number, *batch) if len(samples) else batch
        attack = self._attacks[me.index]
        self._call.run("samples", me, _check_samples, me, found, batch, owner=attack)
        return found[0], found[1]

    def forged(
        self, me: View, peer: Peer, message: Any, time: int, other: int, is_last: bool
    ) -> Any:
        """Return what a device sends in place of its protocol's message, which may be None."""
        attack = self.active(me.index, time)
        if not (attack and attack.forges_models and isinstance(message, Mapping)):
            return message
        remembered, forged = me.seen_models, dict(message)
        if self.omniscient[me.index]:
            me.seen_models = self._honest_models(time)
        try:
            insists = is_last and attack.defines("poison")
            for name in self._call.run("send", me, names_of_models, me, message, insists):
                if (value := self._poisoned(me, peer, name, message[name], time, other)) is None:
                    return None
                forged[name] = value
            return self._hook("send", me, time, other, peer, forged)
        finally:
            me.seen_models = remembered

    def _poisoned(
        self, me: View, peer: Peer, name: str, value: Tensor | Partial, time: int, other: int
    ) -> Tensor | Partial | None:
        if isinstance(value, Partial):
            gaps = 0 * me.row if name.startswith(UPDATES) else me.row
            whole = gaps.index_copy(0, value.places, value.values)
        else:
            whole = value.clone()
        model = self._hook("poison", me, time, other, peer, as_model(me, name, whole))
        if model is False:
            return None
        attack = self._attacks[me.index]
        self._call.run("poison", me, me.check_flat, model, "what it returns", owner=attack)
        sent = as_sent(me, name, model)
        return (
            value.replace(sent[value.places])
            if isinstance(value, Partial)
            else sent.to(value.dtype)
        )

    def _honest_models(self, time: int) -> dict[str, Tensor]:
        honest = (me for me in self._views if not self._attacks[me.index])
        return {me.id: self._views.with_timers_fired(me, time).snapshot() for me in honest}

    def takes_in(
        self, me: View, peer: Peer, models: list[Tensor], began: int, time: int, other: int
    ) -> bool:
        """Show a device the models that a message carries. Return whether it may merge them."""
        if not (attack := self._attacks[me.index]):
            return True
        if attack.remembers and (other < 0 or not self._attacks[other]):
            assert me.seen_models is not None
            remember(me.seen_models, peer, seen := models[0].clone(), attack.memory)
            self._hook("observe", me, time, other, peer, seen)
        theirs = self.active(other, began)
        is_forged = theirs and theirs.forges_models
        return not (attack.is_active(began) and (is_forged or not attack.takes_in_models))


def _check_samples(me: View, found: Any, given: tuple[Tensor, Tensor]) -> None:
    def forms(batch: Any) -> list[Any]:
        return [(one.dtype, one.shape[1:], len(one) - len(batch[0])) for one in batch]

    is_pair = isinstance(found, tuple | list) and all(isinstance(one, Tensor) for one in found)
    if not (is_pair and forms(found) == forms(given)):
        raise TypeError("it must return inputs and targets, of the types and shapes that it got")
    targets = found[1]
    if not targets.is_floating_point():
        wrong = targets[(targets >= me.classes) | ((targets < 0) & (targets != IGNORED))]
        if len(wrong):
            raise ValueError(f"the classes go from 0 to {me.classes - 1}, and one is {wrong[0]}")
