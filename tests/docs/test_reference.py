import jsonschema
import pytest

from devsim.scenario import document
from devsim.scenario.examples import examples
from devsim.scenario.json_schema import json_schema
from devsim.scenario.resolved import resolved
from devsim.study.api import load
from docs import make_reference

BASE = {"contacts": {"kind": "trace", "name": "sample_table"}, "learning": {}}


def validator():
    return jsonschema.Draft202012Validator(json_schema())


@pytest.fixture(scope="module")
def schema():
    return validator()


def test_the_committed_copies_are_current():
    for path, text in make_reference.files().items():
        assert path.read_text(encoding="utf-8") == text, "run `make reference`"


@pytest.mark.parametrize("name", examples())
def test_the_schema_accepts_the_bundled_scenarios(schema, name):
    schema.validate(document.read(examples()[name]).data)


@pytest.mark.parametrize(
    ("text", "is_valid"),
    [
        ("protocol: decdiff", True),
        ("protocol: {weight: 0.2}", True),
        ("probes: [ipr, variance]", True),
        ("probes: {ipr: null, accuracy: {at: 1h}}", True),
        ("learning: {model: {kind: mlp, hidden: 5}}", True),
        ("interventions: [{at: 1, offline: [1, 2]}, {at: 2, online: all}]", True),
        ("protocol: decdif", False),
        ("protocol: {kind: average, s: 2}", False),
        ("protocol: {kind: average, weight: 2}", False),
        ("probes: {ipr: {test_samples: 5}}", False),
        ("probes: {iprr: {every: 1}}", False),
        ("learning: {partition: {alpha: 1}}", False),
        ("contacts: {kind: synthetic, graph: complete}", False),
        ("replicate: 2", False),
    ],
)
def test_the_schema_and_the_loader_agree(schema, text, is_valid):
    data = BASE | document.parse(text, "").data
    assert schema.is_valid(data) == is_valid
    if is_valid:
        schema.validate(resolved(load(data)))
    else:
        with pytest.raises(ValueError):
            load(data)
