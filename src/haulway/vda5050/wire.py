"""Builds, from the model and a version's tables, the types that msgspec reads and writes.

Input is decoded straight into subclasses of the model that carry the version's names, so there is no second
pass. Output is copied, inside msgspec, into types that hold only what the version knows.
"""

import operator
from collections.abc import Callable, Mapping
from enum import StrEnum
from functools import cache, reduce
from types import UnionType
from typing import Any, Union, get_args, get_origin

import msgspec
from msgspec.structs import FieldInfo, fields

from haulway.vda5050.model import Part
from haulway.vda5050.versions import Dialect, Version


def _substitute(annotation: Any, derive: Callable[[type], type]) -> Any:
    origin = get_origin(annotation)
    if origin is list:
        return origin[_substitute(get_args(annotation)[0], derive)]
    if origin in (Union, UnionType):
        return reduce(operator.or_, (_substitute(member, derive) for member in get_args(annotation)))
    if isinstance(annotation, type) and issubclass(annotation, Part | StrEnum):
        return derive(annotation)
    return annotation


def _declare(info: FieldInfo, name: str, required: bool) -> Any:
    if required or info.required:
        return msgspec.field(name=name)
    if info.default_factory is not msgspec.NODEFAULT:
        return msgspec.field(default_factory=info.default_factory, name=name)
    return msgspec.field(default=info.default, name=name)


def _adopt_alias(info: FieldInfo) -> Callable[[Any], None]:
    name, required = info.name, info.required

    def adopt(part: Any) -> None:
        if part.alias is not None:
            if getattr(part, name) is None:
                setattr(part, name, part.alias)
            part.alias = None
        elif required and getattr(part, name) is None:
            raise ValueError(f"Object missing required field `{info.encode_name}`")

    return adopt


@cache
def input_type(model: Any, version: Version) -> Any:
    if issubclass(model, StrEnum):
        return model
    changed: list[tuple[str, Any, Any]] = []
    namespace = {}
    for info in fields(model):
        key = f"{model.__name__}.{info.name}"
        name = version.names.get(key, info.encode_name)
        annotation = _substitute(info.type, lambda part: input_type(part, version))
        if key in version.aliases:  # at most one in a class
            changed.append((info.name, annotation | None, msgspec.field(default=None, name=name)))
            changed.append(
                ("alias", annotation | None, msgspec.field(default=None, name=version.aliases[key]))
            )
            namespace["__post_init__"] = _adopt_alias(info)
        elif name != info.encode_name or annotation != info.type or key in version.required:
            changed.append((info.name, annotation, _declare(info, name, key in version.required)))
    if not changed:
        return model
    return msgspec.defstruct(model.__name__, changed, bases=(model,), namespace=namespace, kw_only=True)


def _respelled(model: type[StrEnum], instead: Mapping[str, str]) -> Any:
    class Respelled(StrEnum):
        @classmethod
        def _missing_(cls, value: object) -> Any:
            return cls(instead[str(value)])

    make: Any = Respelled
    return make(model.__name__, [(member.name, instead.get(member, member.value)) for member in model])


@cache
def output_type(model: Any, version: Version, dialect: Dialect) -> Any:
    if issubclass(model, StrEnum):
        instead = version.values.get(model.__name__)
        return _respelled(model, instead) if instead else model
    declared: list[tuple[str, Any, Any]] = []
    for info in fields(model):
        key = f"{model.__name__}.{info.name}"
        if key not in version.absent:
            name = dialect.names.get(key) or version.names.get(key, info.encode_name)
            annotation = _substitute(info.type, lambda part: output_type(part, version, dialect))
            declared.append((info.name, annotation, _declare(info, name, key in version.required)))
    omit_defaults = model.__struct_config__.omit_defaults
    return msgspec.defstruct(model.__name__, declared, kw_only=True, omit_defaults=omit_defaults, gc=False)
