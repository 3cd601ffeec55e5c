"""Expand `compare` into named variants."""

import itertools
import logging
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import PurePath
from typing import Any, NamedTuple

from devsim.core.errors import InputError, suggest
from devsim.core.settings import Settings
from devsim.scenario import keys
from devsim.scenario.changes import changed
from devsim.scenario.mistakes import Mistake, ScenarioError, Where
from devsim.scenario.schema import Scenario

log = logging.getLogger(__name__)

STUDY_KEYS = ("description", "replicates", "compare", "report")
"""The keys that have no bearing on any one run."""


class Variant(NamedTuple):
    name: str
    labels: dict[str, str]
    """Its label in each entry of `compare`."""
    scenario: Scenario


class Change(NamedTuple):
    key: str
    value: Any
    written: Where
    """Where in the scenario the value stands."""


class Choice(NamedTuple):
    """One of the values of one entry."""

    label: str
    changes: list[Change]


def variants(scenario: Scenario) -> list[Variant]:
    """Return every combination of the entries of `compare`; without any, the one named `base`."""
    entries = choices(scenario.compare)
    _check_report(scenario, entries)
    combinations = list(itertools.product(*entries.values()))
    names = _distinct([", ".join(c.label for c in chosen) or "base" for chosen in combinations])
    base = changed(scenario, {"compare": {}})
    return [
        Variant(
            name,
            {entry: choice.label for entry, choice in zip(entries, chosen, strict=True)},
            _combined(base, name, [change for choice in chosen for change in choice.changes]),
        )
        for name, chosen in zip(names, combinations, strict=True)
    ]


def one_variant(scenario: Scenario, name: str | None) -> Variant:
    """Return the variant of that name, or else the first."""
    if not scenario.compare and name is None:
        return Variant("base", {}, scenario)
    by_name = {variant.name: variant for variant in variants(scenario)}
    if name is None:
        name = next(iter(by_name))
        log.info("This is the variant '%s', the first of %d.", name, len(by_name))
    if name not in by_name:
        raise InputError(f"The scenario has no variant '{name}'. {suggest(name, by_name)}")
    return by_name[name]


def choices(compare: Mapping[str, Any]) -> dict[str, list[Choice]]:
    entries = {}
    for entry, values in compare.items():
        labelled = isinstance(values, Mapping)
        items = list(values.items() if labelled else enumerate(values))
        labels = list(values) if labelled else _labels(entry, values, list(compare))
        entries[entry] = [
            Choice(label, list(_changes(entry, value, ("compare", entry, position))))
            for label, (position, value) in zip(_distinct(labels), items, strict=True)
        ]
    return entries


def is_key(entry: str) -> bool:
    """Whether an entry of `compare` varies one key, and is not a name for a set of cases."""
    return entry.split(".")[0].strip() in keys.fields(Scenario)


def _changes(entry: str, value: Any, written: Where) -> Iterator[Change]:
    if is_key(entry):
        yield _allowed(Change(entry, value, written))
    elif isinstance(value, Mapping | None) and "kind" not in (value or {}):
        for key, item in (value or {}).items():
            yield _allowed(Change(str(key), item, (*written, key)))
    else:
        first = entry.split(".")[0]
        message = (
            f"Unknown key '{first}'. {suggest(first, keys.fields(Scenario))} "
            "Under a name of your own, write cases such as {label: {dotted.key: value}}."
        )
        raise ScenarioError.of([Mistake(("compare", entry), message)])


def _allowed(change: Change) -> Change:
    try:
        first = keys.split(change.key)[0]
    except InputError as error:
        raise ScenarioError.of([Mistake(change.written, str(error))]) from None
    if first in STUDY_KEYS and first != "replicates":
        message = f"All variants share '{first}'. Set it outside compare."
        raise ScenarioError.of([Mistake(change.written, message)])
    return change


def _combined(base: Scenario, name: str, changes: Sequence[Change]) -> Scenario:
    by_key: dict[str, Any] = {}
    for change in changes:
        if change.key in by_key:
            message = f"Two entries of compare set '{change.key}'. Set it in one of them."
            raise ScenarioError.of([Mistake(change.written, message)])
        by_key[change.key] = change.value
    try:
        return changed(base, by_key, keeping=True) if by_key else base
    except ScenarioError as error:
        raise ScenarioError.of([_traced(m, name, changes) for m in error.mistakes]) from None


def _traced(mistake: Mistake, variant: str, changes: Sequence[Change]) -> Mistake:
    """Move a mistake in a variant to the place in `compare` that brought it about."""
    where = tuple(map(str, mistake.where))
    for change in sorted(changes, key=lambda change: -len(keys.split(change.key))):
        key = keys.split(change.key)
        if keys.covers(key, where) or (where and keys.covers(where, key)):
            return Mistake((*change.written, *mistake.where[len(key) :]), mistake.message)
    return Mistake(mistake.where, f"In variant '{variant}': {mistake.message}")


def _check_report(scenario: Scenario, entries: Mapping[str, Sequence[Choice]]) -> None:
    rank, baseline = scenario.report.rank, scenario.report.baseline
    if not entries:
        return
    if rank is not None and rank not in entries:
        message = f"'{rank}' is not an entry of compare. {suggest(rank, entries)}"
        raise ScenarioError.of([Mistake(("report", "rank"), message)])
    ranked = rank or next(iter(entries))
    labels = [choice.label for choice in entries[ranked]]
    if baseline is not None and baseline not in labels:
        message = f"'{baseline}' is no label in compare's '{ranked}'. {suggest(baseline, labels)}"
        raise ScenarioError.of([Mistake(("report", "baseline"), message)])


def _labels(entry: str, values: Sequence[Any], entries: Sequence[str]) -> list[str]:
    """Name values as briefly as is clear: `decdiff(s=2)` for a component, `lr=0.1` for a number."""
    owners = keys.reached(entry, [Scenario])
    last = entry.rsplit(".", 1)[-1]
    shared = sum(other.rsplit(".", 1)[-1] == last for other in entries) > 1
    prefix = "" if not is_key(entry) else f"{entry if shared else last}="
    bare = last == "kind" or bool(keys.members(owners))

    def label(value: Any) -> str:
        text = _text(value)
        names_a_kind = isinstance(value, Mapping | Settings) and "kind" in dict(value)
        return text if names_a_kind or (bare and isinstance(value, str)) else prefix + text

    return [label(value) for value in values]


def _text(value: Any) -> str:
    if isinstance(value, Settings):
        value = value.model_dump(mode="json", by_alias=True, exclude_unset=True)
    if isinstance(value, Mapping):
        rest = ", ".join(f"{key}={_text(item)}" for key, item in value.items() if key != "kind")
        return f"{value.get('kind', '')}({rest})".removesuffix("()") or "default"
    if isinstance(value, list | tuple):
        return "+".join(map(_text, value)) or "none"
    if isinstance(value, str | PurePath) and PurePath(value).is_absolute():
        return PurePath(value).name
    return str(value).lower() if isinstance(value, bool | None) else str(value)


def _distinct(names: Sequence[str]) -> list[str]:
    """Number the repeats of a name, as in `average`, `average (2)`."""
    taken, repeats = set(names), Counter[str]()
    result = []
    for name in names:
        repeats[name] += 1
        while repeats[name] > 1 and f"{name} ({repeats[name]})" in taken:
            repeats[name] += 1
        result.append(name if repeats[name] == 1 else f"{name} ({repeats[name]})")
    return result
