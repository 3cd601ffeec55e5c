"""The panel that says what to explore: a bundled scenario, a dropped file, or edits to either."""

from collections.abc import Callable

import panel as pn

from devsim.core.errors import InputError
from devsim.explore.access import MOST_UPLOADED, Access
from devsim.explore.views.form import Data, Form, written
from devsim.explore.views.parts import Errand, Text, styled
from devsim.explore.views.upload import Upload
from devsim.scenario import document
from devsim.scenario.examples import examples
from devsim.scenario.schema import Scenario
from devsim.scenario.variants import STUDY_KEYS, variants
from devsim.study.api import load

LAUNCHED, DROPPED = "(as launched)", "(a dropped file)"
KEYS = (
    *("duration", "seed", "contacts", "learning", "protocol"),
    *("links", "churn", "energy", "policy", "probes", "interventions"),
)


class Setup:
    """Holds a draft, and hands `start` each scenario that passes the tab's `Access`."""

    def __init__(
        self, launched: Scenario, access: Access, start: Callable[[Scenario], None]
    ) -> None:
        self._launched, self._access, self._start = launched, access, start
        self._variants: dict[str, Scenario] = {}
        self.errand = Errand()
        self.notes = Text("note")
        self._form = Form(self._checked)
        self._example = styled(pn.widgets.Select, label="Scenario", options=[LAUNCHED, *examples()])
        self._example.param.watch(lambda _: self._try(self.open), "value")
        self._variant = styled(pn.widgets.Select, label="Variant", visible=False)
        self._variant.param.watch(lambda _: self._try(self._choose_variant), "value")
        self._yaml = styled(pn.widgets.TextAreaInput, label="YAML", rows=22, max_length=100_000)
        self._yaml.visible = False
        self._as_yaml = styled(pn.widgets.Checkbox, label="Edit as YAML")
        self._as_yaml.param.watch(lambda _: self._try(self._switch_editor), "value")
        restart = styled(pn.widgets.Button, label="Start with these settings", color="primary")
        restart.on_click(lambda _: self._try(self._restart))
        upload = styled(Upload, lambda *file: self._try(lambda: self._take(*file)), self._refuse)
        self.view = styled(
            pn.Column,
            *(self._example, self._variant, upload, restart, self.errand.view, self._as_yaml),
            *(self._form.view, self._yaml, self.notes.view),
        )

    def open(self) -> None:
        name = self._example.value
        if name != DROPPED:
            self._offer(self._launched if name == LAUNCHED else load(examples()[name]))

    def _offer(self, study: Scenario) -> None:
        self._variants = {variant.name: variant.scenario for variant in variants(study)}
        names = list(self._variants)
        was_chosen = self._variant.value == names[0]
        self._variant.param.update(options=names, value=names[0], visible=len(names) > 1)
        if was_chosen:
            self._choose_variant()

    def _choose_variant(self) -> None:
        data = self._access.portable(written(self._variants[self._variant.value]))
        self._draft({k: v for k, v in data.items() if k not in STUDY_KEYS or k == "description"})

    def _draft(self, data: Data) -> None:
        self._form.show(data, KEYS)
        self._yaml.value = document.dump(data)
        self._start(self._checked(data))

    def _restart(self) -> None:
        if self._as_yaml.value:
            text = self._yaml.value
            self._offer(self._access.scenario(document.parse(text, "YAML").data))
            self._yaml.value = text  # As it was typed, with its comments and its `compare`.
        elif self._form.validate():
            self._draft(self._form.data)
        else:
            raise InputError("Correct the settings that are marked below.")

    def _switch_editor(self) -> None:
        self._yaml.visible = self._as_yaml.value
        self._form.view.visible = not self._as_yaml.value
        if self._as_yaml.value:
            self._yaml.value = document.dump(self._form.data)
        elif isinstance(data := document.parse(self._yaml.value, "YAML").data, dict):
            self._form.show(data, KEYS)

    def _take(self, name: str, content: bytes) -> None:
        path = self._access.store(name, content)
        self._example.param.update(options=[DROPPED, LAUNCHED, *examples()], value=DROPPED)
        if path.suffix.lower() in (".yaml", ".yml"):
            try:
                data = document.read(path).data
            except InputError as error:
                raise InputError(str(error).replace(str(path), path.name)) from None
            return self._offer(self._access.scenario(data))
        # The rest of the draft stays, except what refers to the old devices or their times.
        stale = ("description", "duration", "interventions", "impulse", "probes")
        kept = {key: value for key, value in self._form.data.items() if key not in stale}
        learning = dict(kept.get("learning") or {})
        if "attribute" in (learning.get("partition") or ()):
            del learning["partition"]
            kept["learning"] = learning
        self._variant.visible = False
        contacts = {"kind": "trace", "path": path.name}
        return self._draft(kept | {"description": path.name, "contacts": contacts})

    def _refuse(self, name: str) -> None:
        self.errand.say(
            error=f"{name} is over the page's limit of {MOST_UPLOADED / 1e6:g} MB. "
            "Compress it, or name it in a scenario and start `devsim explore` with that."
        )

    def _checked(self, data: Data) -> Scenario:
        scenario = variants(self._access.scenario(data))[0].scenario
        self._access.check(scenario)
        return scenario

    def _try(self, action: Callable[[], None]) -> None:
        try:
            action()
        except InputError as error:
            self.errand.say(error=str(error))
