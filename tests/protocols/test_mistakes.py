"""A mistake in a hook is told with the user's file and line."""

import textwrap

import pytest

import devsim
from tests.small import small, weights

MISTAKES = {
    "a wrong shape": (
        "def receive(self, me, peer, message):\n    me.weights = message['weights'][:3]  # here",
        r"must be a tensor of shape \(363,\), not shape \(3,\)",
    ),
    "a wrong gradient": (
        "def gradient(self, me, gradient):  # here\n    gradient.mul_(2)",
        "the gradient that it returns must be a tensor",
    ),
    "state that cannot be saved": (
        "def after_step(self, me):\n    me.state['seen'] = {1, 2}  # here",
        "cannot save a set",
    ),
    "the model itself as state": (
        "def setup(self, me):\n    me.state['anchor'] = me.weights  # here",
        r"Keep a \.clone",
    ),
    "a message of changing size": (
        "def send(self, me, peer):  # here\n    return {'part': me.weights[: me.steps + 1]}\n"
        "def receive(self, me, peer, message):\n    pass",
        "change in size.*fixed_size = False",
    ),
    "text in a message": (
        "def send(self, me, peer):  # here\n    return {'name': me.id}",
        "'name' is a str",
    ),
    "no answer": ("def wants(self, me, peer):  # here\n    pass", "True or False"),
    "a loss without a gradient": (
        "def loss(self, me, outputs, targets):  # here\n    return 1.0",
        "depends on `outputs`",
    ),
    "a misspelt name": (
        "def receive(self, me, peer, message):\n    pass\n    message['wieghts']  # here",
        "KeyError: 'wieghts'",
    ),
    "the model inside a list": (
        "def setup(self, me):\n    me.state['old'] = []\n"
        "def receive(self, me, peer, message):  # here\n    me.state['old'].append(me.weights)",
        r"Keep a \.clone",
    ),
    "state kept in me": (
        "def setup(self, me):\n    me.anchor = me.weights.clone()  # here",
        "`me` has no 'anchor'.*me.state",
    ),
    "returned weights": (
        "def receive(self, me, peer, message):  # here\n    return message['weights']",
        "Assign new weights",
    ),
    "a message that nothing reads": (
        "def send(self, me, peer):  # here\n    return {'model': me.weights}",
        "needs a `receive`",
    ),
    "state kept in self": (
        "def after_step(self, me):\n    self.count = 1  # here",
        "me.state",
    ),
}


def plugin(folder, hooks):
    text = "import devsim\nclass Mine(devsim.Protocol):\n    kind: str = 'mistaken'\n"
    lines = (text + textwrap.indent(hooks, "    ")).splitlines()
    (path := folder / "mistaken.py").write_text("\n".join(lines))
    devsim.load_plugin(path)
    return next(k for k, line in enumerate(lines, 1) if line.endswith("# here"))


@pytest.mark.parametrize("mistake", MISTAKES)
def test_the_message_names_the_line_and_the_cause(tmp_path, mistake):
    hooks, cause = MISTAKES[mistake]
    line = plugin(tmp_path, hooks)
    with pytest.raises(devsim.InputError, match=rf"mistaken\.py, line {line}: .*{cause}"):
        devsim.Simulation(small({"protocol": "mistaken"})).run()


def test_a_misspelt_hook_is_not_ignored(tmp_path):
    with pytest.raises(devsim.InputError, match=r"'recieve'.*'receive'"):
        plugin(tmp_path, "def recieve(self, me, peer, message):  # here\n    pass")
    with pytest.raises(devsim.InputError, match="'on_contact' is no hook"):
        plugin(tmp_path, "def on_contact(self, me, peer):  # here\n    pass")


def test_finished_runs_are_kept(tmp_path):
    line = plugin(tmp_path, "def after_step(self, me):\n    assert me.now < 9  # here")
    study = small({"compare": {"protocol": ["average", "mistaken"]}})
    results = devsim.run(study, tmp_path / "out", jobs=1, progress=False)
    assert list(results.runs.status) == ["finished", "failed"]
    assert f"mistaken.py, line {line}" in results.runs.message[1]
    assert len(devsim.read(tmp_path / "out").metrics.query("variant == 'average'"))


def test_a_draw_that_the_code_does_not_show_is_refused_until_it_is_declared(tmp_path):
    hook = "def receive(self, me, peer, message):  # here\n    eval('me.weights.normal_()')"
    line = plugin(tmp_path, hook)
    with pytest.raises(devsim.InputError, match=f"line {line}: .*draws_globally"):
        devsim.Simulation(small({"protocol": "mistaken"})).run()
    plugin(tmp_path, f"draws_globally = True\n{hook}")
    runs = [devsim.Simulation(small({"protocol": "mistaken"})).run() for _ in range(2)]
    assert (weights(runs[0]) == weights(runs[1])).all()
