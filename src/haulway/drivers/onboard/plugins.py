"""A maker's own parts and actions, found through entry points.

The group `haulway.vehicle.<part>` holds factories, of which the config's `[hardware]` table picks one by name.
Every entry in `haulway.vehicle.actions` is a sequence of `ActionKind`, and all of them are added.
"""

from dataclasses import dataclass
from importlib.metadata import entry_points
from typing import Any

from haulway.drivers.installed import load, load_named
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
    return load_named(entry_points(group=f"haulway.vehicle.{part}"), name, f"[hardware] {part}")(mount)


def installed_actions() -> list[ActionKind]:
    entries = entry_points(group="haulway.vehicle.actions")
    return [kind for entry in entries for kind in load(entry, "the set of actions")]
