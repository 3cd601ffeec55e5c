"""Controls derived from the settings classes, with each mistake shown beside its key."""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Literal, get_args, get_origin

import panel as pn
from pydantic.fields import FieldInfo
from pydantic_core import to_jsonable_python

from devsim.core.errors import InputError
from devsim.core.settings import Component, Settings
from devsim.core.time import Duration
from devsim.explore.views.parts import Text, styled
from devsim.scenario import document, keys
from devsim.scenario.keys import Key
from devsim.scenario.mistakes import Mistake, ScenarioError
from devsim.scenario.schema import Scenario

Data = dict[str, Any]

_OFF = "(none)"


def written(settings: Settings) -> Data:
    """Return the keys that were given, as plain data."""
    return settings.model_dump(mode="json", by_alias=True, exclude_unset=True)


class Form:
    """Edits some keys of a scenario held as plain data. An empty box stands for the default.

    `check` is given the data after each edit, and raises what is wrong with it.
    """

    def __init__(self, check: Callable[[Data], object]) -> None:
        self.data: Data = {}
        self._check = check
        self._remarks: dict[Key, tuple[Text, str]] = {}
        self._unreadable: dict[Key, str] = {}
        self._shown: dict[Key, Any] = {}
        """What each group holds, which is written out when one of its keys first is."""
        self._open: set[Key] = set()
        self._other_errors = Text("error")
        self._controls = styled(pn.Column)
        self.view = styled(pn.Column, self._controls, self._other_errors.view)

    def show(self, data: Data, dotted_keys: Sequence[str]) -> None:
        """Edit these keys. Groups are folded, unless there is only one key."""
        self.data, self._keys = data, [keys.split(name) for name in dotted_keys]
        self._unreadable = {}
        self._redraw()

    def validate(self) -> bool:
        mistakes = [Mistake(where, message) for where, message in self._unreadable.items()]
        try:
            self._check(self.data)
        except ScenarioError as error:
            mistakes += error.mistakes
        except InputError as error:
            mistakes.append(Mistake((), str(error)))
        lines: dict[Key, list[str]] = {where: [] for where in self._remarks}
        for where, message, _ in mistakes:
            place = max((key for key in lines if keys.covers(key, keys.flat(where))), key=len)
            lines[place].append(
                ": ".join(filter(None, [".".join(keys.flat(where)[len(place) :]), message]))
            )
        for place, texts in lines.items():
            remark, hint = self._remarks[place]
            remark.show("\n".join(texts) or hint, "error" if texts else "hint")
        return not mistakes

    def _redraw(self) -> None:
        self._remarks = {(): (self._other_errors, "")}
        self._controls[:] = [view for key in self._keys for view in self._top(key)]
        self.validate()

    def _top(self, key: Key) -> Iterator[Any]:
        owners: list[type] = (
            keys.reached(".".join(key[:-1]), [Scenario]) if key[:-1] else [Scenario]
        )
        (field,) = keys.fields_named(key[-1], owners)
        if len(self._keys) == 1 or not _group_of(field):
            yield from self._control(key, field)
            return
        is_open = key in self._open
        label = f"{'▾' if is_open else '▸'} {key[-1]}"
        fold = styled(pn.widgets.Toggle, label=label, value=is_open, css_classes=["fold"])
        fold.param.watch(lambda _: self._fold(key), "value")
        yield fold
        yield from self._control(key, field) if is_open else [self._remark(key)]

    def _fold(self, key: Key) -> None:
        self._open = {key} - self._open
        self._redraw()

    def _control(self, key: Key, field: FieldInfo) -> Iterator[Any]:
        group, default = _group_of(field), _default_of(field)
        given = _at(self.data, key, default)
        if group is None:
            yield self._leaf(key, field, default)
            yield self._remark(key, field.description)
            return
        if given is not None and not isinstance(given, Mapping):
            given = {"kind": given} if issubclass(group, Component) else {}
        is_optional = type(None) in get_args(field.annotation)
        if issubclass(group, Component):
            kind = _OFF if given is None else str(given.get("kind", group.default_kind))
            kinds = [*[_OFF] * (is_optional or kind not in group.kinds), *sorted(group.kinds)]
            chosen = kind if kind in kinds else _OFF
            select = styled(pn.widgets.Select, options=kinds, value=chosen, label=key[-1])
            select.param.watch(lambda event: self._choose(key, group, event.new), "value")
            yield select
            group = group.kinds.get(chosen)
        elif is_optional:
            box = styled(pn.widgets.Checkbox, label=key[-1], value=given is not None)
            box.param.watch(lambda event: self._reshape(key, {} if event.new else None), "value")
            yield box
        yield self._remark(key, _summary(group) if group else field.description)
        if group and given is not None:
            inner = [(name, f) for name, f in keys.fields(group).items() if name != "kind"]
            # A kind's own keys matter more than those that all its family has.
            inner.sort(key=lambda item: item[0] not in group.__annotations__)
            views = [view for name, f in inner for view in self._control((*key, name), f)]
            self._shown[key] = given
            yield styled(pn.Column, *views, css_classes=["group"])

    def _leaf(self, key: Key, field: FieldInfo, default: Any) -> Any:
        value = _at(self.data, key, default)
        if field.annotation is bool:
            widget = styled(pn.widgets.Checkbox, label=key[-1], value=bool(value))
        elif get_origin(field.annotation) is Literal and value in get_args(field.annotation):
            choices = list(get_args(field.annotation))
            widget = styled(pn.widgets.Select, options=choices, value=value, label=key[-1])
        else:
            text, hint = _text(_at(self.data, key, None)), _text(default)
            widget = styled(pn.widgets.TextInput, value=text, placeholder=hint, label=key[-1])
            widget.param.watch(lambda event: self._type(key, event.new), "value")
            return widget
        widget.param.watch(lambda event: self._set(key, event.new), "value")
        return widget

    def _remark(self, key: Key, hint: str | None = None) -> Any:
        """Return the line under a control, which holds its mistakes or else its description."""
        self._remarks[key] = Text("hint", margin=(0, 0, 4, 0)), (hint or "").replace("`", "")
        return self._remarks[key][0].view

    def _type(self, key: Key, text: str) -> None:
        try:
            self._unreadable.pop(key, None)
            self._set(key, document.parse(text, key[-1]).data)
        except InputError as error:
            self._unreadable[key] = str(error)
            self.validate()

    def _choose(self, key: Key, family: type[Component], kind: str) -> None:
        """Change a kind, and keep the keys that the new one has too."""
        old = _at(self.data, key, None)
        known = keys.fields(family.kinds[kind]) if kind != _OFF else {}
        kept = {k: v for k, v in old.items() if k in known} if isinstance(old, Mapping) else {}
        self._reshape(key, None if kind == _OFF else {**kept, "kind": kind})

    def _reshape(self, key: Key, value: Data | None) -> None:
        self.data = self._with(self.data, key, 0, value)
        self._unreadable = {}
        self._redraw()

    def _set(self, key: Key, value: Any) -> None:
        self.data = self._with(self.data, key, 0, value)
        self.validate()

    def _with(self, section: Any, key: Key, depth: int, value: Any) -> Data:
        """Return the data with a key set or, for None, taken out."""
        name = key[depth]
        rest = dict(section if isinstance(section, Mapping) else self._shown.get(key[:depth], {}))
        if depth < len(key) - 1:
            return rest | {name: self._with(rest.get(name), key, depth + 1, value)}
        rest.pop(name, None)
        return rest if value is None else rest | {name: value}


def _group_of(field: FieldInfo) -> type[Settings] | None:
    """Return the settings class that a key holds one of."""
    options = [field.annotation]
    if type(None) in get_args(field.annotation):
        options = list(get_args(field.annotation))
    classes = (one for one in options if get_origin(one) is None and isinstance(one, type))
    return next((one for one in classes if issubclass(one, Settings)), None)


def _summary(group: type[Settings]) -> str:
    return (group.__doc__ or "").partition("\n")[0]


def _default_of(field: FieldInfo) -> Any:
    if field.is_required():
        return None
    default = field.get_default(call_default_factory=True, validated_data={})
    if isinstance(default, Mapping):  # Such as the probes, which follow other keys.
        return None
    if isinstance(default, Settings):
        return written(default)
    return str(default) if isinstance(default, Duration) else to_jsonable_python(default)


def _at(data: Any, key: Key, default: Any) -> Any:
    for name in key:
        if not isinstance(data, Mapping) or name not in data:
            return default
        data = data[name]
    return data


def _text(value: Any) -> str:
    if value is None or value in ([], {}):
        return ""
    return value if isinstance(value, str) else json.dumps(value, default=str, ensure_ascii=False)
