"""What a metric's name says: what to call it, its unit, and which way is better."""

from collections.abc import Container, Iterator, Mapping
from typing import Any, NamedTuple

from devsim.core.errors import InputError, suggest
from devsim.learning.metrics import SPLITS, Metric
from devsim.results.readings import Readings

_WORDS = {
    "f1": "macro F1",
    "rmse": "RMSE",
    "mae": "MAE",
    "ipr_excess": "excess IPR",
    "ipr": "IPR",
    "train_steps": "training steps",
    "honest_refused": "honest models refused",
    "poisoned_accepted": "poisoned models accepted",
    "attacker_influence": "attackers' influence",
    "epsilon": "largest epsilon",
    "membership_auc": "AUC of membership inference",
    "membership_tpr": "true-positive rate of membership inference",
}
_SAMPLES = {
    "own": " on own test samples",
    "validation": " on validation samples",
    "own_validation": " on own validation samples",
}
_BAD_SHARES = (
    "backdoor_success", "attacker_influence", "honest_refused", "poisoned_accepted",
    "membership_tpr",
)  # fmt: skip
HARMS = (*_BAD_SHARES, "membership_auc", "epsilon")
"""These start at their best, so no run races to a value of theirs."""
_SHARES = ("accuracy", "accuracy_online", "f1", *_BAD_SHARES)
_LOWER_IS_BETTER = ("ipr", "ipr_excess", "variance", "bytes", "energy", *HARMS)
OTHERS = (*_LOWER_IS_BETTER, "accuracy_online")
"""What can be ranked by, besides the metrics of `evaluation` and of users' probes."""


class Measure(NamedTuple):
    """A name such as `own_f1/slow`, taken apart."""

    name: str
    kind: str
    split: str
    group: str

    @classmethod
    def of(cls, name: str, groups: Container[str]) -> "Measure":
        whole, slash, group = name.rpartition("/")
        whole, group = (whole, group) if slash and group in groups else (name, "")
        split = next((split for split in SPLITS if whole.startswith(f"{split}_")), "")
        return cls(name, whole.removeprefix(f"{split}_") if split else whole, split, group)

    @property
    def is_share(self) -> bool:
        return self.kind in _SHARES

    def check_target(self, target: float | None) -> None:
        if self.is_share and target is not None and not 0 < target <= 1:
            raise InputError(f"report.target: Give the {self.words} from 0 to 1, as 0.8 for 80%.")

    @property
    def scale(self) -> float:
        """The factor from readings to what is shown."""
        return 100.0 if self.is_share else 1.0

    @property
    def unit(self) -> str:
        return "%" * self.is_share

    @property
    def words(self) -> str:
        """What to call it within a sentence."""
        if self.kind == "accuracy_online":
            return "accuracy of online devices"
        kind = _WORDS.get(self.kind, self.kind.replace("_", " "))
        return kind + f" of '{self.group}'" * bool(self.group) + _SAMPLES.get(self.split, "")

    @property
    def title(self) -> str:
        return self.words[0].upper() + self.words[1:]


def _listed_metrics(results: Readings) -> Iterator[Mapping[str, Any]]:
    """Yield the keys of each metric that the probe `evaluation` was given."""
    for settings in results.settings_of_variants:
        for probe in settings.get("probes", {}).values():
            yield from probe.get("metrics", ()) if probe["kind"] == "evaluation" else ()


def main_measure(results: Readings) -> Measure | None:
    """Return what variants are judged by, if their quality was measured."""
    measured = list(results.metrics["metric"].unique())
    if (chosen := results.report.metric) and measured and chosen not in measured:
        raise InputError(f"report.metric: '{chosen}' was not measured. {suggest(chosen, measured)}")
    listed = (f"{m['split']}_{m['kind']}".removeprefix("test_") for m in _listed_metrics(results))
    names = (name for name in (chosen, "accuracy", *listed, "rmse", "f1") if name in measured)
    measure = next((Measure.of(str(name), results.device_groups) for name in names), None)
    if measure:
        measure.check_target(results.report.target)
    return measure


def higher_is_better(results: Readings, measure: Measure) -> bool:
    if results.report.higher_is_better is not None:
        return results.report.higher_is_better
    for keys in _listed_metrics(results):
        if keys["kind"] == measure.kind:
            return bool(keys["higher_is_better"])
    if measure.is_share or measure.kind in _LOWER_IS_BETTER:
        return measure.kind not in _LOWER_IS_BETTER
    if measure.kind in Metric.kinds:
        return Metric.parse(measure.kind).higher_is_better
    raise InputError(
        f"devsim cannot tell which way '{measure.name}' is better. Set report.higher_is_better."
    )
