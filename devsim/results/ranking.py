"""Put variants in order of merit, and say which of the differences are more than noise."""

import itertools
import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from devsim.results import statistics
from devsim.results.criteria import NEVER, Criterion, criteria
from devsim.results.statistics import Difference

if TYPE_CHECKING:
    from devsim.results.results import Results

MOST_PAIRED = 40
"""Beyond this many labels, each is set against the reference alone."""

NOISE, IDENTICAL, UNTESTED = "within noise", "identical", "needs more replicates"
BETTER, WORSE = "better", "worse"


class Entrant(NamedTuple):
    """A variant in one ranking."""

    label: str
    variant: str
    scores: dict[int, float]
    """By replicate."""
    diverged: int

    @property
    def shortfall(self) -> str:
        """Why it has no mean, if it has none. A mean of its lucky runs would flatter it."""
        count, reached = len(self.scores), len(self._reached)
        if self.diverged:
            return f"diverged in {self.diverged} of {count + self.diverged}"
        if not count:
            return "no result"
        if reached < count:
            return f"reached in {reached} of {count}" if reached else "never reached"
        return ""

    @property
    def has_a_place(self) -> bool:
        return bool(self._reached) and not self.diverged

    @property
    def _reached(self) -> list[float]:
        return [score for score in self.scores.values() if score != NEVER]

    def merit(self, higher_is_better: bool) -> tuple[bool, float, float]:
        """Return a key that sorts the best first."""
        reached = self._reached
        share = len(reached) / max(len(self.scores) + self.diverged, 1)
        mean = 0.0 if self.shortfall else float(np.mean(reached))
        return bool(self.diverged) or not self.scores, -share, -mean if higher_is_better else mean


@dataclass(frozen=True, repr=False)
class Ranking:
    criterion: Criterion
    table: pd.DataFrame
    """A row for each variant, the best of each group first, set against the group's reference."""
    pairs: pd.DataFrame
    """A row for every two variants of a group that have means: the higher ranked is `first`."""

    def __repr__(self) -> str:
        return f"{self.criterion.title} ({self.criterion.unit})\n{self.table.to_string()}"

    def reversals(self) -> list[tuple[str, str, str, str]]:
        """Return (a, b, g, h) where, beyond noise, a beats b in group g and b beats a in h."""
        clear = self.pairs[self.pairs["verdict"] == BETTER]
        wins: dict[tuple[str, str], str] = {}
        for group, first, second in clear[["group", "first", "second"]].itertuples(index=False):
            wins.setdefault((first, second), group)
        order = {pair: position for position, pair in enumerate(wins)}
        return [
            (a, b, group, wins[b, a])
            for (a, b), group in wins.items()
            if order.get((b, a), -1) > order[a, b]
        ]


_COMPARISON = ["difference", "difference_low", "difference_high", "p", "verdict"]
_TABLE = ["group", "rank", "label", "variant", "replicates", "mean", "low", "high", "reference"]


def rankings(results: "Results") -> dict[str, Ranking]:
    groups, report, runs = results.layout.groups, results.report, results.runs
    diverged = Counter(runs.loc[runs["status"] == "diverged", "variant"])
    found = {}
    for criterion in criteria(results):
        scores: dict[str, dict[int, float]] = {}
        for (variant, replicate), score in criterion.scores.dropna().items():
            scores.setdefault(variant, {})[replicate] = score
        rows, pairs = [], []
        for group, members in groups.items():
            entrants = [Entrant(k, v, scores.get(v, {}), diverged[v]) for k, v in members.items()]
            contest = _Contest(entrants, criterion.higher_is_better, report.confidence)
            rows += [(group, *row) for row in contest.rows(report.baseline)]
            pairs += [(group, *pair) for pair in contest.pairs()]
        found[criterion.name] = Ranking(
            criterion,
            pd.DataFrame(rows, columns=[*_TABLE, *_COMPARISON]).astype({"rank": "Int64"}),
            pd.DataFrame(pairs, columns=["group", "first", "second", *_COMPARISON]),
        )
    return found


class _Contest:
    """One group under one criterion.

    The correction counts every pair, since which variant comes first is itself a matter of chance.
    """

    def __init__(self, entrants: list[Entrant], higher_is_better: bool, confidence: float) -> None:
        self._higher, self._confidence = higher_is_better, confidence
        self._entrants = sorted(entrants, key=lambda entrant: entrant.merit(higher_is_better))
        self._placed = [entrant for entrant in self._entrants if not entrant.shortfall]
        self._comparisons = max(math.comb(len(entrants), 2), 1)

    def rows(self, baseline: str | None) -> Iterator[tuple[Any, ...]]:
        named = [entrant for entrant in self._placed if entrant.label == baseline]
        reference = (named or self._entrants)[0]
        ranks: dict[object, int] = {}
        for position, entrant in enumerate(self._entrants, 1):
            values = [] if entrant.shortfall else list(entrant.scores.values())
            mean, half, _ = statistics.mean(np.array(values), self._confidence)
            if entrant.shortfall or entrant is reference:
                comparison = (*[np.nan] * 4, entrant.shortfall or "reference")
            else:
                comparison = self._compared(entrant, reference)
            rank = (
                ranks.setdefault(entrant.merit(self._higher), position)
                if entrant.has_a_place
                else None
            )
            own = (rank, entrant.label, entrant.variant, len(entrant.scores))
            yield (*own, mean, mean - half, mean + half, reference.label, *comparison)

    def pairs(self) -> Iterator[tuple[Any, ...]]:
        if len(self._placed) <= MOST_PAIRED:
            for first, second in itertools.combinations(self._placed, 2):
                yield (first.label, second.label, *self._compared(first, second))

    def _compared(self, one: Entrant, other: Entrant) -> tuple[Any, ...]:
        gaps = np.array([s - other.scores[r] for r, s in one.scores.items() if r in other.scores])
        gap = statistics.paired(gaps, self._confidence, self._comparisons)
        verdict = IDENTICAL if len(gaps) > 1 and not gaps.any() else self._verdict(gap)
        return gap.value, gap.value - gap.margin, gap.value + gap.margin, gap.p, verdict

    def _verdict(self, gap: Difference) -> str:
        if gap.size < 2:
            return UNTESTED
        if not gap.is_clear:
            return NOISE
        return BETTER if (gap.value > 0) == self._higher else WORSE
