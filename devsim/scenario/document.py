"""YAML to plain data that remembers the line of each key, and back."""

import io
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from ruamel.yaml import YAML
from ruamel.yaml.constructor import SafeConstructor
from ruamel.yaml.error import MarkedYAMLError
from ruamel.yaml.events import CollectionEndEvent, CollectionStartEvent
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode, SequenceNode
from ruamel.yaml.reader import ReaderError

from devsim.core.errors import InputError
from devsim.core.text import decoded

MOST_BYTES = 1_000_000
MOST_VALUES = 200_000
"""With every alias written out."""
DEEPEST = 40

_LAYOUT = re.compile(r"(^|[:,-])[ \xa0]+", re.MULTILINE)
"""Where text pasted from a web page or a document has no-break spaces in place of spaces."""

_REMEDIES = {
    "'`'": "Remove the lines of backticks that came with the text.",
    "'\\t'": "Indent with spaces, not tabs.",
    "duplicate key": "Keep one of the two.",
    "escape": "Put a path with backslashes in single quotes.",
    "undefined alias": "Define it first with &, or quote text that starts with *.",
    "constructor for the tag": "Remove the tag: a scenario is data, and runs no code.",
    "single document": "Keep one scenario in a file.",
    "flow": "Close each [ and {, and put commas between their items.",
    "quoted scalar": "Close the quote.",
    "mapping values": "Check the indentation, and quote text that holds a colon.",
}


class Document(NamedTuple):
    name: str
    data: Any
    lines: Mapping[tuple[str, ...], int]

    def place(self, where: tuple[str | int, ...]) -> str:
        """Return the file and line of a key or, if it is not written, of the nearest above it."""
        path = tuple(map(str, where))
        while path and path not in self.lines:
            path = path[:-1]
        return f"{self.name}, line {self.lines[path]}" if path else self.name


def read(path: Path) -> Document:
    try:
        with path.open("rb") as file:
            content = file.read(MOST_BYTES + 1)
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}. Give a YAML file.") from None
    if len(content) > MOST_BYTES:
        raise InputError(
            f"{path} is over {MOST_BYTES:,} bytes, the limit for a scenario. "
            "If it is a trace, name it in a scenario under contacts.path."
        )
    text = decoded(content)
    if text is None:
        raise InputError(f"{path} is not text. Give a YAML file; see `devsim examples`.")
    return parse(str(text), str(path))


def parse(text: str, name: str) -> Document:
    """Read YAML. `name` is what messages call it."""
    lines: dict[tuple[str, ...], int] = {}
    text = _LAYOUT.sub(lambda found: found[0].replace("\xa0", " "), text)
    try:
        _refuse_deep_nesting(text)
        yaml = YAML(typ="safe", pure=True)
        yaml.Constructor = _Constructor
        root = yaml.compose(text)
        if root is None:
            return Document(name, None, lines)
        _note_lines(root, (), lines)
        return Document(name, yaml.constructor.construct_document(root), lines)
    except MarkedYAMLError as error:
        raise InputError(f"{name}, {_explained(error)}") from None
    except ReaderError as error:
        line = text.count("\n", 0, error.position) + 1
        raise InputError(
            f"{name}, line {line}: This holds a control character. Remove it."
        ) from None


def dump(data: object) -> str:
    yaml = YAML(typ="safe", pure=True)
    yaml.default_flow_style = False
    yaml.representer.sort_base_mapping_type_on_output = False
    yaml.representer.ignore_aliases = lambda _: True
    yaml.width = 4096
    text = io.StringIO()
    yaml.dump(data, text)
    return text.getvalue()


class _RefusedError(MarkedYAMLError):
    def __init__(self, item: Any, message: str) -> None:
        super().__init__(problem=message, problem_mark=item.start_mark)


class _Constructor(SafeConstructor):
    def construct_object(self, node: Any, deep: bool = False) -> Any:
        try:
            return super().construct_object(node, deep)
        except (ValueError, LookupError):
            kind = node.tag.rsplit(":", 1)[-1]
            raise _RefusedError(
                node, f"This is no valid {kind}. Correct it, or quote it."
            ) from None


def _refuse_deep_nesting(text: str) -> None:
    """Look at the stream of events, since building the tree takes a Python frame for each level."""
    depth = 0
    for event in YAML(typ="safe", pure=True).parse(text):
        depth += isinstance(event, CollectionStartEvent) - isinstance(event, CollectionEndEvent)
        if depth > DEEPEST:
            raise _RefusedError(event, f"This is nested over {DEEPEST} deep. Check the brackets.")


def _note_lines(node: Node, path: tuple[str, ...], lines: dict[tuple[str, ...], int]) -> None:
    if len(path) > DEEPEST or len(lines) > MOST_VALUES:
        raise _RefusedError(
            node,
            f"With its aliases written out, the file is over {DEEPEST} deep or has over "
            f"{MOST_VALUES:,} values. Remove aliases that hold themselves or many others.",
        )
    children = []
    if isinstance(node, SequenceNode):
        children = [(str(index), item, item) for index, item in enumerate(node.value)]
    elif isinstance(node, MappingNode):
        children = [(_key_text(key, value), key, value) for key, value in node.value]
    for name, start, child in children:
        if (*path, name) in lines:
            first = lines[*path, name]
            raise _RefusedError(start, f"'{name}' is also on line {first}. Keep one of the two.")
        lines[*path, name] = start.start_mark.line + 1
        _note_lines(child, (*path, name), lines)


def _key_text(key: Node, value: Node) -> str:
    if not isinstance(key, ScalarNode):
        raise _RefusedError(key, "A key must be a name. Remove the brackets around it.")
    if value.value == "" and {":", "="} & set(key.value):
        raise _RefusedError(key, f"'{key.value}' has no value. Write key: value, with the space.")
    return str(key.value)


def _explained(error: MarkedYAMLError) -> str:
    mark = error.problem_mark or error.context_mark
    if isinstance(error, _RefusedError):
        return f"line {mark.line + 1}: {error.problem}"
    context = error.context
    if context and error.context_mark and error.context_mark.line != mark.line:
        context += f" that starts on line {error.context_mark.line + 1}"
    cause = ", ".join(filter(None, [context, error.problem]))
    remedy = next(
        (remedy for sign, remedy in _REMEDIES.items() if sign in cause),
        "Check the indentation, and that a colon and a space follow each key.",
    )
    return f"line {mark.line + 1}: This is not valid YAML: {cause}. {remedy}"
