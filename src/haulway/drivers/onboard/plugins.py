"""A maker's own parts and actions, found through entry points.

The group `haulway.vehicle.<part>` holds factories, of which the config's `[hardware]` table picks one by name.
Every entry in `haulway.vehicle.actions` is a sequence of `ActionKind`, and all of them are added.
"""

from dataclasses import dataclass
from importlib.metadata import EntryPoint, entry_points
from typing import Any

from haulway.errors import InputError
from haulway.vehicle.config import ControllerConfig
from haulway.vehicle.drive_gate import DriveGate
from haulway.vehicle.jobs import ActionKind
from haulway.vehicle.plc import Plc


@dataclass(slots=True)
class Mount:
    """What a factory is called with, on the running loop. Parts are built in the order of these fields."""

    config: ControllerConfig
    options: dict[str, Any]  # the config's [hardware.options]
    plc: Plc = None  # type: ignore[assignment]
    wheels: DriveGate = None  # type: ignore[assignment]


def build_part(part: str, name: str, mount: Mount) -> Any:
    installed = entry_points(group=f"haulway.vehicle.{part}")
    if name not in installed.names:
        known = ", ".join(sorted(installed.names)) or "none"
        raise InputError(f"[hardware] {part}: no installed package offers {name!r}; installed: {known}")
    return _load(installed[name])(mount)


def installed_actions() -> list[ActionKind]:
    return [kind for entry in entry_points(group="haulway.vehicle.actions") for kind in _load(entry)]


def _load(entry: EntryPoint) -> Any:
    try:
        return entry.load()
    except (ImportError, AttributeError) as error:
        raise InputError(f"the entry point {entry.name} = {entry.value} cannot be loaded: {error}") from None
