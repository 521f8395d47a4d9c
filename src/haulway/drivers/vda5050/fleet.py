"""All VDA 5050 vehicles of a site, on one link to the broker."""

import asyncio
from collections.abc import Callable

from haulway.drivers.mqtt.link import Link
from haulway.drivers.vda5050.operating import Operating
from haulway.drivers.vda5050.options import options_of
from haulway.drivers.vda5050.steering import RECORD_KIND, Record
from haulway.drivers.vda5050.troubles import SILENT
from haulway.drivers.vda5050.vehicle import Surroundings, Vehicle
from haulway.drivers.vda5050.views import held_up_by, pose_of, view_of
from haulway.drivers.vda5050.wording import Wording
from haulway.errors import InputError, RefusedError
from haulway.flow.alarms import Alarms
from haulway.flow.ports import CarrierNews
from haulway.journal import Journal
from haulway.safety import Phase, Reason, SafetyGate, Scope
from haulway.safety.participants import Devices
from haulway.site.model import Fleet, Site
from haulway.site.problems import some
from haulway.traffic.control import Traffic
from haulway.traffic.views import VehicleView
from haulway.vda5050.codec import Codec
from haulway.vda5050.model import Topic

NO_BROKER = (
    "broker_unreachable",
    "broker",
    "The server has no link to the MQTT broker, so no vehicle gets an order.",
    "Start the broker, or mend the network. The server's log has the cause.",
)


class FleetControl:
    def __init__(
        self,
        site: Site,
        journal: Journal,
        gate: SafetyGate,
        traffic: Traffic,
        *,
        news: CarrierNews,
        alarms: Alarms,
        link: Link,
        wall_s: Callable[[], float],
    ) -> None:
        """Needs a running loop. Reads the journal, and sends nothing."""
        self.site = site
        self.traffic = traffic
        self.vehicles: dict[str, Vehicle] = {}
        self.operating = Operating(site, gate, traffic, self.vehicles)
        self._gate = gate
        self._alarms = alarms
        self._link = link
        self._link_timer: asyncio.TimerHandle | None = None
        self._loop = asyncio.get_running_loop()
        self._handlers: dict[str, Callable[[bytes], object]] = {}  # by topic
        self._filters: dict[str, Topic] = {}
        around = Surroundings(journal, gate, news, alarms, link, wall_s)
        records = journal.load(RECORD_KIND, Record)
        for fleet in site.fleets.values():
            self._add(fleet, records, around)
        gate.enlist("traffic control", Phase.SCHEDULER, self._quiesce, gate.settings.stop_timeout_s)

    async def _quiesce(self, devices: Devices) -> None:
        """Closes the lanes of a stopped area, and stops whoever was let into it since its vehicles were listed."""
        gate = self._gate
        self.operating.follow_gate()
        for round_ in list(gate.stops.rounds.values()):
            if round_.scope and round_.scope.devices == devices and round_.name in self.site.areas:
                hold = gate.restrictions.holds[round_.name]
                late = tuple(each for each in self.vehicles_in(hold.name) if each not in (hold.devices or ()))
                if (
                    late
                    and not (await gate.stop_all(hold.principal, hold.reason, Scope(hold.name, late))).proved
                ):
                    raise RefusedError(Reason.STOP_UNCONFIRMED, f"has not stopped {some(late)}")

    def _add(self, fleet: Fleet, records: dict[str, Record], around: Surroundings) -> None:
        options, wording = options_of(fleet), None
        for serial in (each.serial for each in fleet.vehicles):
            try:
                codec = Codec(
                    fleet.version,
                    fleet.manufacturer,
                    serial,
                    dialect=fleet.dialect,
                    interface=options.interface,
                    wall_s=around.wall_s,
                )
            except InputError as error:
                raise InputError(f"fleet {fleet.name!r}: {error}") from None
            wording = wording or Wording(self.site, fleet, codec.dialect)
            record, mover = records.get(serial) or Record(), self.traffic.movers[serial]
            vehicle = self.vehicles[serial] = Vehicle(codec, record, wording, options, mover, around)
            handlers: dict[Topic, Callable[[bytes], object]] = {
                Topic.STATE: vehicle.steering.on_state,
                Topic.CONNECTION: vehicle.on_connection,
                Topic.FACTSHEET: vehicle.on_factsheet,
                Topic.VISUALIZATION: vehicle.channel.take_visualization,
            }
            for topic, handler in handlers.items():
                self._handlers[codec.topics[topic]] = handler
                self._filters[f"{codec.topics[topic].rsplit('/', 2)[0]}/+/{topic}"] = topic

    def start(self) -> None:
        """Call before the link is started."""
        for topic_filter, topic in self._filters.items():
            retained = topic in (Topic.CONNECTION, Topic.FACTSHEET)
            self._link.subscribe(
                topic_filter, self._receive, qos=int(topic is Topic.CONNECTION), retained=retained
            )
        self._link.watch(self._link_changed)
        self._gate.watch(self.operating.follow_gate)
        self.operating.follow_gate()
        self._link_changed(self._link.connected)

    def close(self) -> None:
        if self._link_timer:
            self._link_timer.cancel()
        for vehicle in self.vehicles.values():
            vehicle.close()

    def _receive(self, topic: str, payload: bytes) -> None:
        if handler := self._handlers.get(topic):
            handler(payload)

    def _link_changed(self, connected: bool) -> None:
        if self._link_timer:
            self._link_timer.cancel()
        if connected:
            self._alarms.clear(*NO_BROKER[:2])
        elif self.vehicles:
            self._link_timer = self._loop.call_later(
                SILENT.after_s * self._gate.speed, self._alarms.sound, *NO_BROKER
            )
        for vehicle in self.vehicles.values():
            if connected:
                vehicle.channel.ask()
            else:
                vehicle.steering.lost()
            vehicle.steering.reconsider()

    def views(self) -> list[VehicleView]:
        now_s = self._loop.time()
        return [view_of(vehicle, now_s) for vehicle in self.vehicles.values()]

    def traffic_of(self, serial: str) -> str | None:
        """What holds a vehicle up, as a clause that follows its name. None for any other carrier."""
        vehicle = self.vehicles.get(serial)
        return held_up_by(vehicle) if vehicle else None

    def vehicles_in(self, area: str) -> tuple[str, ...]:
        """Those that are in the area or may drive into it without another message."""
        nodes = frozenset(self.site.areas[area].nodes)
        return tuple(serial for serial, vehicle in self.vehicles.items() if self._touches(vehicle, nodes))

    def _touches(self, vehicle: Vehicle, nodes: frozenset[str]) -> bool:
        roads, route = self.site.roadmap, vehicle.mover.route()
        if vehicle.record.anchor:
            held = [route.node] if route.node else []
            for step in route.steps[: max(route.released - route.passed, route.node is None)]:
                held += [roads.edges[step.edge].start, step.node] if step.edge else []
            return not nodes.isdisjoint(held)
        if vehicle.mover.unlocated or (pose := pose_of(vehicle)) is None:
            return bool(nodes) and not vehicle.mover.gone  # it could be anywhere
        here = [node for node in roads.nodes.values() if node.map == pose.map]
        nearest = min(here, key=lambda node: (node.x - pose.x) ** 2 + (node.y - pose.y) ** 2, default=None)
        return nearest is not None and nearest.id in nodes
