"""Every operation that a server offers."""

from types import ModuleType
from typing import Any

from haulway.api.backend import Backend, SafetyPlane
from haulway.api.operation import Operation
from haulway.api.operations import (
    commissioning,
    demo,
    devices,
    history,
    layout,
    safety,
    stations,
    system,
    tasks,
    vehicles,
)


def _in(*modules: ModuleType) -> list[Operation[..., Any]]:
    return [each for module in modules for each in vars(module).values() if isinstance(each, Operation)]


SAFETY_OPERATIONS = _in(safety, devices, system)
OPERATIONS = _in(tasks, history, layout, stations, vehicles, commissioning) + SAFETY_OPERATIONS


def operations_of(plane: SafetyPlane) -> list[Operation[..., Any]]:
    if isinstance(plane, demo.DemoBackend):
        return OPERATIONS + _in(demo)
    return OPERATIONS if isinstance(plane, Backend) else SAFETY_OPERATIONS
