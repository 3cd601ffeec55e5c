"""Change a scenario by dotted keys: what `--set`, `compare` and `fork` have in common."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from devsim.core.settings import Settings
from devsim.scenario import keys
from devsim.scenario.mistakes import Mistake, ScenarioError, Valid, validated


def changed(scenario: Valid, changes: Mapping[str, Any]) -> Valid:
    """Return a scenario with the value at each dotted key replaced whole.

    Changing a `kind` drops the keys that the new kind lacks. Paths are relative to the working
    directory.
    """
    return validated(type(scenario), applied(scenario, changes, type(scenario)))


def applied(data: object, changes: Mapping[str, Any], root: type[Settings]) -> dict[str, Any]:
    """Return the unvalidated result of `changed`, for settings or for the mapping behind them."""
    result = _opened(data)
    parsed = [(keys.split(key), value) for key, value in changes.items()]
    following = {
        name for name, f in keys.fields(root).items() if f.default_factory_takes_validated_data
    }
    # Outer keys and kinds go first, so that no change undoes another.
    parsed.sort(key=lambda c: (c[0][0] in following, len(c[0]), c[0][-1] != "kind"))
    for key, value in parsed:
        if key[1:] and key[0] in following and key[0] not in result:
            # This default follows from the other keys. Their mistakes are reported later.
            with suppress(ScenarioError):
                result[key[0]] = getattr(validated(root, result), key[0])
        if key[0] == "compare" and key[1:]:
            result["compare"] = _in_compare(result.get("compare"), key[1:], value, root)
        else:
            result = _with(result, [root], key, 0, value)
    return result


def _in_compare(compare: Any, key: keys.Key, value: Any, root: type[Settings]) -> dict[str, Any]:
    """Change ENTRY, ENTRY.LABEL or ENTRY.LABEL.KEY, any part of which may itself hold dots."""
    entries = dict(compare) if isinstance(compare, Mapping) else {}
    for entry, values in entries.items():
        labelled = dict(enumerate(values)) if isinstance(values, list) else values
        for label, old in labelled.items() if isinstance(labelled, Mapping) else ():
            if not keys.covers(start := keys.flat((entry, label)), key):
                continue
            if not (rest := key[len(start) :]):
                new = value
            elif keys.flat([entry])[0] in keys.fields(root):
                new = _with(old, keys.reached(entry, [root]), key, len(start), value)
            else:
                new = {**(old if isinstance(old, Mapping) else {}), ".".join(rest): value}
            edited = {**labelled, label: new}
            return {**entries, entry: list(edited.values()) if isinstance(values, list) else edited}
    return {**entries, ".".join(key): value}


def _with(section: Any, owners: list[type], key: keys.Key, depth: int, value: Any) -> Any:
    name, last = key[depth], depth == len(key) - 1
    if isinstance(section, list | tuple) and name.isdecimal() and int(name) < len(section):
        items = list(section)
        items[int(name)] = value if last else _with(items[int(name)], owners, key, depth + 1, value)
        return items
    if not _opens(section, owners):
        message = f"This holds no keys, so '{'.'.join(key)}' cannot be set. Give its whole value."
        raise ScenarioError.of([Mistake(key[:depth], message)])
    opened = _opened(section)
    if last:
        return {**(_kept(opened, owners, value) if name == "kind" else opened), name: value}
    kind = opened.get("kind")
    inner = opened[name] if name in opened else _default(name, owners, kind)
    return {**opened, name: _with(inner, keys.below(name, owners, kind), key, depth + 1, value)}


def _opens(section: object, owners: list[type]) -> bool:
    bare_kind = isinstance(section, str) and bool(keys.members(owners))
    return bare_kind or isinstance(section, Settings | Mapping | None)


def _opened(section: Any) -> dict[str, Any]:
    """Return the keys that the user gave. Defaults stay out, as another kind has its own."""
    if isinstance(section, Settings):
        return {
            field.alias or name: getattr(section, name)
            for name, field in type(section).model_fields.items()
            if name in section.model_fields_set
        }
    return {"kind": section} if isinstance(section, str) else dict(section or {})


def _default(name: str, owners: list[type], kind: object) -> object:
    for field in keys.fields_named(name, owners, kind):
        if not field.is_required() and not field.default_factory_takes_validated_data:
            return field.get_default(call_default_factory=True)
    return None


def _kept(section: dict[str, Any], owners: list[type], kind: object) -> dict[str, Any]:
    """Drop the keys that belonged to the old kind alone. A misspelt key stays, to be reported."""
    return {
        name: value
        for name, value in section.items()
        if keys.fields_named(name, owners, kind)
        or not keys.fields_named(name, owners, section.get("kind"))
    }
