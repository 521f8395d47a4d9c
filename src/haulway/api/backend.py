"""What a server hands to the API: its cores, and ports for the parts that the API may not import."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

from haulway.errors import RefusedError
from haulway.flow.dispatcher import Dispatcher
from haulway.flow.history import Past
from haulway.flow.ports import TaskBook
from haulway.safety import SafetyGate
from haulway.site.model import Site
from haulway.traffic.ports import Pose
from haulway.traffic.views import ClosureView, MessageView, VehicleView


class AuditPage(Protocol):
    @property
    def items(self) -> list[dict[str, Any]]: ...

    @property
    def next(self) -> str | None: ...


class AuditReader(Protocol):
    async def page(self, before: str | None, limit: int) -> AuditPage: ...


class Machines(Protocol):
    """Lifts, conveyors and stations on PLCs. Views are structs, and are served as they are."""

    def plcs(self) -> Sequence[object]: ...

    def signals(self, device: str | None) -> Sequence[object]: ...

    def call_lift(self, lift: str, station: str, principal: str) -> None: ...

    async def reset_fault(self, machine: str, principal: str) -> None: ...


class Vehicles(Protocol):
    """What people do to the vehicles on the roadmap, and to its lanes."""

    def view(self, name: str) -> VehicleView: ...

    def messages(self, name: str) -> list[MessageView]: ...

    def send(self, name: str, node: str | None) -> None: ...

    def charge(self, name: str) -> None: ...

    async def pause(self, name: str, principal: str) -> None: ...

    async def resume(self, name: str, principal: str) -> None: ...

    async def set_position(
        self, name: str, place: str | Pose, theta: float | None, principal: str
    ) -> None: ...

    def confirm_gone(self, name: str) -> None: ...

    def closures(self) -> list[ClosureView]: ...

    def close_lanes(
        self, name: str, edges: Sequence[str], nodes: Sequence[str], area: str | None, *, one_way: bool
    ) -> ClosureView: ...

    def open_lanes(self, name: str) -> None: ...


def _no_areas(area: str) -> tuple[str, ...]:
    raise RefusedError("AREA_NOT_FOUND", "this server has no areas; name devices")


@dataclass(kw_only=True)
class SafetyPlane:
    """All that the safety operations need. A work cell serves only this."""

    name: str
    gate: SafetyGate
    audit: AuditReader | None = None  # a simulation keeps none
    ready: Callable[[], str | None] = lambda: None  # why the server cannot take work
    devices_in: Callable[[str], tuple[str, ...]] = _no_areas  # with the vehicles that are in the area now


@dataclass(kw_only=True)
class Backend(SafetyPlane):
    name: str = field(init=False)
    site: Site
    dispatcher: Dispatcher
    book: TaskBook
    machines: Machines
    vehicles: Callable[[], Sequence[VehicleView]]
    fleet: Vehicles
    past: Past | None = None  # a simulation keeps none

    def __post_init__(self) -> None:
        self.name = self.site.name
