import pytest

import devsim
from devsim.scenario.changes import changed
from devsim.scenario.variants import variants
from tests.study.scenarios import LEARNING


def names(compare):
    return [variant.name for variant in variants(devsim.load({**LEARNING, "compare": compare}))]


@pytest.mark.parametrize(
    ("compare", "expected"),
    [
        ({}, ["base"]),
        ({"protocol": ["average", {"kind": "decdiff", "s": 2}]}, ["average", "decdiff(s=2)"]),
        ({"protocol": ["average", "average"]}, ["average", "average (2)"]),
        ({"protocol": {"Gossip": "average", 2: "decdiff"}}, ["Gossip", "2"]),
        ({"contacts.shuffle": [[], ["degree"]]}, ["shuffle=none", "shuffle=degree"]),
        (
            {"protocol.kind": ["average", "isolated"], "learning.optimizer.lr": [0.1, 1]},
            ["average, lr=0.1", "average, lr=1", "isolated, lr=0.1", "isolated, lr=1"],
        ),
        ({"seed": [1], "contacts.graph.seed": [2]}, ["seed=1, contacts.graph.seed=2"]),
    ],
)
def test_names(compare, expected):
    assert names(compare) == expected


def test_a_case_sets_several_keys_and_inner_keys_outlast_outer_ones():
    compare = {
        "setting": {"plain": None, "slow": {"protocol.weight": 0.1, "replicates": 7}},
        "protocol": ["average"],
    }
    plain, slow = variants(devsim.load({**LEARNING, "compare": compare}))
    assert (plain.scenario.protocol.weight, plain.scenario.replicates) == (0.5, 2)
    assert (slow.scenario.protocol.weight, slow.scenario.replicates) == (0.1, 7)
    assert slow.labels == {"setting": "slow", "protocol": "average"}


def test_a_new_kind_keeps_the_given_keys_that_it_has_and_takes_its_own_defaults():
    sgd = devsim.load(LEARNING, {"learning.optimizer.momentum": 0.9})
    adam = changed(sgd, {"learning.optimizer.kind": "adam"}).learning.optimizer
    assert (adam.kind, adam.lr) == ("adam", 0.2)
    bare = devsim.load(LEARNING, {"learning.optimizer": "sgd"})
    expected = devsim.load(LEARNING, {"learning.optimizer": "adam"})
    assert changed(bare, {"learning.optimizer.kind": "adam"}) == expected
    with pytest.raises(devsim.InputError, match="momentum"):
        changed(bare, {"learning.optimizer.momentum": 0.5, "learning.optimizer.kind": "adam"})


def test_changing_one_default_probe_keeps_the_others():
    unprobed = {key: value for key, value in LEARNING.items() if key != "probes"}
    assert list(devsim.load(unprobed, {"probes.ipr.every": 1}).probes) == ["ipr", "accuracy"]
    changes = {"probes.variance.every": 1, "protocol": "top_k"}
    assert list(changed(devsim.load(unprobed), changes).probes) == ["accuracy", "variance"]
