"""What the package promises about itself."""

import inspect

import grimp
import networkx as nx
import pytest
from mypy import api

import devsim


def test_no_imports_run_in_a_circle():
    """Those inside functions, and those for type checkers alone, count too."""
    graph = grimp.build_graph("devsim", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    assert not [c for c in nx.strongly_connected_components(nx.DiGraph(imports)) if len(c) > 1]


@pytest.mark.parametrize("name", devsim.__all__)
def test_every_public_name_and_member_has_a_docstring(name):
    value = getattr(devsim, name)
    assert name == "Message" or value.__doc__
    members = vars(value).items() if inspect.isclass(value) else ()
    assert not [
        member
        for member, inner in members
        if (inspect.isfunction(inner) or type(inner) is property)
        and not (member.startswith(("_", "model_")) or inspect.getdoc(inner))
    ]


def test_a_type_checker_knows_the_public_names_and_no_others(tmp_path):
    names = "".join(f"devsim.{name}\n" for name in [*devsim.__all__, "nonsense"])
    (program := tmp_path / "program.py").write_text(f"import devsim\n{names}")
    options = ["--config-file=", "--follow-imports=skip", f"--cache-dir={tmp_path}"]
    said, *_ = api.run([*options, devsim.__file__, str(program)])
    (error,) = [line for line in said.splitlines() if "program.py" in line]
    assert '"nonsense"' in error
