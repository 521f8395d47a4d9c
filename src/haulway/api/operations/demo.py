"""Faults that a visitor can cause in the simulated plant of `haulway demo`. No other server has these."""

from dataclasses import dataclass, fields
from typing import Literal, Protocol

import msgspec

from haulway.api.backend import Backend
from haulway.api.operation import Body, Call, operation
from haulway.api.policy import ACTUATE, OBSERVE
from haulway.clock import loop_speed
from haulway.flow.tasks import Text

FaultKind = Literal["stall", "estop", "misread", "lift_fault"]


class Fault(Body, frozen=True):
    kind: FaultKind
    target: Text  # a vehicle, a station with a reader, or a lift


class SetFault(Fault, frozen=True):
    active: bool = True


class DemoView(msgspec.Struct, frozen=True):
    speed: float
    faults: list[Fault]  # those in force


class Faults(Protocol):
    def in_force(self) -> list[Fault]: ...

    def set(self, fault: Fault, active: bool) -> None:
        """Raises RefusedError for a target that cannot have this fault."""


@dataclass(kw_only=True)
class DemoBackend(Backend):
    faults: Faults

    @classmethod
    def around(cls, backend: Backend, faults: Faults) -> "DemoBackend":
        parts = {part.name: getattr(backend, part.name) for part in fields(backend) if part.init}
        return cls(**parts, faults=faults)


@operation("GET", "demo", OBSERVE)
async def read_demo(call: Call) -> DemoView:
    """The speed of the demo's clock, and the faults in force."""
    return DemoView(loop_speed(), _faults(call).in_force())


@operation("POST", "demo/faults", ACTUATE)
async def set_demo_fault(call: Call, body: SetFault) -> DemoView:
    """Begins a fault in the simulated plant, or with `active` false ends it."""
    _faults(call).set(Fault(body.kind, body.target), body.active)
    return await read_demo.handler(call)


def _faults(call: Call) -> Faults:
    assert isinstance(call.plane, DemoBackend)
    return call.plane.faults
