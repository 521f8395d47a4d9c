"""What a site server hands to the API: its cores, and ports for the parts that the API may not import."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from haulway.flow.dispatcher import Dispatcher
from haulway.flow.history import Past
from haulway.flow.ports import TaskBook
from haulway.safety import SafetyGate
from haulway.site.model import Site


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


@dataclass(frozen=True, kw_only=True)
class Backend:
    site: Site
    gate: SafetyGate
    dispatcher: Dispatcher
    book: TaskBook
    machines: Machines
    vehicles: Callable[[], Sequence[object]]
    devices_in: Callable[[str], tuple[str, ...]]  # an area's fixed devices, and the vehicles now in it
    ready: Callable[[], str | None] = lambda: None  # why the server cannot take tasks
    # A simulation keeps neither of these.
    past: Past | None = None
    audit: AuditReader | None = None
