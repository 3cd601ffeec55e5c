"""Calling a protocol's hooks: seeded if they draw, and with a user's mistake traced to its line."""

import inspect
import random
import re
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch

from devsim.adversaries import attack, defence
from devsim.adversaries.attack import Attack
from devsim.adversaries.defence import Defence
from devsim.backends.cpu import Cpu
from devsim.backends.view import View
from devsim.core.devices import ByDevice
from devsim.core.errors import InputError
from devsim.core.seeding import held, may_draw
from devsim.core.settings import Component
from devsim.core.sources import is_users_file
from devsim.core.time import readable
from devsim.protocols.protocol import HOOKS, Protocol

_NO_SUCH = r"`me` has no \1. Keep values of your own in me.state"


class HookCalls:
    def __init__(
        self,
        protocols: ByDevice[Protocol],
        parts: Sequence[Component],
        hardware: Cpu,
        model_draws: bool,
    ) -> None:
        protocol = protocols.values[0]
        self._protocol, self._parts, self._hardware = protocol, parts, hardware
        hooks = [{hook: getattr(one, hook) for hook in HOOKS} for one in protocols.values]
        self._hooks = [hooks[place] for place in protocols.index.tolist()]
        self.defined = {hook for hook in HOOKS if protocol.defines(hook)}
        self.is_users = not all(one.is_built_in() for one in (protocol, *parts))
        draws = protocol.draws_globally or may_draw([type(one) for one in (protocol, *parts)])
        self.are_seeded = draws or (self.is_users and model_draws)
        """Whether each call gets the global generators to itself, and so runs in one thread."""

    def __call__(self, hook: str, me: View, time: int, other: int, *arguments: Any) -> Any:
        me.event = hook, time, other
        return self.run(hook, me, self._hooks[me.index][hook], me, *arguments)

    def of(
        self,
        part: Attack | Defence,
        name: str,
        hook: str,
        me: View,
        time: int,
        other: int,
        *given: Any,
    ) -> Any:
        """Call a hook of an attack or a defence, with its own state, even within another hook."""
        outer = me.enter((f"{part.kind} {hook}", time, other), name, isinstance(part, Attack))
        try:
            return self.run(hook, me, getattr(part, hook), me, *given, owner=part)
        finally:
            me.leave(outer)

    def run(
        self,
        hook: str,
        me: View,
        work: Callable[..., Any],
        *arguments: Any,
        owner: Component | None = None,
    ) -> Any:
        """Do a hook's work, or check what it has returned."""
        try:
            if not self.are_seeded:
                return work(*arguments)
            with self._hardware.seeded(me.key(f"global {getattr(work, '__name__', '')}")):
                return work(*arguments)
        except Exception as error:
            raise self._mistake(hook, me, error, owner or self._protocol) from error
        finally:
            if self.is_users:
                me.copy = None  # NumPy can change the weights without torch's counting it.

    def _mistake(self, hook: str, me: View, error: Exception, owner: Component) -> InputError:
        frames = traceback.extract_tb(error.__traceback__)
        places = [(f.filename, f.lineno) for f in frames if is_users_file(f.filename)]
        file, line = places[-1] if places else self._definition(hook, owner)
        where = f"on device {me.id} at {readable(me.event[1])}"
        cause = re.sub(r"'View' object has no attribute ('\w+').*", _NO_SUCH, str(error))
        return InputError(
            f"{file}, line {line}: The hook '{hook}' of '{owner.kind}' failed {where}, "
            f"with {type(error).__name__}: {cause.rstrip('.')}."
        )

    def bad_state(self, me: View, error: TypeError) -> InputError:
        return InputError(
            f"{self._some_hook()} has put something into a list or dict in the state of device "
            f"{me.id}, but {error}."
        )

    def _some_hook(self) -> str:
        """Begin a message on a mistake that cannot be traced to one call."""
        owner = next(one for one in (self._protocol, *self._parts) if not one.is_built_in())
        file, line = self._definition("receive", owner)
        return f"{file}, line {line}: A hook of '{owner.kind}'"

    def _definition(self, hook: str, owner: Component) -> tuple[str, int]:
        """Return where the user defines a hook, or else another."""
        names = hook, "combine", *HOOKS, "transmit", *attack.HOOKS, *defence.HOOKS
        found = [inspect.unwrap(getattr(type(owner), name, len)) for name in names]
        found[1:1] = [getattr(type(one), "transmit", len) for one in self._parts if hook == "send"]
        codes = [function.__code__ for function in found if inspect.isfunction(function)]
        code = next((code for code in codes if is_users_file(code.co_filename)), codes[0])
        return code.co_filename, code.co_firstlineno

    @contextmanager
    def watching_generators(self) -> Iterator[None]:
        """Raise if the hooks draw from a global generator in a way that their code did not show."""
        if self.are_seeded or not self.is_users:
            yield
            return
        before = _generator_states()
        yield
        if _generator_states() != before:
            raise InputError(
                f"{self._some_hook()} draws from a global generator by way of a library. Draw with "
                "me.random, or give the protocol `draws_globally = True`, so that devsim seeds "
                "each call."
            )


def _generator_states() -> tuple[object, ...]:
    with held():
        _, key, position, *_ = np.random.mtrand._rand.get_state()
        of_torch = torch.get_rng_state().numpy().tobytes()
        return of_torch, np.asarray(key).tobytes(), int(position), random.getstate()


def check_answer(answer: object) -> None:
    if answer is None:
        raise TypeError("it must return True or False")
