"""Finds the driver that a cell's file names.

A driver is a callable, such as a class, that takes a `Mount` and returns the port of its kind. Another package
offers one in the entry point group `haulway.cell.<kind>`.
"""

from collections.abc import Callable
from importlib.metadata import EntryPoint, entry_points
from typing import Any

from haulway.cell.config import SIMULATED, Mount
from haulway.cell.ports import Hardware
from haulway.drivers.installed import load_named

Builder = Callable[[Mount], Hardware[Any]]

# By kind and name: "module:callable", with "[extra]" behind it if it needs one. Loaded only when named.
BUILT_IN: dict[tuple[str, str], str] = {
    ("arm", "mujoco"): "haulway.drivers.mujoco.arm:MujocoArm [mujoco]",
    ("arm", "aubo"): "haulway.drivers.aubo.arm:AuboArm",
    ("arm", "huayan"): "haulway.drivers.huayan.arm:HuayanArm",
    ("agv", "seer"): "haulway.drivers.seer.agv:SeerAgv",
    ("motor", "cia402"): "haulway.drivers.cia402.motor:Cia402Motor [canopen]",
    ("ptz", "onvif"): "haulway.drivers.onvif.ptz:OnvifPtz",
    ("camera", "pyav"): "haulway.drivers.media.source:Camera [media]",
    ("microphone", "pyav"): "haulway.drivers.media.source:Microphone [media]",
}


def find_driver(kind: str, name: str, place: str) -> Builder:
    group = f"haulway.cell.{kind}"
    built_in = [EntryPoint(each, target, group) for (of, each), target in BUILT_IN.items() if of == kind]
    builder: Builder = load_named(
        [*entry_points(group=group), *built_in], name, f"{place}: driver", [SIMULATED]
    )
    return builder
