"""What the vehicle publishes. Timers exist only on a link that can fail unnoticed."""

import asyncio
import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Protocol

from haulway.vda5050 import model as vda
from haulway.vda5050.codec import Codec
from haulway.vda5050.model import ConnectionState, Error, ErrorLevel, ErrorType, EStop, Reference, Topic
from haulway.vehicle.config import MAX_ID_LENGTH, MAX_MESSAGE_BYTES
from haulway.vehicle.factsheet import factsheet
from haulway.vehicle.ports import Pose, Velocity
from haulway.vehicle.statechart import State

if TYPE_CHECKING:
    from haulway.vehicle.controller import Controller

LEVELS = {
    ErrorType.UNSUPPORTED_PARAMETER: ErrorLevel.CRITICAL,
    ErrorType.INSUFFICIENT_MEMORY: ErrorLevel.URGENT,
}
NOT_LOCALIZED = Error(
    ErrorType.LOCALIZATION_ERROR, ErrorLevel.FATAL, "it does not know where it is", [], "Send initPosition."
)
BUILT_IN_VERSION = "built-in"
ALL_CLEAR = vda.SafetyState(EStop.NONE, False)
INFORMATION = {
    state: [vda.Information("general", "INFO", None, [Reference("STATE", state.value)])] for state in State
}


class FleetLink(Protocol):
    """The part of an MQTT link that the vehicle uses."""

    @property
    def real(self) -> bool: ...

    def subscribe(self, topic_filter: str, handler: Callable[[str, bytes], object]) -> None: ...

    def publish(self, topic: str, payload: bytes, *, qos: int = 0, retain: bool = False) -> bool: ...

    def set_will(self, topic: str, payload: bytes) -> None: ...

    def watch(self, on_change: Callable[[bool], object]) -> None: ...

    def start(self) -> None: ...

    async def stop(self) -> None: ...

    def close(self) -> None: ...


class Reporter:
    def __init__(self, vehicle: "Controller", link: FleetLink) -> None:
        config = vehicle.config
        self.codec = Codec(
            config.vda,
            config.manufacturer,
            config.serial,
            interface=config.interface,
            wall_s=vehicle.wall_s,
            max_bytes=MAX_MESSAGE_BYTES,
        )
        self.warnings: dict[str, Error] = {}  # the last of each type, until an order is taken
        self._vehicle, self._link = vehicle, link
        self._loop = asyncio.get_running_loop()
        self._state_topic = self.codec.topics[Topic.STATE]
        self._connected = False
        self._timers: dict[Topic, asyncio.TimerHandle] = {}
        self._slowness = 1.0
        self._sent_s = 0.0
        self._sent: tuple[object, ...] = ()

    def start(self, slowness: float) -> None:
        self._slowness = slowness
        self._set_will()
        self._link.watch(self._link_changed)
        self._link.start()
        if self._link.real:
            self._beat()

    async def say_goodbye(self) -> None:
        self.send_state()
        self.say(ConnectionState.OFFLINE)
        self._connected = False
        await self._link.stop()

    def close(self) -> None:
        self._connected = False
        for timer in self._timers.values():
            timer.cancel()
        self._link.close()

    def warn(self, kind: str, cause: str, **references: str) -> None:
        level = LEVELS.get(kind, ErrorLevel.WARNING)  # type: ignore[call-overload]
        listed = [Reference(key, value[:MAX_ID_LENGTH]) for key, value in references.items()]
        self.warnings[kind] = Error(kind, level, cause, listed)

    def is_outdated(self) -> bool:
        """Whether something changed that no event tells of."""
        navigation = self._vehicle.hardware.navigation
        return self._sent != self._unannounced(navigation.locate(), navigation.velocity())

    def send_connection(self) -> None:
        self.say(ConnectionState.HIBERNATING if self._vehicle.modes.hibernating else ConnectionState.ONLINE)

    def send_factsheet(self) -> None:
        payload = self.codec.encode(factsheet(self._vehicle))
        self._link.publish(self.codec.topics[Topic.FACTSHEET], payload, retain=True)

    def send_state(self, mode: vda.OperatingMode | None = None) -> None:
        navigation = self._vehicle.hardware.navigation
        pose, velocity = navigation.locate(), navigation.velocity()
        self._sent = self._unannounced(pose, velocity)
        if not self._connected or self._vehicle.modes.hibernating:
            return
        state = self._state(pose, velocity, mode or self._vehicle.operating_mode())
        self._link.publish(self._state_topic, self.codec.encode(state))
        if self._timers:
            self._sent_s = self._loop.time()
            if state.driving and Topic.VISUALIZATION not in self._timers:
                self._visualize_later()

    def _unannounced(self, pose: Pose | None, velocity: Velocity) -> tuple[object, ...]:
        return self._vehicle.chart.leaf, self._vehicle.modes.control, pose is None, velocity.moves

    def _state(self, pose: Pose | None, velocity: Velocity, mode: vda.OperatingMode) -> vda.State:
        vehicle = self._vehicle
        execution, hardware = vehicle.execution, vehicle.hardware
        steps, handler = execution.steps, hardware.load_handler
        loads = handler.loads if handler else ()
        driving = hardware.navigation.driving or velocity.moves
        return vda.State(
            order_id=execution.order_id,
            order_update_id=execution.update_id,
            last_node_id=execution.last_node_id,
            last_node_sequence_id=execution.last_sequence_id,
            node_states=[step.node_state for step in steps if step.edge_state],
            edge_states=[step.edge_state for step in steps if step.edge_state],
            action_states=[job.report for job in execution.order_jobs],
            instant_action_states=list(vehicle.inbox.instant_reports.values()),
            driving=driving,
            operating_mode=mode,
            battery=vda.Battery(round(hardware.battery.percent(), 2), hardware.plc.signals.charging),
            errors=self._errors(pose, mode),
            safety_state=self._safety(),
            position=self._position(pose),
            velocity=vda.Velocity(velocity.forward_m_s, 0.0, velocity.turn_rad_s),
            loads=None if loads is None else [vda.Load(load.load_id, load.load_type) for load in loads],
            paused=vehicle.paused,
            new_base_request=execution.released <= 1 and len(steps) > execution.released,
            information=INFORMATION[vehicle.chart.leaf],
            maps=self._maps(pose),
        )

    def _position(self, pose: Pose | None) -> vda.Position:
        if pose is None:
            return vda.Position(0.0, 0.0, 0.0, "", False)
        theta = math.remainder(pose.theta, math.tau)
        return vda.Position(pose.x, pose.y, theta, pose.map_id, True, *self._vehicle.hardware.certainty())

    def _maps(self, pose: Pose | None) -> list[vda.MapState]:
        """Also the map that its localization came with: a fleet control may send no order for one not listed."""
        own = [vda.MapState(pose.map_id, BUILT_IN_VERSION, "ENABLED")] if pose else []
        if self._vehicle.hardware.maps is None:
            return own
        stored = self._vehicle.hardware.maps.stored()
        if pose and any(enabled and map_id == pose.map_id for (map_id, _), enabled in stored.items()):
            own = []
        return own + [vda.MapState(*key, "ENABLED" if on else "DISABLED") for key, on in stored.items()]

    def _errors(self, pose: Pose | None, mode: vda.OperatingMode) -> list[Error]:
        modes = self._vehicle.modes
        if self.warnings and self._vehicle.v3 and mode is vda.OperatingMode.AUTOMATIC:
            self._end_unavailability(pose)
        errors = list(self.warnings.values())
        for fault, cause in modes.faults.items():
            errors.append(
                Error(fault, ErrorLevel.FATAL, cause, [], "Remove the cause, press Reset, then Start.")
            )
        if modes.stop_cause and not modes.faults:
            cause = "; ".join(modes.hazards) or f"all is clear, but it stopped because {modes.stop_cause}"
            errors.append(Error("stopped", ErrorLevel.WARNING, cause, [], "Once all is clear, press Start."))
        if pose is None:
            errors.append(NOT_LOCALIZED)
        return errors

    def _end_unavailability(self, pose: Pose | None) -> None:
        """In 3.0 this rejection is reported only for as long as it would be repeated."""
        vehicle = self._vehicle
        if pose and not vehicle.modes.why_no_orders() and not vehicle.why_adrift():
            self.warnings.pop(ErrorType.MOBILE_ROBOT_NOT_AVAILABLE, None)

    def _safety(self) -> vda.SafetyState:
        modes, signals = self._vehicle.modes, self._vehicle.hardware.plc.signals
        if not (modes.stop_cause or modes.handle_emergency):
            return ALL_CLEAR
        # MANUAL is the standard's word for a stop that has to be acknowledged at the vehicle.
        remote = modes.handle_emergency and not signals.emergency
        violated = signals.front_field or signals.back_field or signals.front_tim_field
        return vda.SafetyState(EStop.REMOTE if remote else EStop.MANUAL, violated)

    def _link_changed(self, connected: bool) -> None:
        self._connected = connected
        if connected:
            self.send_connection()
            self.send_factsheet()
            self.send_state()
        else:
            self._set_will()

    def _set_will(self) -> None:
        will = self.codec.encode(vda.Connection(ConnectionState.CONNECTION_BROKEN))
        self._link.set_will(self.codec.topics[Topic.CONNECTION], will)

    def say(self, state: ConnectionState) -> None:
        payload = self.codec.encode(vda.Connection(state))
        self._link.publish(self.codec.topics[Topic.CONNECTION], payload, qos=1, retain=True)

    def _beat(self) -> None:
        period_s, now_s = self._vehicle.config.state_period_s * self._slowness, self._loop.time()
        if now_s >= self._sent_s + 0.99 * period_s:
            self._sent_s = now_s
            self.send_state()
        self._timers[Topic.STATE] = self._loop.call_at(self._sent_s + period_s, self._beat)

    def _visualize_later(self) -> None:
        if period_s := self._vehicle.config.visualization_period_s * self._slowness:
            self._timers[Topic.VISUALIZATION] = self._loop.call_later(period_s, self._visualize)

    def _visualize(self) -> None:
        del self._timers[Topic.VISUALIZATION]
        navigation = self._vehicle.hardware.navigation
        velocity = navigation.velocity()
        message = vda.Visualization(
            self._position(navigation.locate()), vda.Velocity(velocity.forward_m_s, 0.0, velocity.turn_rad_s)
        )
        self._link.publish(self.codec.topics[Topic.VISUALIZATION], self.codec.encode(message))
        if navigation.driving or velocity.moves:
            self._visualize_later()
