"""Robust aggregators. They need many models at once, which a device collects in an inbox."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from pydantic import Field, NonNegativeInt

from devsim.adversaries.defence import Defence, remember
from devsim.core.arrays import Floats, kernel, on_host
from devsim.core.time import HOUR, NEVER, SECOND, Duration, Interval
from devsim.protocols.view import Me, Peer

if TYPE_CHECKING:
    from torch import Tensor

FEW_MODELS = 16
"""Up to this many, exchanging neighbours sorts each weight faster than `torch.sort` does."""

WEISZFELD_STEPS = 100


class Aggregator(Defence, ABC):
    """The protocol gets the aggregate of the device's model and those in its inbox.

    The inbox has the latest model of each recent peer. Nothing is merged until it holds enough.
    Under a server, the server takes the aggregate in place of its mean.
    """

    peers: int = Field(4, ge=1, le=1000)
    """How many distinct peers the inbox holds."""
    attackers: NonNegativeInt = 1
    """How many of the models may be poisoned: the f of the literature."""
    max_age: Interval | None = Duration(HOUR)
    """A model that arrived longer ago is left out, since it would undo learning. Null keeps all."""

    @abstractmethod
    def aggregate(self, models: Sequence[Tensor]) -> Tensor:
        """Return one model for a list of at least `least` flat ones, without changing any."""

    @property
    def least(self) -> int:
        """The fewest models among which it withstands `attackers`."""
        return 2 * self.attackers + 1

    @property
    def extra_rows(self) -> int:
        return self.peers

    def problem_with(self, scenario: Any) -> str | None:
        if self.peers + 1 < self.least and not scenario.protocol.round_interval:
            return f"needs at least {self.least - 1} `peers` to withstand {self.attackers}."
        return None

    def setup(self, me: Me) -> None:
        me.state["inbox"] = {}

    def replace(self, me: Me, peer: Peer, weights: Tensor) -> Tensor | None:
        remember(me.state["inbox"], peer, [me.now, weights], self.peers)
        oldest = me.now - (self.max_age or NEVER) / SECOND
        models = [me.weights, *(one for time, one in me.state["inbox"].values() if time >= oldest)]
        return self.aggregate(models) if len(models) >= self.least else None


class Median(Aggregator):
    """The median of each weight (Yin et al., arXiv 1803.01498)."""

    kind: Literal["median"] = "median"

    is_replaceable = True

    def aggregate(self, models: Sequence[Tensor]) -> Tensor:
        return _trimmed_mean(models, (len(models) - 1) // 2)


class TrimmedMean(Aggregator):
    """The mean of each weight without its f least and f greatest values (Yin et al., too)."""

    kind: Literal["trimmed_mean"] = "trimmed_mean"

    is_replaceable = True

    def aggregate(self, models: Sequence[Tensor]) -> Tensor:
        return _trimmed_mean(models, self.attackers)


def _trimmed_mean(models: Sequence[Tensor], trimmed: int) -> Tensor:
    import torch

    rows = list(models)
    if len(rows) > FEW_MODELS:
        rows = list(torch.stack(rows).sort(0).values)
    else:
        for turn in range(len(rows)):
            for k in range(turn % 2, len(rows) - 1, 2):
                rows[k : k + 2] = rows[k].minimum(rows[k + 1]), rows[k].maximum(rows[k + 1])
    return torch.stack(rows[trimmed : len(rows) - trimmed]).mean(0)


class Krum(Aggregator):
    """The model nearest to its n - f - 2 nearest others (Blanchard et al., NeurIPS 2017)."""

    kind: Literal["krum"] = "krum"

    is_replaceable = True

    @property
    def least(self) -> int:
        return 2 * self.attackers + 3

    def aggregate(self, models: Sequence[Tensor]) -> Tensor:
        nearest = np.sort(_squared_distances(models))[:, 1 : len(models) - self.attackers - 1]
        return models[int(nearest.sum(1).argmin())]


class GeometricMedian(Aggregator):
    """The point of least summed distance to the models (Pillutla et al., arXiv 1912.13445)."""

    kind: Literal["geometric_median"] = "geometric_median"

    is_replaceable = True

    def aggregate(self, models: Sequence[Tensor]) -> Tensor:
        shares = _median_shares(_squared_distances(models))
        total = 0 * models[0]
        for model, share in zip(models, shares.tolist(), strict=True):
            total.add_(model, alpha=share)
        return total


@kernel
def _median_shares(squares: Floats) -> Floats:
    """Weiszfeld's iteration stays among weighted means, so it needs only the squared distances."""
    shares = np.zeros(len(squares))
    shares[np.sqrt(squares).sum(1).argmin()] = 1
    floor = max(1e-6 * np.median(squares @ shares), 1e-300)
    for _ in range(WEISZFELD_STEPS):
        to_each = squares @ shares
        pulls = 1 / np.sqrt(np.maximum(to_each - shares @ to_each / 2, floor))
        shares = pulls / pulls.sum()
    return shares


def _squared_distances(models: Sequence[Tensor]) -> Floats:
    """Each is taken on its own, since one huge model would spoil sums of products for all."""
    import torch
    from scipy.spatial.distance import squareform

    distances = on_host(torch.pdist(torch.stack(list(models)).double())).clip(max=1e150)
    return np.asarray(squareform(distances**2))
