"""Write reference.md, python.md and scenario.schema.json from the code: `make reference`."""

import json
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from docs import python_reference

Json = dict[str, Any]

OPENING = """\
# Scenario reference

Every key of a scenario file. `make reference` writes this page from the settings classes.

- A section with kinds is written `{kind: NAME, ...}`, or as the bare `NAME` to take its defaults.
- A *time* is a number of seconds, or text such as `500ms`, `30min`, `1h30min` or `2d`.
- A *path* is relative to the scenario file.
- `probes` is keyed by kind, as in `probes: {ipr: {every: 1h}}`. A list of kinds takes the defaults.

For checks and completion in an editor with the YAML language server, save the
[JSON Schema](scenario.schema.json) with `devsim schema > scenario.schema.json`, which includes the
kinds of any `--plugin`, and start your scenario with the line
`# yaml-language-server: $schema=scenario.schema.json`. Only `devsim check` knows the rules that
join several keys.
"""

TYPES = {"boolean": "true or false", "object": "mapping", "array": "list", "string": "text"}
BOUNDS = {"minimum": "≥", "exclusiveMinimum": ">", "maximum": "≤", "exclusiveMaximum": "<"}


class Reference:
    """A section for each group of keys, under the dotted key by which it is first reached."""

    def __init__(self, schema: Json) -> None:
        self.schema = schema
        self.homes: dict[str, str] = {}
        self.waiting: list[tuple[str, Json]] = []

    def text(self) -> str:
        parts = [OPENING, *self.section("", self.schema)]
        return "\n".join(parts)

    def section(self, key: str, group: Json) -> Iterator[str]:
        yield f"## `{key}`\n" if key else "## Top level\n"
        self.waiting = below = []
        if "properties" in group:
            yield from [_line(group) + "\n"] * bool(key)
            yield self.table(key, group, group["properties"])
        else:
            yield from self.kinds(key, [self.resolved(f) for f in group["anyOf"] if "$ref" in f])
        for inner in below:
            yield from self.section(*inner)

    def kinds(self, key: str, members: list[Json]) -> Iterator[str]:
        keys = [member["properties"] for member in members]
        shared = {k: v for k, v in keys[0].items() if all(other.get(k) == v for other in keys)}
        if shared:
            yield "Every kind takes these keys.\n"
            yield self.table(key, members[0], shared)
        for member in sorted(members, key=_kind):
            yield f"### {key}: `{_kind(member)}`\n"
            yield _line(member) + "\n"
            own = {k: v for k, v in member["properties"].items() if k not in [*shared, "kind"]}
            if own:
                yield self.table(key, member, own)

    def table(self, key: str, group: Json, fields: Json) -> str:
        rows = ["| key | value | default | meaning |", "|---|---|---|---|"]
        for name, field in fields.items():
            value = self.value(f"{key}.{name}".lstrip("."), field)
            default = "required" if name in group.get("required", ()) else _default(field)
            rows.append(f"| `{name}` | {value} | {default} | {_line(field)} |")
        return "\n".join(rows) + "\n"

    def value(self, key: str, field: Json) -> str:
        """Say what a key holds, and queue the section that describes it, if it needs one."""
        field = self.resolved(field)
        if key == "probes":
            field = field["anyOf"][0]["additionalProperties"]
        if key == "groups":
            return self.value("groups.NAME", field["additionalProperties"]) + " by name"
        if field.get("title") == "time" or field.get("format") == "path":
            return str(field.get("title", "path"))
        if "title" in field:
            if (home := self.homes.setdefault(field["title"], key)) == key:
                self.waiting += [(key, field)] * ((key, field) not in self.waiting)
            return f"[{home}](#{home.replace('.', '').lower()})"
        if "anyOf" in field:
            forms = [self.value(key, form) for form in field["anyOf"] if form != {"type": "null"}]
            return " or ".join(dict.fromkeys(forms))
        if choices := field.get("enum", [field["const"]] if "const" in field else None):
            return ", ".join(f"`{choice}`" for choice in choices)
        if items := field.get("prefixItems"):
            return f"[{', '.join(self.value(key, item) for item in items)}]"
        if items := field.get("items"):
            return f"[{self.value(key, items)}, ...]"
        name = field["type"] if isinstance(field["type"], str) else field["type"][0]
        bounds = [
            f"{sign} {field[bound]:,.12g}" for bound, sign in BOUNDS.items() if bound in field
        ]
        return " ".join([TYPES.get(name, name), " and ".join(bounds)]).strip()

    def resolved(self, field: Json) -> Json:
        found: Json = (
            self.schema["$defs"][field["$ref"].split("/")[-1]] if "$ref" in field else field
        )
        return found


def _kind(member: Json) -> str:
    return str(member["properties"]["kind"]["default"])


def _line(field: Json) -> str:
    return " ".join(field.get("description", "").split()).replace("|", r"\|")


def _default(field: Json) -> str:
    default = field.get("default")
    if isinstance(default, dict):
        default = default.get("kind")
    if default is None or default in ([], ""):
        return ""
    return "`" + json.dumps(default).replace('"', "") + "`"


def files() -> dict[Path, str]:
    """Return each file's text. A new process knows the built-in kinds and no others."""
    schema = subprocess.check_output([sys.executable, "-m", "devsim", "schema"], text=True)
    here = Path(__file__).parent
    return {
        here / "scenario.schema.json": schema,
        here / "reference.md": Reference(json.loads(schema)).text(),
        here / "python.md": python_reference.text(),
    }


if __name__ == "__main__":
    for path, text in files().items():
        path.write_text(text, encoding="utf-8")
