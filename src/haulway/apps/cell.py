"""A work cell that runs by itself: the safety plane and the cell's services, without a site.

Down: the devices are stopped while their links and the listeners are still up.
"""

import asyncio
import contextlib
import gc
from collections.abc import AsyncIterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import structlog

from haulway.api.gateway import Gateway
from haulway.api.rpc.cell_services import cell_services, site_service
from haulway.api.rpc.server import serve_grpc
from haulway.api.rpc.system import system_service
from haulway.cell.cell import Build, Cell
from haulway.cell.config import SIMULATED, CellFile, Mount
from haulway.cell.ports import Hardware
from haulway.clock import loop_speed
from haulway.drivers.cell_drivers import find_driver
from haulway.errors import InputError
from haulway.journal import Journal
from haulway.safety import AuditLog, MemoryAudit, SafetyGate
from haulway.sim.cell.workshop import Workshop, one_of_each
from haulway.site.site_file import read_settings
from haulway.store.audit import AuditFile

log = structlog.get_logger()


@dataclass(frozen=True, kw_only=True)
class Options:
    config: Path | None = None
    simulate: bool = False
    grpc: str
    http: str | None = None
    db: str | None = None


class Running(NamedTuple):
    cell: Cell
    grpc: str
    url: str | None


def drivers(*, simulate: bool) -> Build:
    workshop = Workshop()

    def build(kind: str, driver: str, mount: Mount) -> Hardware[Any]:
        if simulate or driver == SIMULATED:
            return workshop.build(kind, driver, mount)
        if loop_speed() != 1 and driver != "mujoco":  # its pauses and durations would be cut short
            raise InputError(f"{mount.place}: --speed is for tests, and {driver!r} drives real hardware")
        return find_driver(kind, driver, mount.place)(mount)

    return build


async def run_cell(options: Options) -> None:
    """Runs until it is cancelled."""
    async with running(options) as (cell, address, url):
        gc.freeze()  # or each full collection walks every module, and a stream of setpoints stalls
        print(f"Serving {cell.name}\n  gRPC     {address}" + (f"\n  HTTP     {url}" if url else ""))
        print(f"  devices  {', '.join(cell.units)}", flush=True)
        await asyncio.Event().wait()


@contextlib.asynccontextmanager
async def running(options: Options) -> AsyncIterator[Running]:
    config = options.config
    if not (config or options.simulate):
        raise InputError("name the cell's file, or give --simulate for one simulated device of each kind")
    file = read_settings(config, CellFile) if config else one_of_each()
    async with contextlib.AsyncExitStack() as stack:
        journal, audit = await _open_store(options, stack)
        gateway = Gateway(file.access.relative_to(config.parent) if config else file.access, audit)
        gate = SafetyGate(journal, audit=audit, settings=file.safety, holds_dispatch=False)
        cell = Cell(gate, file, drivers(simulate=options.simulate), config)
        stack.push_async_callback(cell.closed)
        stack.callback(gate.close)
        services = [system_service(file.name, gate, gateway), site_service(cell), *cell_services([cell])]
        address = await stack.enter_async_context(serve_grpc(gateway, options.grpc, services))
        url = None
        if options.http:
            from haulway.api.backend import SafetyPlane  # slow to import
            from haulway.api.http.server import serve_http

            plane = SafetyPlane(
                name=file.name, gate=gate, audit=audit if isinstance(audit, AuditFile) else None
            )
            url = await stack.enter_async_context(serve_http(plane, gateway, options.http))
        started = asyncio.Event()
        gate.watch(started.set)
        try:
            gate.start()
        except InputError as error:
            raise InputError(f"{config}: {error}") from None
        cell.start()
        stack.push_async_callback(_stop_devices, gate)
        await started.wait()  # the gate leaves its start within `start_timeout_s`
        yield Running(cell, address, url)


async def _open_store(options: Options, stack: contextlib.AsyncExitStack) -> tuple[Journal | None, AuditLog]:
    """A simulation has a store of its own, so that it can never clear the latch of a real device."""
    db = options.db
    if db is None and options.config:
        db = f"sqlite:///{options.config.with_suffix('.simulated.db' if options.simulate else '.db')}"
    if db is None:
        return None, MemoryAudit()
    from haulway.store.store import Store  # slow to import

    store = await stack.enter_async_context(Store(db))
    await store.lead()
    audit = AuditFile(f"{store.database.file or 'haulway-cell'}.audit.jsonl")
    stack.push_async_callback(audit.close)
    return store.journal, audit


async def _stop_devices(gate: SafetyGate) -> None:
    if not (await gate.shutdown()).proved:
        log.warning("not every device has confirmed its stop")
