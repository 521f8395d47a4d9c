"""The site server: its start and its end, in order.

Up: settings, the lead over the store, the control side, the listeners, and only then the device links. So
whatever can refuse the start does so before any device has heard from us.

Down: the devices are stopped while links and listeners are still up; then the links, the listeners, and the
last commit. A server that has been replaced sends nothing at all.
"""

import asyncio
import contextlib
import socket
import time
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import structlog

from haulway.api.gateway import Gateway
from haulway.api.http.server import serve_http, serve_standby
from haulway.api.operations.demo import DemoBackend, Faults
from haulway.api.rpc.server import serve_grpc
from haulway.api.rpc.system import system_service
from haulway.apps.control import Control, Links
from haulway.apps.holds import HoldKeeper
from haulway.apps.plant import SimulatedPlant, marks_simulated
from haulway.apps.process import settle_in
from haulway.clock import loop_speed
from haulway.drivers.mqtt.address import BrokerAddress, parse_broker_url
from haulway.drivers.mqtt.network import NetworkLink
from haulway.drivers.plugin import find_builder
from haulway.errors import InputError, RefusedError
from haulway.flow.alarms import Alarms
from haulway.kernels import compile_in_background
from haulway.sim.stand_ins import StandIns
from haulway.site.model import Site
from haulway.site.plc_map import plan_wiring
from haulway.store.audit import AuditFile
from haulway.store.store import Store
from haulway.store.tables import RESTORED
from haulway.store.webhooks import Courier, Receiver

MQTT_PORT = 1883
GRPC_PORT = 50051

log = structlog.get_logger()


@dataclass(frozen=True, kw_only=True)
class Options:
    db: str
    http: str
    grpc: str | None = None
    broker: str | None = None
    broker_port: int | None = None  # of the embedded broker
    plc: str | None = None
    audit: Path | None = None
    faults: Faults | None = None  # only the demo has any to offer


async def serve(site: Site, options: Options) -> None:
    """Runs until it is cancelled or replaced."""
    async with Server(site, options).running() as server:
        print(f"Serving {site.name}\n  console and API  {server.url}\n  gRPC             {server.grpc}")
        print(
            f"  broker           {server.broker}\n  database         {server.store.database.name}", flush=True
        )
        await server.work()


class Server:
    url: str
    grpc: str
    broker: BrokerAddress
    store: Store
    control: Control

    def __init__(self, site: Site, options: Options, wall_s: Callable[[], float] = time.time) -> None:
        self._site, self._options, self._wall_s = site, options, wall_s
        self._wirings = plan_wiring(site, options.plc)
        self._given_broker = parse_broker_url(options.broker) if options.broker else None
        self._receivers = [Receiver(webhook, site.path.parent) for webhook in site.webhooks]
        if options.broker and options.broker_port is not None:
            raise InputError("--broker-port is for the embedded broker, and --broker replaces that")
        ends = [self._given_broker, *(wiring.endpoint for wiring in self._wirings)]
        if loop_speed() != 1 and not all(end.on_loopback for end in ends if end):
            raise InputError("--speed is for tests: the broker and every PLC must be on loopback")

    @contextlib.asynccontextmanager
    async def running(self) -> AsyncIterator["Server"]:
        site, options = self._site, self._options
        async with contextlib.AsyncExitStack() as stack:
            self.store = store = await stack.enter_async_context(Store(options.db))
            audit_path = options.audit or Path(f"{store.database.file or 'haulway'}.audit.jsonl")
            audit = AuditFile(audit_path)
            stack.push_async_callback(audit.close)
            await self._lead(Gateway(site.access, audit, self._wall_s))
            self.broker = self._given_broker or await self._embed_broker(stack)
            simulated = self._simulate_marked_devices(stack)
            links = Links(
                # Always the same id: when a standby connects, the broker cuts off the former leader.
                mqtt=NetworkLink(self.broker, f"haulway-server-{site.name}", lambda: store.journal.leading),
                wirings=self._wirings,
                simulated_plc=simulated.plc.memory if simulated else None,
                builder_for=simulated.vendors.builder_for if simulated else find_builder,
            )
            compile_in_background()  # building traffic control already calls its kernels
            self.control = control = Control(
                site, store.journal, store.book, links, wall_s=self._wall_s, audit=audit
            )
            stack.callback(control.close)
            gateway = Gateway(site.access, audit, self._wall_s)
            backend = control.backend(store.past, audit)
            if options.faults:
                backend = DemoBackend.around(backend, options.faults)
            self.url = await stack.enter_async_context(serve_http(backend, gateway, options.http))
            services = [system_service(site.name, control.gate, gateway), *control.cells.services()]
            address = options.grpc or f"127.0.0.1:{_usual_or_free(GRPC_PORT, '--grpc')}"
            self.grpc = await stack.enter_async_context(serve_grpc(gateway, address, services))
            self._watch_store()
            self._distrust_a_restored_store()
            to_standby = None if store.database.file else links.mqtt
            HoldKeeper(control.gate, store.journal, audit_path, to_standby)
            settle_in()
            control.start()
            stack.push_async_callback(self._stop_devices)
            yield self

    async def work(self) -> None:
        """Sends webhooks and clears out history, until another server takes over."""
        chores = [
            *(courier.run() for courier in self._couriers),
            self.store.keep_sweeping(self._site.history, self._wall_s, self._delivered_to),
            self.store.book.learn_ids(),
        ]
        running = list(map(asyncio.create_task, chores))
        for task in running:
            task.add_done_callback(_log_failure)
        try:
            await self.store.journal.deposed.wait()
        finally:
            for task in running:
                task.cancel()
        raise RefusedError("NOT_LEADER", "another server has taken over, so this one has stopped")

    def _delivered_to(self) -> int:
        return min(
            (courier.delivered_to for courier in self._couriers), default=self.store.journal.last_event_id
        )

    async def _lead(self, gateway: Gateway) -> None:
        if self.store.database.file:
            await self.store.lead()
            return
        leaders = ["unknown"]

        def standing_by(leader: str) -> None:
            leaders[0] = leader
            log.info("standing by", leader=leader)

        async with serve_standby(gateway, self._options.http, lambda: f"the leader is on {leaders[0]}"):
            await self.store.lead(standing_by)

    async def _embed_broker(self, stack: contextlib.AsyncExitStack) -> BrokerAddress:
        from haulway.drivers.mqtt.embedded import EmbeddedBroker  # slow to import, and a plant has its own

        port = self._options.broker_port
        broker = EmbeddedBroker(_usual_or_free(MQTT_PORT, "--broker-port") if port is None else port)
        await broker.start()
        stack.push_async_callback(broker.stop)
        return parse_broker_url(broker.url)

    def _simulate_marked_devices(self, stack: contextlib.AsyncExitStack) -> SimulatedPlant | None:
        site, book = self._site, self.store.book
        if not marks_simulated(site):
            return None
        plant = SimulatedPlant(
            site,
            lambda serial: NetworkLink(self.broker, f"haulway-plant-{serial}"),
            wall_s=self._wall_s,
            only_marked=True,
        )
        stack.callback(plant.close)
        book.on_save = StandIns(plant.plant, plant.people).follow
        for task in book.open_tasks():
            book.on_save(task)
        plant.start()
        return plant

    def _watch_store(self) -> None:
        journal, gate, alarms = self.store.journal, self.control.gate, self.control.dispatcher.alarms

        def fault_changed(fault: str | None) -> None:
            cause = fault and f"The database cannot be written, so no new command leaves: {fault}"
            _set_alarm(alarms, "database", "store", "Make room on its disk, or start it again.", cause)
            gate.reconsider()

        def trouble(name: str, why: str | None) -> None:
            cause = why and f"The webhook {name} does not take {why}"
            _set_alarm(
                alarms, "webhook", name, "Check the receiver. Events are kept until it takes them.", cause
            )

        journal.on_fault = fault_changed
        self._couriers = [
            Courier(each, self.store, partial(trouble, each.webhook.name)) for each in self._receivers
        ]

    def _distrust_a_restored_store(self) -> None:
        if self.store.journal.load(RESTORED, bool):
            reason = "restored from a backup: compare the open tasks with the plant, then resume"
            self.control.gate.restrictions.hold("", None, "haulway restore", reason)
            for vehicle in self.control.fleet.vehicles.values():
                vehicle.whereabouts.doubt("was restored from a backup")
            self.store.journal.drop(RESTORED, "")

    async def _stop_devices(self) -> None:
        if self.store.journal.deposed.is_set():
            self.control.close()
            return
        log.info("stopping all devices")
        if not await self.control.shutdown():
            log.warning("not every device has confirmed its stop")


def _log_failure(task: "asyncio.Task[None]") -> None:
    """A chore that fails does not take the plant down with it."""
    if not task.cancelled() and task.exception():
        log.error("a background job has ended", exc_info=task.exception())


def _set_alarm(alarms: Alarms, kind: str, subject: str, remedy: str, cause: str | None) -> None:
    if cause:
        alarms.sound(kind, subject, cause, remedy)
    else:
        alarms.clear(kind, subject)


def _usual_or_free(port: int, option: str) -> int:
    """Nobody asked for this port, so its being taken is no reason to refuse the start."""
    try:
        socket.create_server(("127.0.0.1", port)).close()
    except OSError:
        log.warning(f"port {port} is in use, so a free one is taken; choose one with {option}")
        return 0
    return port
