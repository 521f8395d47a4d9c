"""The actions of one vehicle: those built in and a maker's, as far as its version and hardware allow."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from haulway.errors import InputError
from haulway.vehicle.actions import control, handling, maps, moves, script
from haulway.vehicle.jobs import ActionError, ActionKind, Scope
from haulway.vehicle.ports import Hardware

if TYPE_CHECKING:
    from haulway.vehicle.controller import Controller

BUILT_IN = (*control.KINDS, *handling.KINDS, *moves.KINDS, *maps.KINDS, *script.KINDS)


def catalog(version: str, hardware: Hardware, more: Iterable[ActionKind]) -> dict[str, ActionKind]:
    """A maker's action replaces a built-in one of the same name."""
    kinds = {
        kind.name: kind
        for kind in (*BUILT_IN, *more)
        if kind.since <= version and all(getattr(hardware, part) for part in kind.needs)
    }
    return kinds | {"initializePosition": kinds["initPosition"]}  # its name in 3.0; either is understood


def check_config(vehicle: "Controller") -> None:
    for name in vehicle.config.timeouts_s:
        if name not in vehicle.actions:
            raise InputError(f"timeouts_s.{name}: this vehicle has no such action")
    for name in vehicle.config.scripts:
        try:
            script.read_script(vehicle, name, Scope.INSTANT)
        except ActionError as error:
            raise InputError(f"scripts.{name}: {error}") from None
