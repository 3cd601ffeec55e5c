"""The text of python.md, from the docstrings of the public names."""

import ast
import inspect
import textwrap
from collections.abc import Iterator
from itertools import pairwise

import devsim

OPENING = """\
# Python reference

These are the names that `import devsim` gives. `make reference` writes this page from their
docstrings. Keys of scenarios, which are also the fields of these classes, are in the
[scenario reference](reference.md).
"""

SECTIONS = {
    "Running": "load run read report finished score load_plugin Scenario Simulation Device Results",
    "Algorithms": "Protocol Me Peer Message Channel Partial",
    "Attacks and defences": "Attack Attacker Defence Aggregator",
    "Decorators": (
        "protocol attack defence model dataset partition loss metric optimizer schedule probe "
        "contact_source"
    ),
    "Kinds": "Model Dataset Partition Loss Optimizer Schedule Probe Reading Source Plot Drawing",
    "Errors": "DevsimError InputError DivergedError",
}

FOR_DEVSIM = {
    *("defines", "round_interval", "merges", "acts_on_many", "has_mixing_weights", "share_out"),
    *(
        "without_interventions",
        "after",
        "phases",
        "outputs",
        "log",
        "layout",
        "factors",
        "try_out",
        "code",
        "module_for",
        "settings_of_variants",
        "device_groups",
        "device_source",
        "of_members",
        "without_rate",
        "unshuffled",
        "names_owners",
        "all_probes",
        "forges_models",
        "takes_in_models",
        "is_active",
        "remembers",
    ),
}
"""Members that only devsim's own parts call."""


def text() -> str:
    assert sorted(" ".join(SECTIONS.values()).split()) == sorted(devsim.__all__)
    parts = [OPENING]
    for title, names in SECTIONS.items():
        parts += [f"## {title}\n", *(part for name in names.split() for part in _entry(name))]
    return "\n".join(parts)


def _entry(name: str) -> Iterator[str]:
    value = getattr(devsim, name)
    yield f"### `devsim.{name}`\n"
    if name == "Message":
        yield "The type of a message: tensors and numbers by name.\n"
        return
    (node,) = ast.parse(textwrap.dedent(inspect.getsource(value))).body
    if isinstance(node, ast.FunctionDef) and node.name == name:
        yield f"`{_signature(node)}`\n"
    yield f"{inspect.getdoc(value)}\n"
    if inspect.isclass(value) and (rows := [*_members(value)]):
        yield "\n".join(["| member | meaning |", "|---|---|", *rows]) + "\n"


def _members(cls: type) -> Iterator[str]:
    hidden = FOR_DEVSIM | set(getattr(cls, "model_fields", ()))
    for owner in [base for base in cls.__mro__ if base is cls or base.__name__ == "Readings"]:
        (node,) = ast.parse(inspect.getsource(owner)).body
        for item, following in pairwise([*node.body, None]):
            if isinstance(item, ast.FunctionDef):
                name, shown, doc = item.name, _signature(item), ast.get_docstring(item)
                if name == "__init__" and cls is devsim.Simulation:
                    name, shown, doc = (
                        "",
                        shown.replace(name, cls.__name__),
                        doc or "The constructor.",
                    )
            elif isinstance(item, ast.AnnAssign) and isinstance(following, ast.Expr):
                name = shown = ast.unparse(item.target)
                doc = ast.literal_eval(following.value)
            else:
                continue
            if doc and name not in hidden and not name.startswith("_"):
                yield f"| `{shown}` | {' '.join(doc.split())} |"


def _signature(node: ast.FunctionDef) -> str:
    if "property" in map(ast.unparse, node.decorator_list):
        return node.name
    node.args.args = [one for one in node.args.args if one.arg not in ("self", "cls")]
    for argument in ast.walk(node.args):
        if isinstance(argument, ast.arg):
            argument.annotation = None
    return f"{node.name}({ast.unparse(node.args)})"
