"""The key `learning.privacy`, and what it spends according to Opacus's RDP accountant."""

import logging
from bisect import bisect_left
from collections.abc import Callable
from functools import cache, lru_cache
from typing import Any

import numpy as np
from pydantic import Field, PositiveFloat

from devsim.core.errors import InputError
from devsim.core.settings import Settings

MOST_STEPS = 2**40

TINY = 1e-6
"""Added to a gradient's length before it is divided by, as Opacus does."""


class Privacy(Settings):
    """DP-SGD (Abadi et al., arXiv 1607.00133), which protects each sample. It records `epsilon`.

    It needs the extra `privacy`. A sample joins a minibatch with the chance `batch_size` over the
    number that its device holds.
    """

    noise: float = Field(1.0, ge=0.01, le=1e6)
    """The standard deviation of the noise on a minibatch's summed gradient, over `clip`."""
    clip: PositiveFloat = 1.0
    """The greatest length of one sample's gradient."""
    delta: float = Field(1e-5, gt=0, lt=1)
    """That of (epsilon, delta)."""
    epsilon: PositiveFloat | None = None
    """A target. A device takes no step that would bring it past this. It does not set `noise`."""
    count_noise: float | None = Field(None, ge=0.01, le=1e6)
    """Release each device's count of each class once, with noise of this standard deviation.

    The loss `balanced`, and protocols that weigh by samples, need this. `epsilon` includes it.
    """

    def spent(self, rate: float, steps: int) -> float:
        """Return the epsilon of a device that has sampled at this rate for so many steps."""
        releases = [(rate, self.noise, steps)] * bool(steps)
        releases += [(1.0, self.count_noise, 1)] if self.count_noise else []
        if not (releases and rate):
            return 0.0
        orders = _opacus().RDPAccountant.DEFAULT_ALPHAS

        def at(place: int) -> float:
            order = orders[place]
            divergence = sum(count * _divergence(q, noise, order) for q, noise, count in releases)
            return divergence + _conversion(order, self.delta)

        return max(_least(at, len(orders)), 0.0)

    def most_steps(self, rate: float) -> int:
        """Return how many steps stay within the target. It is -1 if the counts alone do not."""
        if self.epsilon is None:
            return MOST_STEPS
        target = self.epsilon
        return bisect_left(range(MOST_STEPS), True, key=lambda k: self.spent(rate, k) > target) - 1


def _least(values: Callable[[int], float], count: int) -> float:
    """Epsilon falls and then rises with the order. Each order is slow to compute, and a bound."""
    return values(bisect_left(range(count - 1), True, key=lambda k: values(k + 1) >= values(k)))


@cache
def _opacus() -> Any:
    root = logging.getLogger()
    handlers, level = root.handlers[:], root.level
    try:
        import opacus.accountants.analysis.rdp
    except ImportError:
        raise InputError("learning.privacy needs devsim's extra `privacy`. Install it.") from None
    root.handlers[:] = handlers  # Importing it sets up logging, which would print each note twice.
    root.setLevel(level)
    return opacus.accountants


@lru_cache(maxsize=2**20)
def _divergence(rate: float, noise: float, order: float) -> float:
    compute = _opacus().analysis.rdp.compute_rdp
    return float(compute(q=rate, noise_multiplier=noise, steps=1, orders=[order])[0])


@cache
def _conversion(order: float, delta: float) -> float:
    """Return what is added to a divergence. Opacus warns unless the best order is an inner one."""
    convert = _opacus().analysis.rdp.get_privacy_spent
    return float(convert(orders=[order] * 3, rdp=[np.inf, 0, np.inf], delta=delta)[0])
