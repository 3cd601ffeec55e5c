"""The classes that scenario files are made of. Validation and the schema derive from them."""

import logging
from collections.abc import Iterator, Mapping, Set
from pathlib import Path
from typing import Annotated, Any, ClassVar, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    GetCoreSchemaHandler,
    GetJsonSchemaHandler,
    ValidationInfo,
    model_validator,
)
from pydantic_core import PydanticCustomError, ValidationError, core_schema

from devsim.core import sources
from devsim.core.errors import InputError, suggest, worded
from devsim.core.places import checksum


def mistake(where: tuple[str | int, ...], message: str) -> ValidationError:
    """Return an error for a validator to raise, pinned to a key below the one being checked."""
    error = PydanticCustomError("mistake", "{message}", {"message": message})
    return ValidationError.from_exception_data(
        "settings", [{"type": error, "loc": where, "input": None}]
    )


def _from_scenario_folder(path: Path, info: ValidationInfo) -> Path:
    folder: Path = (info.context or {}).get("folder", Path())
    return (folder / path.expanduser()).resolve()


def _existing(path: Path, info: ValidationInfo) -> Path:
    if not (path.exists() or (info.context or {}).get("is_record")):
        raise InputError(f"{path} does not exist. Paths are relative to the scenario file.")
    return path


LocalPath = Annotated[Path, AfterValidator(_from_scenario_folder)]
"""A path made absolute against `folder` in the validation context."""

InputPath = Annotated[LocalPath, AfterValidator(_existing)]

OneOrMore = BeforeValidator(
    lambda given: [given] if isinstance(given, str | int | float) else given
)
"""Lets a list of one be written without its brackets."""


def in_turn(family: Any) -> BeforeValidator:
    """Let a list of components be written as one, or as null for none."""
    return BeforeValidator(
        lambda given: given if isinstance(given, list | tuple) else [given] * (given is not None),
        json_schema_input_type=list[family] | family | None,
    )


Seed = Annotated[
    int | None, Field(description="Give every replicate the same draw, made with this seed.")
]


def added_later(default: Any, **limits: Any) -> Any:
    """Return a field that stays out of dumps at its default, so that stored runs keep their ids."""
    return Field(default, exclude_if=lambda given: given == default, **limits)


class Settings(BaseModel):
    """An immutable group of scenario keys. The docstring under a field describes its key."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        use_attribute_docstrings=True,
        defer_build=True,
    )

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, data: Any) -> Any:
        known = [field.alias or name for name, field in cls.model_fields.items()]
        for key in data if isinstance(data, Mapping) else ():
            if key not in known:
                raise mistake((str(key),), f"Unknown key '{key}'. {suggest(str(key), known)}")
        return data

    def inputs(self) -> dict[str, str]:
        """Return the checksum of each file that these settings read, by its path."""
        return {
            name: digest
            for value in _leaves(dict(self))
            for name, digest in _inputs_of(value).items()
        }


def as_given(value: Any) -> Any:
    """Return settings as the keys that were given, so that they are stored as a file has them."""
    if isinstance(value, Settings):
        return value.model_dump(by_alias=True, exclude_unset=True)
    if isinstance(value, Mapping):
        return {key: as_given(item) for key, item in value.items()}
    return [as_given(item) for item in value] if isinstance(value, list) else value


def _leaves(value: object) -> Iterator[object]:
    if isinstance(value, Mapping | list | tuple):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from _leaves(item)
    else:
        yield value


def _inputs_of(value: object) -> dict[str, str]:
    if isinstance(value, Path):
        return {str(value): checksum(value)}
    return value.inputs() if isinstance(value, Settings) else {}


class Component(Settings):
    """Settings that users choose by `kind`.

    A direct subclass, such as `Protocol`, is a family. Defining a class below it with a default
    for `kind` registers that kind, and a field typed as the family then accepts it.
    """

    kinds: ClassVar[dict[str, type[Any]]]
    _family: ClassVar[type]
    default_kind: ClassVar[str | None] = None
    """The kind of a mapping that names none."""
    is_replaceable: ClassVar[bool] = False
    """Whether a user's kind may take its name, as their own version of a published method does."""

    kind: str

    @classmethod
    def __pydantic_init_subclass__(cls, **_: Any) -> None:
        if cls._is_family():
            cls.kinds, cls._family = {}, cls
        elif "kind" in cls.__annotations__:
            kind = cls.model_fields["kind"].default
            taken = cls.kinds.get(kind, cls).__module__
            # Users may redefine their own kinds, as a notebook does each time a cell is run.
            if taken.startswith("devsim.") and taken != cls.__module__:
                if not cls.kinds[kind].is_replaceable:
                    raise InputError(f"The kind '{kind}' is built in. Give yours another name.")
                logging.getLogger(__name__).info("Your '%s' replaces the built-in one.", kind)
            cls.kinds[kind] = cls
            if not cls.is_built_in():
                sources.loaded()  # Notes the user's files now, before any later edit.

    @classmethod
    def not_inherited(cls, given: Set[str], is_same_kind: bool) -> Set[str]:
        """Return the keys that it does not take over from a value that it replaces.

        `given` are the keys that come with it, which may rule others out.
        """
        return set()

    @classmethod
    def defines(cls, hook: str) -> bool:
        """Whether a method differs from the family's default."""
        return getattr(cls, hook) is not getattr(cls._family, hook)

    @classmethod
    def is_built_in(cls) -> bool:
        return cls.__module__.startswith("devsim.")

    @classmethod
    def _is_family(cls) -> bool:
        return cls.__bases__[0].__qualname__ == "Component"

    @classmethod
    def parse(cls, data: object, context: Any = None) -> Self:
        """Return the member of this family that a mapping, or a bare kind, describes."""
        if isinstance(data, cls):
            return data
        keys = {"kind": data} if isinstance(data, str) else data
        if not isinstance(keys, Mapping) or (given := keys.get("kind", cls.default_kind)) is None:
            raise InputError(f"Write this as {{kind: ...}}. {suggest('', cls.kinds)}")
        spelt = str(given).strip().lower().replace("-", "_")
        kind = str(given) if str(given) in cls.kinds else spelt
        if kind not in cls.kinds:
            raise mistake(
                ("kind",),
                f"Unknown kind '{given}'. {suggest(kind, cls.kinds)} "
                f"Load a kind of your own with {worded('--plugin', 'devsim.load_plugin')}. "
                "Its class needs `kind: str = 'NAME'`.",
            )
        member: Self = cls.kinds[kind].model_validate({**keys, "kind": kind}, context=context)
        return member

    def model_post_init(self, _: Any) -> None:
        self.model_fields_set.add("kind")  # A dump without defaults must still name the kind.

    @classmethod
    def __get_pydantic_core_schema__(
        cls, source: type[BaseModel], handler: GetCoreSchemaHandler
    ) -> core_schema.CoreSchema:
        if not cls._is_family():
            return handler(source)
        # Kinds are looked up at validation, so that plug-ins can arrive after this class is built.
        return core_schema.with_info_plain_validator_function(
            lambda data, info: cls.parse(data, info.context)
        )

    @classmethod
    def __get_pydantic_json_schema__(
        cls, schema: core_schema.CoreSchema, handler: GetJsonSchemaHandler
    ) -> dict[str, Any]:
        if not cls._is_family():
            return handler(schema)
        for member in cls.kinds.values():
            member.model_rebuild()
        members = [member.__pydantic_core_schema__ for member in cls.kinds.values()]
        union = handler(core_schema.union_schema(members))
        bare = [
            kind
            for kind, member in cls.kinds.items()
            if not any(field.is_required() for field in member.model_fields.values())
        ]
        return {
            "title": cls.__name__,
            "anyOf": [*union.get("anyOf", [union]), *([{"enum": bare}] if bare else [])],
            "required": [] if cls.default_kind else ["kind"],
        }
