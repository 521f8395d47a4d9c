"""What this installation can really do, read from the installed package and not from its source."""

import platform
import re
from functools import cache
from importlib import metadata
from typing import get_args

import msgspec

from haulway.api.gateway import AccessInfo
from haulway.site.access import Authentication, Transport

SAFETY_SCHEMA_VERSION = 1
_EXTRA_REQUIREMENT = re.compile(r"([\w.-]+).*extra == ['\"]([\w-]+)['\"]")
_DEVELOPER_EXTRAS = ("test", "lint")


class Manifest(msgspec.Struct, frozen=True):
    version: str
    python: str
    safety_schema_version: int
    transports: list[str]
    authentication: list[str]
    extras: dict[str, bool]  # whether all that an extra needs is installed
    plugins: list[str]  # entry points in Haulway's groups, as "group:name"


class SystemInfo(msgspec.Struct, frozen=True):
    name: str
    instance: str
    access: AccessInfo
    capabilities: Manifest


@cache
def manifest() -> Manifest:
    package = metadata.distribution("haulway")
    extras: dict[str, bool] = {}
    for requirement in package.requires or []:
        if (found := _EXTRA_REQUIREMENT.match(requirement)) and found[2] not in _DEVELOPER_EXTRAS:
            extras[found[2]] = extras.get(found[2], True) and any(metadata.distributions(name=found[1]))
    entry_points = metadata.entry_points()
    return Manifest(
        package.version,
        platform.python_version(),
        SAFETY_SCHEMA_VERSION,
        list(get_args(Transport)),
        list(get_args(Authentication)),
        extras,
        sorted(
            f"{group}:{name}"
            for group in entry_points.groups
            if group.startswith("haulway.")
            for name in entry_points.select(group=group).names
        ),
    )
