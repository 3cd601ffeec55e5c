"""Which variants are set against each other."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Self

from devsim.core.errors import InputError, suggest
from devsim.scenario.report import ReportSettings


@dataclass(frozen=True)
class Grouping:
    """One entry of `compare` is ranked, within each combination of the others: a group."""

    entries: list[str]
    ranked: str
    labels: list[str]
    """Of the ranked entry, in order. A label has the same colour in every figure."""
    groups: dict[str, dict[str, str]]
    """Each group's variant names by label. Where there is one group, its name is empty."""

    @classmethod
    def of(
        cls, measured: Iterable[str], labels: Mapping[str, Mapping[str, str]], rank: str | None
    ) -> Self:
        """Arrange variants by their `labels` or, if some have none, as one group by name."""
        names = list(dict.fromkeys([*labels, *measured]))
        if not names or not all(labels.get(name) for name in names):
            return cls([], "variant", names, {"": {name: name for name in names}})
        entries = list(labels[names[0]])
        ranked = rank if rank and rank in entries else entries[0]
        groups: dict[str, dict[str, str]] = {}
        for name, own in labels.items():
            group = ", ".join(label for entry, label in own.items() if entry != ranked)
            groups.setdefault(group, {})[own[ranked]] = name
        return cls(entries, ranked, list(next(iter(groups.values()))), groups)

    def check(self, report: ReportSettings) -> None:
        for key, known in (("rank", self.entries), ("baseline", self.labels)):
            if self.entries and (given := getattr(report, key)) not in (None, *known):
                raise InputError(
                    f"report.{key}: '{given}' is not compared. {suggest(given, known)}"
                )
