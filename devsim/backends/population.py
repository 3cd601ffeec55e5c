"""All the devices of a run, as the engine and probes see them."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from devsim.adversaries.attack import Attack
from devsim.contacts.network import Block, Network
from devsim.core.arrays import Array, Floats
from devsim.core.devices import ByDevice, Groups
from devsim.core.errors import DivergedError, InputError
from devsim.core.state import State
from devsim.core.streams import Streams
from devsim.core.threads import Threads
from devsim.core.time import NEVER, readable
from devsim.diffusion.groups import pool
from devsim.diffusion.merging import MixingWeight, mix
from devsim.protocols.protocol import Protocol

if TYPE_CHECKING:
    from devsim.backends.store import ModelStore

ONLINE = "devices_online"
ATTACKED = "attacks/since"


class Population:
    """The devices' models, and whatever else is kept for each device."""

    def __init__(
        self,
        network: Network,
        protocols: ByDevice[Protocol],
        attacks: ByDevice[Attack | None],
        groups: Groups,
        models: ModelStore | None,
        state: State,
        streams: Streams,
        threads: Threads,
    ) -> None:
        self.network = network
        self.size = network.size
        self.protocols, self.groups = protocols, groups
        self.protocol = protocols.values[0]
        """All are of its kind, and groups may differ from it in their options."""
        self.state = state
        self.streams = streams
        self.threads = threads
        self.has_models = models is not None
        self.online = np.ones(self.size, np.bool_)
        self.state_of: Callable[[int], dict[str, Any]] = lambda _: {}
        """Returns a device's `me.state`, where the protocol is the user's or runs through hooks."""
        self.replaces_models = False
        """Whether some defence does, as an aggregator does."""
        self._models = models
        self._resets: Any = (
            models.task.optimizers.array(lambda own: own.reset_on_merge) if models else []
        )
        self.resets_optimizers = bool(np.any(self._resets))
        self._followers: dict[str, Floats] = {}
        self._now = state.get_or_create("now", lambda: np.array([-1]))
        self._failures: list[tuple[int, int]] = []
        self.attacked_since, self.ever_attacks = NEVER, np.full(self.size, False)
        self.attacks = attacks
        if attacks.any(bool) or ATTACKED in state:
            self._note_attacks()
        if models and models.task.privacy and models.task.privacy.epsilon:
            self.counter("steps_declined")

    @property
    def now(self) -> int:
        """The last instant whose events are all done: -1 before the run starts."""
        return int(self._now[0])

    @now.setter
    def now(self, time: int) -> None:
        self._now[0] = time

    @property
    def models(self) -> ModelStore:
        if self._models is None:
            raise InputError("This scenario has no models. Give it a `learning` section.")
        return self._models

    @property
    def model_bytes(self) -> int:
        """What it takes to send a model, without its frozen part."""
        return self.models.task.layout.shared_bytes if self.has_models else 0

    def sample_counts(self, devices: Array, times: Array | int) -> Array:
        """Return the samples that devices have by these times. Without learning each counts 1."""
        if self.has_models:
            return self.models.task.sample_counts(devices, times)
        return np.asarray(~self.groups.is_relay[devices], np.int64)

    @property
    def kernel_coefficient(self) -> float | None:
        return self.protocol.kernel_coefficient if self.protocols.is_uniform else None

    @property
    def has_followers(self) -> bool:
        return bool(self._followers)

    def counter(self, name: str) -> Array:
        """Return a running count, as an array of one number. It is recorded with every reading."""
        return self.state.zeros(f"count/{name}", 1, np.float64)

    def decline_steps(self, count: int) -> None:
        """Count steps that the clocks asked for, and that were not taken."""
        if count:
            self.counter("steps_declined")[0] += count
            self.counter("train_steps")[0] -= count

    @property
    def counts_online(self) -> bool:
        """Whether devices can be offline, or could at some earlier time."""
        return f"count/{ONLINE}" in self.state

    def counters(self) -> dict[str, float]:
        return {
            name.removeprefix("count/"): float(count[0])
            for name, count in self.state.arrays.items()
            if name.startswith("count/")
        }

    def follow(self, name: str, make: Callable[[], Floats], since: int = 0) -> Floats:
        """Return an array, a row for each device, that is merged just as the models are.

        It must have been in place from the time `since`, or it would have missed contacts.
        """

        def make_in_time() -> Floats:
            if self.now >= since:
                raise InputError(
                    f"'{name}' has to follow the run from {readable(since)} on, so it cannot be "
                    f"added or changed at {readable(self.now)}. Put it in the scenario."
                )
            return make()

        self._followers[name] = self.state.get_or_create(f"follower/{name}", make_in_time)
        return self._followers[name]

    def mix(self, contacts: Block, first: MixingWeight, second: MixingWeight) -> None:
        """Move each end of each contact by its share of the way toward the other."""
        if self.has_models:
            self.models.mix(contacts, first, second)
        self.mix_followers(contacts, first, second)

    def mix_followers(self, contacts: Block, first: MixingWeight, second: MixingWeight) -> None:
        """Record the shares of a rule that has moved the models itself."""
        for rows in self._followers.values():
            mix(rows, contacts, first, second, self.threads)

    def pool(self, devices: Array, shares: Floats) -> None:
        """Give `devices` their weighted mean. `shares` has a share for each, and sums to 1."""
        if self.has_models:
            self.models.pool(devices, shares)
        for rows in self._followers.values():
            pool(rows, devices, shares)

    def move_followers(self, senders: Array, shares: Floats, weights: Floats) -> None:
        """Record that each device has moved by its weight toward the senders' weighted mean."""
        for rows in self._followers.values():
            rows += weights[:, None] * (shares @ rows[senders] - rows)

    def reset_optimizers(self, devices: Array) -> None:
        """Clear the optimisers of devices that have merged, if the scenario says so."""
        if self.resets_optimizers:
            self.models.reset_optimizers(devices[np.take(self._resets, devices)])

    def diverged(self, time: int, device: int) -> None:
        """Note that a device's weights stopped being finite."""
        self._failures.append((int(time), int(device)))

    def _note_attacks(self) -> None:
        """From the first attack on, weights that are not finite are an outcome, and no error."""
        since = self.state.get_or_create(ATTACKED, lambda: np.full(self.size, NEVER))
        starts = self.attacks.array(lambda one: max(one.start, self.now, 0) if one else NEVER)
        since[:] = np.where(since <= self.now, since, starts)
        self.attacked_since, self.ever_attacks = int(since.min()), since < NEVER

    def check_finite(self) -> None:
        """Raise for the earliest such note: work is not done in order of time."""
        if self.has_models:
            self._failures += self.models.late_failures()
        self._failures = [one for one in self._failures if one[0] < self.attacked_since]
        if self._failures:
            time, device = min(self._failures)
            raise DivergedError(
                f"The weights of device {self.network.ids[device]} stopped being finite at "
                f"{readable(time)}. Lower learning.optimizer.lr or the initial gain, or delay "
                "training with learning.clock.start."
                + " Or else check the protocol's hooks."
                * (not self.protocol.is_built_in())
            )
