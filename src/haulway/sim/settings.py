"""Tries a site with other numbers than its file has.

A setting is named `OWNER.key`, such as `hoist-13.floor_s`, `agv.battery.driving_h` or `flow.debounce_s`. A
fleet's size is `FLEET.vehicles`, or `FLEET@MAP.vehicles` for one floor. A name may hold wildcards, and a bare
key stands for every owner that has it.
"""

import dataclasses
import itertools
import math
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from decimal import Decimal
from fnmatch import fnmatchcase
from functools import partial
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import asdict, replace

from haulway.errors import InputError
from haulway.site.check import check_site
from haulway.site.model import Fleet, Roadmap, Site, Vehicle
from haulway.site.problems import FileError, unknown
from haulway.site.site_file import explain
from haulway.site.starts import with_starts

MAX_VALUES = 100
MAX_VEHICLES = 2000
NUMBER = r"\s*(\d{1,9}(?:\.\d{1,9})?|\.\d{1,9})\s*"
OWNERS = "fleets", "vendor_fleets", "lifts", "conveyors", "doors"

Change = Callable[[Site, float], Site]


class Setting(NamedTuple):
    name: str  # as typed
    values: tuple[float, ...]  # rising

    @property
    def counts_vehicles(self) -> bool:
        return self.name.rpartition(".")[2] in ("vehicles", "transports")


def parse_setting(text: str) -> Setting:
    """`NAME=3`, `NAME=3,4.5,6`, `NAME=2..8`, or `NAME=2..8:2` for steps of two."""
    name, _, listed = text.rpartition("=")
    if not name.strip():
        raise InputError(f"{text}: give a setting and its values, such as vehicles=2..6 or floor_s=3,4,5")
    values: set[Decimal] = set()
    for part in listed.split(","):
        found = re.fullmatch(rf"{NUMBER}(?:\.\.{NUMBER}(?::{NUMBER})?)?", part)
        if not found:
            raise InputError(
                f"{text}: {part!r} is neither a number from 0 up nor a range such as 2..8 or 2..8:2"
            )
        first, last, step = Decimal(found[1]), Decimal(found[2] or found[1]), Decimal(found[3] or 1)
        if last < first or not step:
            raise InputError(f"{text}: the range {part} must rise")
        values.update(first + at * step for at in range(min(int((last - first) / step), MAX_VALUES) + 1))
    if len(values) > MAX_VALUES:
        raise InputError(f"{text}: that is more than the limit of {MAX_VALUES} values")
    return Setting(name.strip(), tuple(float(one) if one % 1 else int(one) for one in sorted(values)))


def parse_value(text: str) -> tuple[str, float]:
    name, values = parse_setting(text)
    if len(values) > 1:
        raise InputError(f"{text}: --set takes one value; --vary compares several")
    return name, values[0]


def changed(site: Site, values: Sequence[tuple[str, float]]) -> Site:
    """Applies them in order. Refuses a result in which `haulway check` would find an error."""
    label = ", ".join(f"{name}={value}" for name, value in values)
    try:
        for name, value in values:
            for change in _matching(site, name):
                site = change(site, value)
        for fleet in site.fleets.values():
            if fleet.battery and fleet.battery.low_percent >= fleet.battery.resume_percent:
                raise InputError("battery.low_percent must be below battery.resume_percent")
        problems = check_site(site) if values else []
        if any(problem.severity == "error" for problem in problems):
            raise FileError(problems)
    except msgspec.ValidationError as error:
        raise InputError(f"{label}: {explain(error)}") from None
    except InputError as error:
        raise InputError(f"{label}: {error}") from None
    return site


def _matching(site: Site, pattern: str) -> list[Change]:
    known = dict(_settings(site))
    if pattern in known:
        return [known[pattern]]
    per_floor = "@" in pattern  # or a wildcard would match both a fleet and its floors
    found = [
        change
        for name, change in known.items()
        if per_floor == ("@" in name) and (fnmatchcase(name, pattern) or fnmatchcase(name, f"*.{pattern}"))
    ]
    if not found:
        raise InputError(unknown("setting", pattern, [*known, *(name.rpartition(".")[2] for name in known)]))
    return found


def _settings(site: Site) -> Iterator[tuple[str, Change]]:
    for kind in OWNERS:
        for name, owner in getattr(site, kind).items():
            for path in _numbers(owner):
                yield ".".join((name, *path)), partial(_set_of_owner, kind, name, path)
    for path in _numbers(site.flow):
        yield ".".join(("flow", *path)), partial(_set_of_flow, path)
    for name in site.fleets:
        yield f"{name}.vehicles", partial(_resize, name, None)
        for level in _floors(site, name):
            yield f"{name}@{level}.vehicles", partial(_resize, name, level)


def _numbers(section: msgspec.Struct) -> Iterator[tuple[str, ...]]:
    for key, value in asdict(section).items():
        if isinstance(value, msgspec.Struct):
            yield from ((key, *path) for path in _numbers(value))
        elif type(value) in (int, float) or (value is None and key.endswith("_m")):
            yield (key,)


def _with(section: Any, path: tuple[str, ...], value: object) -> Any:
    """Through `convert`, since only that checks the bounds."""
    key, *rest = path
    inner = _with(getattr(section, key), tuple(rest), value) if rest else value
    return msgspec.convert(msgspec.to_builtins(replace(section, **{key: inner})), type(section))


def _set_of_owner(kind: str, name: str, path: tuple[str, ...], site: Site, value: float) -> Site:
    owners = getattr(site, kind)
    return dataclasses.replace(site, **{kind: owners | {name: _with(owners[name], path, value)}})


def _set_of_flow(path: tuple[str, ...], site: Site, value: float) -> Site:
    return dataclasses.replace(site, flow=_with(site.flow, path, value))


def _floors(site: Site, fleet: str) -> list[str]:
    return list(dict.fromkeys(node.map for node in site.roadmap.nodes.values() if fleet in node.uses))


def _floor_of(site: Site, vehicle: Vehicle) -> str:
    return site.roadmap.nodes[vehicle.start or ""].map


def _resize(name: str, level: str | None, site: Site, size: float) -> Site:
    """A whole fleet grows on the floor that has fewest, and shrinks on the one that has most."""
    if size % 1 or size > MAX_VEHICLES:
        raise InputError(f"the number of vehicles must be whole, and at most {MAX_VEHICLES}")
    fleet, floors = site.fleets[name], [level] if level else _floors(site, name)
    kept = list(fleet.vehicles)
    counts = Counter(dict.fromkeys(floors, 0))
    counts.update(floor for one in kept if (floor := _floor_of(site, one)) in floors)
    while counts.total() > size:
        fullest = max(floors, key=counts.__getitem__)
        kept.remove(next(one for one in reversed(kept) if _floor_of(site, one) == fullest))
        counts[fullest] -= 1
    fleets = {**site.fleets, name: replace(fleet, vehicles=tuple(kept))}
    added = _new_vehicles(site, fleets, name, floors, math.ceil(size) - counts.total())
    fleets[name] = replace(fleet, vehicles=(*kept, *added))
    return dataclasses.replace(site, fleets=fleets)


def _new_vehicles(
    site: Site, fleets: dict[str, Fleet], name: str, floors: list[str], count: int
) -> tuple[Vehicle, ...]:
    """They start where the site's own would if they had no `start`."""
    nodes = {key: node for key, node in site.roadmap.nodes.items() if node.map in floors}
    edges = {key: edge for key, edge in site.roadmap.edges.items() if {edge.start, edge.end} <= nodes.keys()}
    serials = (f"added-{at}" for at in itertools.count(1) if f"added-{at}" not in site.vehicles)
    new = {name: [Vehicle(serial=serial) for serial in itertools.islice(serials, count)]}
    there = [
        replace(
            fleet, vehicles=(*(one for one in fleet.vehicles if one.start in nodes), *new.get(fleet.name, ()))
        )
        for fleet in fleets.values()
    ]
    placed = with_starts(there, Roadmap(nodes, edges, site.roadmap.docks), site.parking)[name].vehicles
    if any(one.start is None for one in placed):
        raise InputError(f"the roadmap has no room for so many vehicles of {name}")
    return placed[len(placed) - count :]
