"""What makes two runs the same: their settings and input files, and the code that computes them."""

import hashlib
import json
import logging
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

from devsim.core import sources
from devsim.core.code import LIBRARIES, Code
from devsim.core.errors import InputError
from devsim.core.fingerprint import Fingerprint
from devsim.core.settings import Component, Settings
from devsim.scenario.schema import Scenario
from devsim.scenario.variants import STUDY_KEYS

log = logging.getLogger(__name__)


def identity(scenario: Scenario, inputs: Mapping[str, str]) -> str:
    """Return a digest that all replicates of a variant share. Where its files lie plays no part."""

    def plain(value: object) -> str:
        return inputs.get(str(value), "") if isinstance(value, Path) else str(value)

    settings = scenario.model_dump(by_alias=True, exclude=set(STUDY_KEYS))
    # Stored runs are named by this text, so its form, with the empty list, cannot change.
    text = json.dumps([settings, sorted(inputs.values()), []], sort_keys=True, default=plain)
    return hashlib.sha256(text.encode()).hexdigest()[:20]


def users_kinds(scenario: Scenario) -> list[type[Component]]:
    """Return the kinds that a run uses at any time, and that are not devsim's own."""
    used = [v for phase in scenario.phases() for key, v in phase if key not in STUDY_KEYS]
    return [kind for kind in dict.fromkeys(_kinds(used)) if not kind.is_built_in()]


def _kinds(value: object) -> Iterator[type[Component]]:
    if isinstance(value, Component):
        yield type(value)
    if isinstance(value, Settings | Mapping):
        value = list(dict(value).values())
    for item in value if isinstance(value, list | tuple) else ():
        yield from _kinds(item)


def code_of(
    scenario: Scenario, outputs: Mapping[str, str], fingerprint: Callable[[type], Fingerprint]
) -> Code:
    """Return the code that would compute a run now. `outputs` is what the user's kinds return."""
    code = Code.built_in(learns=scenario.learning is not None)
    if not (kinds := users_kinds(scenario)):
        return code
    parts, edited = dict(code.parts), sources.edited()
    for kind in kinds:
        found, name = fingerprint(kind), kind.model_fields["kind"].default
        for module in found.modules & edited.keys():
            raise InputError(
                f"{edited[module]} has changed since it was loaded, so '{name}' would run old "
                "code. Call devsim.load_plugin again, or else importlib.reload and define "
                f"'{name}' again."
            )
        if found.problem:
            log.warning(
                "'%s' refers to a value that cannot be compared (%s), so its stored runs are never "
                "reused. Make that value inside the function.",
                *(name, found.problem),
            )
        key = f"the code of '{name}'"
        parts[key] = parts.get(key, "") + found.digest  # A model and a probe may share a name.
        parts |= {p: sources.of_package(p) for p in sorted(found.packages - {*LIBRARIES, "torch"})}
    return Code(parts=parts, outputs=dict(outputs), sources=sources.loaded())
