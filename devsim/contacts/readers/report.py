"""The account of an import: what was inferred, and what became of every line."""

from collections import Counter
from dataclasses import dataclass, field
from typing import SupportsInt

from devsim.core.errors import InputError


@dataclass
class ImportReport:
    skip_bad_rows: bool = False
    rows: int = 0
    """Rows of data met, used or not."""

    dropped: Counter[str] = field(default_factory=Counter)
    """Rows of data that were not used, by reason."""

    skipped: Counter[str] = field(default_factory=Counter)
    """Lines that hold no data, by what they hold."""

    remarks: list[str] = field(default_factory=list)

    def note(self, remark: str) -> None:
        if remark not in self.remarks:
            self.remarks.append(remark)

    def drop(self, reason: str, count: SupportsInt) -> None:
        self.dropped += Counter({reason: int(count)})

    def skip(self, what: str, count: SupportsInt = 1) -> None:
        self.skipped += Counter({what: int(count)})

    def malformed(self, count: int, first: str) -> None:
        """Stop at malformed rows or, if the user allows it, count them. `first` describes one."""
        if not self.skip_bad_rows:
            rows = "the row" if count == 1 else f"it and {count - 1:,} more like it"
            raise InputError(f"{first} Correct {rows}, or set `skip_bad_rows` to drop such rows.")
        if not self.dropped["malformed"]:
            self.note(f"The first malformed row: {first}")
        self.drop("malformed", count)

    def sentences(self) -> list[str]:
        totals = {"Lines without data": self.skipped, "Rows dropped": self.dropped}
        return self.remarks + [
            f"{title}: {', '.join(f'{count:,} {what}' for what, count in counts.items())}."
            for title, counts in totals.items()
            if counts
        ]
