"""Expand `tune` into the settings that are tried for one variant."""

import itertools
import math
from collections.abc import Mapping, Sequence
from typing import Any

from devsim.core.errors import suggest
from devsim.core.settings import Settings, as_given
from devsim.scenario import keys
from devsim.scenario.changes import changed
from devsim.scenario.mistakes import Mistake, ScenarioError
from devsim.scenario.schema import Scenario
from devsim.scenario.tune import MOST_CANDIDATES, Range

TUNABLE = ("learning", "protocol", "channel", "defence", "policy", "groups", "relays")
LEAST_POINTS = 3


def tried_values(scenario: Scenario) -> dict[str, list[Any]]:
    """Return the values for each key under `tune` that the variant has."""
    tune = {key: given for key, given in scenario.tune.items() if _has(scenario, keys.split(key))}
    open_ranges = sum(isinstance(given, Range) and not given.points for given in tune.values())
    fixed = math.prod(g.points or 1 if isinstance(g, Range) else len(g) for g in tune.values())
    points = int((scenario.tuning.candidates / fixed) ** (1 / max(open_ranges, 1)) + 1e-9)

    def listed(key: str, given: list[Any] | Range) -> list[Any]:
        if isinstance(given, list):
            return given
        classes = keys.reached(key.rpartition(".set.")[2], [Scenario])
        return given.values(max(points, LEAST_POINTS), int in classes and float not in classes)

    values = {key: listed(key, given) for key, given in tune.items()}
    if (count := math.prod(map(len, values.values()))) > MOST_CANDIDATES:
        message = f"These make {count:,} candidates, over the limit of {MOST_CANDIDATES:,}."
        raise ScenarioError.of([Mistake(("tune",), f"{message} Tune fewer keys or values.")])
    return values


def candidates(values: Mapping[str, Sequence[Any]]) -> list[dict[str, Any]]:
    """Return every combination."""
    return [dict(zip(values, one, strict=True)) for one in itertools.product(*values.values())]


def with_values(scenario: Scenario, values: Mapping[str, Any]) -> Scenario:
    """Return the variant with values for the tuned keys."""
    return changed(scenario, {**values, "tune": {}}, keeping=True)


def clashes(tune: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, str]:
    """Return the tuned keys that would replace a part of some change, each with that change."""

    def tuned(key: str) -> set[keys.Key]:
        return keys.assigned(key, tune[key] if isinstance(tune[key], list) else 0, Scenario)

    fixed = {key: keys.assigned(key, as_given(value), Scenario) for key, value in changes.items()}
    return {key: change for key in tune for change in fixed if tuned(key) & fixed[change]}


def check_tune(variants: Mapping[str, Scenario]) -> None:
    """Refuse keys that cannot be tuned or that no variant has, and values that one cannot take."""
    idle = dict.fromkeys(key for scenario in variants.values() for key in scenario.tune)
    for key in idle:
        parts = keys.split(key)
        if parts[0] not in TUNABLE or parts[:2] in [("learning",), ("learning", "partition")]:
            message = (
                "This is part of the setting, and no choice of a method's. Tune keys under "
                f"{', '.join(TUNABLE)}, apart from the partition, and put others under compare."
            )
            raise ScenarioError.of([Mistake(("tune", key), message)])
        if outer := _tuned_kind_above(key, variants):
            message = (
                f"The kind of '{outer}' is tuned too, and kinds differ in their keys. List whole "
                "values there instead, as in [average, {kind: decdiff, s: 2}]."
            )
            raise ScenarioError.of([Mistake(("tune", key), message)])
    for name, scenario in variants.items():
        for key, values in tried_values(scenario).items():
            idle.pop(key, None)
            for value in values:
                _try(name, scenario, key, value)
    for key in idle:
        name, scenario = next(pair for pair in variants.items() if key in pair[1].tune)
        given = scenario.tune[key]
        outer, _, last = key.rpartition(".")
        sections = keys.members(keys.reached(outer, [Scenario]))
        known = {field for section in sections for field in keys.fields(section)}
        if last not in known and (inner := _deeper(last, outer, known)):
            raise ScenarioError.of(
                [Mistake(("tune", key), f"Unknown key. Did you mean '{inner}'?")]
            )
        if known and last not in known:
            message = f"Unknown key '{last}'. {suggest(last, known)}"
            raise ScenarioError.of([Mistake(("tune", key), message)])
        _try(name, scenario, key, given.low if isinstance(given, Range) else given[0])
        message = "No variant has this key. Give the section that holds it."
        raise ScenarioError.of([Mistake(("tune", key), message)])


def _tuned_kind_above(key: str, variants: Mapping[str, Scenario]) -> str | None:
    outer, _, name = key.rpartition(".")
    kinds = keys.members(keys.reached(outer, [Scenario]))
    is_common = all(name in keys.fields(kind) for kind in kinds)
    for tune in (scenario.tune for scenario in variants.values() if key in scenario.tune):
        if not is_common and clashes(tune, {f"{outer}.kind": ""}):
            return outer
    return None


def _deeper(last: str, outer: str, sections: set[str]) -> str | None:
    """Return the key that was meant if a section was skipped, as in `learning.lr`."""
    paths = (f"{outer}.{section}.{last}" for section in sorted(sections))
    return next((path for path in paths if keys.reached(path, [Scenario])), None)


def _try(name: str, scenario: Scenario, key: str, value: Any) -> None:
    try:
        with_values(scenario, {key: value})
    except ScenarioError as error:
        where = f"In variant '{name}': " * (name != "base")
        mistakes = [Mistake(("tune", key), where + one.message) for one in error.mistakes]
        raise ScenarioError.of(mistakes) from None


def _has(value: Any, key: keys.Key) -> bool:
    """Whether settings have a key, as `decdiff` has `s` and `average` has not."""
    if not key or isinstance(value, Mapping):
        inner = value.get(key[0]) if key else None
        return not isinstance(inner, Settings) or _has(inner, key[1:])
    if isinstance(value, tuple) and key[0].isdecimal():
        return int(key[0]) < len(value) and _has(value[int(key[0])], key[1:])
    if isinstance(value, tuple):
        return len(value) == 1 and _has(value[0], key)
    if not isinstance(value, Settings):
        return False
    own = {field.alias or name: name for name, field in type(value).model_fields.items()}
    return key[0] in own and _has(getattr(value, own[key[0]]), key[1:])
