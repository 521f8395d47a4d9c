"""The program of the simulated PLC: its side of the handshake, wired to the simulated hardware.

It does what docs/plcs.md asks of a real one, and no more. It runs on change, not in a cycle.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from haulway.drivers.plc.handshake import LAST_SEQ, Command, Result, after
from haulway.drivers.plc.link import BLANK, Values
from haulway.drivers.plc.memory import PlcMemory
from haulway.sim.conveyor import ConveyorBody
from haulway.sim.fittings import DoorBody, StationSensor, StopContact
from haulway.sim.hardware import Hardware
from haulway.sim.lift import LiftBody
from haulway.sim.machine import MachineBody
from haulway.sim.plant import Obstacle
from haulway.site.plc_signals import Device

RESULTS = {None: Result.DONE, Obstacle.NO_PALLET: Result.NO_PALLET, Obstacle.NO_ROOM: Result.NO_ROOM}


@dataclass(slots=True)
class _Channel:
    ack: int = 0
    done: int = 0
    result: int = 0


class _Machine(ABC):
    body: MachineBody

    def __init__(self, plc: "SimulatedPlc", prefixes: tuple[str, ...]) -> None:
        self._plc = plc
        self._channels = {prefix: _Channel() for prefix in prefixes}
        self._enabled = False
        self._outputs = plc.memory.values[self.body.name]
        plc.memory.programs[self.body.name] = self._cycle
        self.body.on_change.append(self.show)
        self.show()

    @abstractmethod
    def _execute(self, prefix: str, command: int) -> Result | None:
        """None if the command is under way, and will call `_end`."""

    @abstractmethod
    def _inputs(self) -> Values: ...

    def restart(self) -> None:
        self._channels = {prefix: _Channel() for prefix in self._channels}
        self._disable()

    def _cycle(self) -> None:
        if not self._outputs["run"]:
            self._disable()
        for prefix, channel in self._channels.items():
            if self._outputs[f"{prefix}seq"] == after(channel.ack) and channel.done == channel.ack:
                channel.ack = after(channel.ack)
                if result := self._take(prefix, int(self._outputs[f"{prefix}command"])):
                    channel.result, channel.done = int(result), channel.ack
        self.show()

    def _take(self, prefix: str, command: int) -> Result | None:
        if command == Command.RESET:
            self.body.reset()
            return Result.NOT_POSSIBLE if self.body.fault else Result.DONE
        if not (self._outputs["run"] and self.body.ready and self._plc.hears_host()):
            return Result.STOPPED
        self._enabled = True
        return self._execute(prefix, command)

    def _end(self, prefix: str, result: Result) -> None:
        channel = self._channels[prefix]
        channel.result, channel.done = int(result), channel.ack

    def _disable(self) -> None:
        self._enabled = False
        for prefix, channel in self._channels.items():
            if channel.done != channel.ack:
                self._end(prefix, Result.STOPPED)
        self.body.halt()

    def show(self) -> None:
        body = self.body
        if self._enabled and not body.ready:
            self._disable()
        inputs = self._inputs()
        inputs.update(
            moving=body.moving,
            automatic=not body.manual,
            emergency_stop=body.emergency_stop,
            loaded=body.loaded,
            fault=body.fault,
            enabled=self._enabled,
        )
        for prefix, channel in self._channels.items():
            inputs[f"{prefix}result"] = channel.result
            inputs[f"{prefix}ack"], inputs[f"{prefix}done"] = channel.ack, channel.done
        self._plc.publish(body.name, inputs)


class _Lift(_Machine):
    body: LiftBody

    def __init__(self, plc: "SimulatedPlc", body: LiftBody) -> None:
        self.body = body
        super().__init__(plc, ("",))

    def _execute(self, prefix: str, command: int) -> Result | None:
        body, landing = self.body, int(self._outputs["target"]) - 1
        done = partial(self._end, prefix, Result.DONE)
        if command == Command.CONTINUE:
            return Result.DONE
        if command == Command.GO_TO and 0 <= landing < len(body.lift.stations) and not body.transfer:
            body.ride(landing, done)
            return None
        if command in (Command.TAKE_IN, Command.HAND_OUT) and landing == body.landing:
            obstacle = body.move_pallet(command == Command.TAKE_IN, done)
            return obstacle and RESULTS[obstacle]
        return Result.NOT_POSSIBLE

    def _inputs(self) -> Values:
        body = self.body
        floor = 0 if body.landing is None else body.landing + 1
        return {"floor": floor, "straddling": body.transfer is not None}


class _Conveyor(_Machine):
    body: ConveyorBody

    def __init__(self, plc: "SimulatedPlc", body: ConveyorBody) -> None:
        self.body = body
        super().__init__(plc, ("in_", "out_"))

    def _execute(self, prefix: str, command: int) -> Result:
        self.body.switch_on()
        if command == (Command.TAKE_IN if prefix == "in_" else Command.HAND_OUT):
            return RESULTS[self.body.move_pallet(inwards=prefix == "in_")]
        return Result.DONE if command == Command.CONTINUE else Result.NOT_POSSIBLE

    def _inputs(self) -> Values:
        return {"room": self.body.has_room, "at_end": self.body.at_end}


class SimulatedPlc:
    """Its public methods, and `memory.set_connected`, are the faults that a PLC can have."""

    def __init__(self, hardware: Hardware, devices: list[Device]) -> None:
        self.memory = PlcMemory()
        self.hears_host: Callable[[], bool] = lambda: True
        self._loop = hardware.plant.loop
        self._devices = devices
        self._machines: list[_Machine] = []
        self._muted: dict[str, Values] = {}
        for device in devices:
            name = device.name
            self.memory.publish(name, {role.name: BLANK[role.kind] for role in device.roles})
            if name in hardware.lifts:
                self._machines.append(_Lift(self, hardware.lifts[name]))
            elif name in hardware.conveyors:
                self._machines.append(_Conveyor(self, hardware.conveyors[name]))
            elif name in hardware.doors:
                self._wire_door(hardware.doors[name])
            elif name in hardware.stop_contacts:
                self._wire_contact(hardware.stop_contacts[name])
            elif name in hardware.sensors:
                self._wire_sensor(hardware.sensors[name])

    def publish(self, device: str, inputs: Values) -> None:
        if device in self._muted:
            self._muted[device].update(inputs)
        else:
            self.memory.publish(device, inputs)

    def lose_acknowledgement(self, device: str, for_s: float) -> None:
        """The machine takes and carries out commands, but for so long it shows nothing of that."""
        if device not in self._muted:
            self._muted[device] = {}
            self._loop.call_later(for_s, lambda: self.memory.publish(device, self._muted.pop(device)))

    def cut_link(self, for_s: float) -> None:
        self.memory.set_connected(False)
        self._loop.call_later(for_s, self.memory.set_connected, True)

    def restart(self, down_s: float = 0) -> None:
        """Every drive halts, and the handshake and all outputs are 0 again. Doors keep their request."""
        if down_s:
            self.cut_link(down_s)
        for device in self._devices:
            if any(role.name == "run" for role in device.roles):
                self.memory.publish(
                    device.name, {role.name: BLANK[role.kind] for role in device.roles if role.output}
                )
        for machine in self._machines:
            machine.restart()

    def _wire_sensor(self, sensor: StationSensor) -> None:
        values = self.memory.values[sensor.name]

        def show() -> None:
            reader: Values = {"tag": sensor.tag, "reads": sensor.reads % LAST_SEQ} if "tag" in values else {}
            self.publish(sensor.name, {"occupied": sensor.occupied, **reader})

        self.memory.programs[sensor.name] = sensor.read
        sensor.on_change.append(show)
        show()

    def _wire_door(self, door: DoorBody) -> None:
        values = self.memory.values[door.name]
        self.memory.programs[door.name] = lambda: door.request(bool(values["open"]))
        door.on_change.append(
            lambda: self.publish(
                door.name, {"is_open": door.is_open and values["open"], "fault": int(door.stuck)}
            )
        )

    def _wire_contact(self, contact: StopContact) -> None:
        contact.on_change.append(lambda: self.publish(contact.name, {"all_clear": not contact.tripped}))
        self.publish(contact.name, {"all_clear": not contact.tripped})
