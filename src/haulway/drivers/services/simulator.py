"""The hoist service and the AGV service, each in front of simulated hardware."""

from collections.abc import Mapping, Sequence

import msgspec

from haulway.drivers.plc.handshake import Command, after
from haulway.drivers.plc.link import Values
from haulway.drivers.plc.program import SimulatedPlc
from haulway.drivers.services import messages
from haulway.drivers.services.driver import AgvOptions
from haulway.drivers.services.hoists import PATHS
from haulway.drivers.vendor.line import Simulator
from haulway.sim.depot import Depot
from haulway.sim.hardware import Hardware
from haulway.sim.plant import Plant
from haulway.site.model import VendorFleet
from haulway.site.plc_signals import LIFT, Device

COMMANDS = {path: command for command, path in PATHS.items()}


def _verdict(why_not: str | None = None) -> bytes:
    return msgspec.json.encode(messages.Verdict(not why_not, why_not or ""))


class HoistSimulator(Simulator[str]):
    def __init__(self, hardware: Hardware, hoists: Sequence[str]) -> None:
        super().__init__()
        self.plc = SimulatedPlc(hardware, [Device(name, LIFT) for name in hoists])
        self.plc.memory.readers.append(lambda _: self.changed())

    def answer(self, topic: str, body: bytes) -> bytes:
        hoists = self.plc.memory.values
        if topic == messages.FREE:
            states = [{"hoist": name, **values} for name, values in hoists.items()]
            return msgspec.json.encode(msgspec.convert({"hoists": states}, messages.Hoists))
        if topic not in COMMANDS and topic != messages.HOIST_STOP:
            return b""
        try:
            request = msgspec.json.decode(body, type=messages.HoistCommand)
        except (ValueError, RecursionError) as error:
            return _verdict(str(error))
        if request.hoist not in hoists:
            return _verdict("no such hoist")
        command = COMMANDS.get(topic, Command.CONTINUE)
        frame: Values = {"run": topic not in (messages.HOIST_STOP, messages.HOIST_RESET)}
        if request.seq == after(int(hoists[request.hoist]["ack"])):
            command = Command.CONTINUE if command is Command.GO_TO and request.floor is None else command
            frame |= {"target": request.floor or 0, "command": int(command), "seq": request.seq}
        elif topic != messages.HOIST_STOP:
            return _verdict("seq is not the next")
        self.plc.memory.receive(request.hoist, frame)
        return _verdict()


class AgvSimulator(Simulator[str]):
    def __init__(self, plant: Plant, fleets: Mapping[str, tuple[VendorFleet, AgvOptions]]) -> None:
        super().__init__()
        self.depots = {name: Depot(plant, fleet) for name, (fleet, _) in fleets.items()}
        self._stations = {
            name: {options.positions.get(station, station): station for station in fleet.stations}
            for name, (fleet, options) in fleets.items()
        }
        for depot in self.depots.values():
            depot.on_change.append(self.changed)

    def answer(self, topic: str, body: bytes) -> bytes:
        try:
            request = msgspec.json.decode(body, type=messages.FleetRequest)
        except (ValueError, RecursionError) as error:
            return _verdict(str(error))
        if not (depot := self.depots.get(request.fleet)):
            return _verdict("no such fleet")
        match topic:
            case messages.RECEIVE:
                ends = (
                    self._stations[request.fleet].get(code, "")
                    for code in (request.source, request.destination)
                )
                return _verdict(None if request.id in depot.orders else depot.take(request.id, *ends))
            case messages.STATUS:
                orders = filter(None, map(depot.orders.get, request.ids or ()))
                rows = [
                    {"id": one.id, "status": one.step, "robot": one.robot.name if one.robot else ""}
                    for one in orders
                ]
                return msgspec.json.encode({"tasks": rows})
            case messages.ROBOTS:
                robots = [
                    messages.RobotState(
                        code,
                        True,
                        one.moving,
                        bool(depot.order_of(one)),
                        one.paused,
                        one.emergency_stop,
                        one.fault,
                    )
                    for code, one in depot.robots.items()
                ]
                return msgspec.json.encode(messages.Robots(robots))
            case messages.CANCEL:
                if order := depot.orders.get(request.id):
                    depot.cancel(order)
            case messages.PAUSE | messages.RESUME:
                for code, robot in depot.robots.items():
                    if topic == messages.PAUSE or code in (request.robots or ()):
                        robot.set(paused=topic == messages.PAUSE)
            case _:
                return b""
        return _verdict()
