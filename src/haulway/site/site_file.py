"""Reads the TOML of a site file into its sections, and describes them as a JSON Schema.

Every unknown key and every faulty table is reported in one go. Both kinds of fleet are typed as
`[[fleet]]`; `driver` tells them apart.
"""

import re
import tomllib
import unicodedata
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar

import msgspec
from msgspec import inspect

from haulway.errors import InputError
from haulway.site import sections
from haulway.site.access import Access
from haulway.site.plc import Plc, SignalSettings, StopInput
from haulway.site.problems import Problems, quoted, read_utf8, unknown
from haulway.site.sections import Globs, Name, Section
from haulway.site.webhooks import History, Webhook

MAX_TOML_BYTES = 8 << 20
MAX_NESTING = 32
ROADMAP_DRIVER = "vda5050"

Shape = TypeVar("Shape", bound=msgspec.Struct)


class SiteFile(Section, frozen=True, kw_only=True):
    """A Haulway site. Paths are relative to this file."""

    name: Name = "Site"
    layout: Name | tuple[Name | sections.LayoutFile, ...] = ()
    tables: sections.Tables = sections.Tables()
    no_parking: Globs = ()
    parking: Globs = ()  # nodes that are parking places although they are no dead ends
    flow: sections.FlowSettings = sections.FlowSettings()
    fleet: tuple[sections.Fleet, ...] = ()
    vendor_fleet: tuple[sections.VendorFleet, ...] = ()
    lift: tuple[sections.Lift, ...] = ()
    conveyor: tuple[sections.Conveyor, ...] = ()
    station: tuple[sections.StationSettings, ...] = ()
    via: tuple[sections.Via, ...] = ()
    charger: tuple[sections.ChargerSettings, ...] = ()
    area: tuple[sections.AreaSettings, ...] = ()
    door: tuple[sections.DoorSettings, ...] = ()
    map: tuple[sections.FloorPlan, ...] = ()
    cell: tuple[sections.Cell, ...] = ()
    plc: tuple[Plc, ...] = ()
    signal: tuple[SignalSettings, ...] = ()
    stop_input: tuple[StopInput, ...] = ()
    safety: dict[str, Any] = msgspec.field(default_factory=dict)  # the safety gate checks it
    access: Access = Access()
    webhook: tuple[Webhook, ...] = ()
    history: History = History()


def read_toml(path: Path) -> dict[str, Any]:
    text = read_utf8(path, MAX_TOML_BYTES)
    too_deep = InputError(f"{path}: it is nested deeper than the limit of {MAX_NESTING} levels")
    # The TOML parser's time grows with the square of a dotted key's length.
    if re.search(rf"^[ \t\[]*+(?:[\w\"' -]++\.){{{MAX_NESTING}}}", text, re.MULTILINE):
        raise too_deep
    try:
        document = tomllib.loads(text)
    except RecursionError:
        raise too_deep from None
    except ValueError as error:
        raise InputError(f"{path}: it is not valid TOML: {error}{_look_alike(text, str(error))}") from error
    level: list[Any] = [document]
    for _ in range(MAX_NESTING):
        inner = (each.values() if isinstance(each, dict) else each for each in level)
        level = [value for values in inner for value in values if isinstance(value, dict | list)]
    if level:
        raise too_deep
    return document


def _look_alike(text: str, error: str) -> str:
    """Word processors and Chinese keyboards type characters that cannot be told from TOML's by eye."""
    at = re.search(r"line (\d+), column (\d+)", error)
    found = text.split("\n")[int(at[1]) - 1][int(at[2]) - 1 :][:1] if at else ""
    if found == "\r":
        return "; the lines end in a bare carriage return"
    return (
        f"; that is a {unicodedata.name(found, 'special character').lower()}" if not found.isascii() else ""
    )


def read_settings(path: Path, shape: type[Shape]) -> Shape:
    """Any TOML file of Haulway's, with the same limits and messages as the site file."""
    return convert_table(read_toml(path), shape, path)


def read_site_file(path: Path) -> SiteFile:
    document, problems = read_toml(path), Problems()
    if "vendor_fleet" in document:
        problems.error(path, "unknown key 'vendor_fleet'; did you mean 'fleet'?")
    fleets = document.get("fleet")
    if isinstance(fleets, list) and all(isinstance(fleet, dict) for fleet in fleets):
        document["fleet"], document["vendor_fleet"] = [], []
        for fleet in fleets:
            driver = fleet.get("driver", ROADMAP_DRIVER)
            if driver != ROADMAP_DRIVER and "length_m" in fleet and "stations" not in fleet:
                cause = f"driver is {driver!r}, but a fleet on the roadmap needs {ROADMAP_DRIVER!r}"
                problems.error(f"{path}, [[fleet]] {fleet.get('name', '')}", cause)
            else:
                document["fleet" if driver == ROADMAP_DRIVER else "vendor_fleet"].append(fleet)
    return convert_table(document, SiteFile, path, problems)


def convert_table(
    table: Mapping[str, Any], shape: type[Shape], place: object, problems: Problems | None = None
) -> Shape:
    """Raises InputError with every unknown key and every faulty table in it."""
    info, problems = inspect.type_info(shape), problems or Problems()
    assert isinstance(info, inspect.StructType)
    _check_table(table, info, str(place), problems, top=True)
    problems.raise_errors()
    return msgspec.convert(table, shape)


def _table_type(kind: inspect.Type) -> inspect.StructType | None:
    """The table that a key holds, alone or in a list."""
    match kind:
        case inspect.StructType():
            return kind
        case inspect.Metadata():
            return _table_type(kind.type)
        case inspect.VarTupleType() | inspect.ListType():
            return _table_type(kind.item_type)
        case inspect.UnionType():
            return next(filter(None, map(_table_type, kind.types)), None)
    return None


def _choices(kind: inspect.Type) -> tuple[object, ...]:
    options = kind.types if isinstance(kind, inspect.UnionType) else (kind,)
    return tuple(value for each in options if isinstance(each, inspect.LiteralType) for value in each.values)


def _check_table(
    table: Mapping[str, Any], info: inspect.StructType, place: str, problems: Problems, top: bool = False
) -> None:
    before = problems.errors
    fields = {field.encode_name: field for field in info.fields}
    for key, value in table.items():
        if key not in fields:
            problems.error(place, unknown("key", key, [name for name in fields if name != "vendor_fleet"]))
        elif (choices := _choices(fields[key].type)) and value not in choices:
            problems.error(
                place, f"{key} must be one of {', '.join(map(repr, choices))}, not {quoted(str(value))}"
            )
        elif inner := _table_type(fields[key].type):
            title = key.removeprefix("vendor_")
            if isinstance(value, dict):
                _check_table(value, inner, f"{place}, [{title}]" if top else f"{place}, {title}", problems)
            for number, item in enumerate(value if isinstance(value, list) else (), 1):
                if isinstance(item, dict):
                    label = (
                        f"{f'[[{title}]]' if top else title} {item.get('name', item.get('serial', number))}"
                    )
                    _check_table(item, inner, f"{place}, {label}", problems)
    if problems.errors == before:
        try:
            msgspec.convert(table, info.cls)
        except msgspec.ValidationError as error:
            problems.error(place, explain(error))


def explain(error: msgspec.ValidationError) -> str:
    """The library's message, led by the key that it is about."""
    cause, _, where = str(error).partition(" - at `$")
    cause = cause.replace("Object missing required field", "it needs the key").replace("`", "'")
    cause = cause.replace("Invalid enum value", "it cannot be")
    return f"{where.strip('.`')}: {cause[0].lower()}{cause[1:]}" if where else cause


def json_schema() -> dict[str, Any]:
    schema = msgspec.json.schema(SiteFile)
    top = schema["$defs"].pop("SiteFile")
    keys = top["properties"]
    keys["fleet"]["items"] = {"anyOf": [keys["fleet"]["items"], keys.pop("vendor_fleet")["items"]]}
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **top, "$defs": schema["$defs"]}
