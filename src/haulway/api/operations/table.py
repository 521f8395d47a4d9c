"""Every operation that a site server offers."""

from typing import Any

from haulway.api.operation import Operation
from haulway.api.operations import commissioning, devices, history, safety, stations, system, tasks

OPERATIONS: list[Operation[..., Any]] = [
    each
    for module in (tasks, history, stations, devices, commissioning, safety, system)
    for each in vars(module).values()
    if isinstance(each, Operation)
]
