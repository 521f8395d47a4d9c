"""The on-board controller: joins modes, order, actions and hardware under one statechart.

Every input, be it a message, a PLC signal, a passed node or an ended action, changes a few facts and then
calls `settle`. That derives all else from the facts: which actions run, what the navigation gets, which state
is due, whether the wheels may turn. It ends with one state message, so related events are merged and no
message shows half a change.
"""

import asyncio
import time
from collections import deque
from collections.abc import Callable, Iterable
from contextlib import suppress

from haulway.vda5050.model import ActionStatus, ErrorType, OperatingMode
from haulway.vehicle.actions.catalog import catalog, check_config
from haulway.vehicle.config import ControllerConfig
from haulway.vehicle.execution import Execution
from haulway.vehicle.hibernation import Hibernation
from haulway.vehicle.inbox import Inbox
from haulway.vehicle.jobs import ActionKind, Job, Jobs, Scope
from haulway.vehicle.modes import Modes
from haulway.vehicle.plc import OperationState, Output
from haulway.vehicle.ports import Fault, Hardware, Pose, Stretch
from haulway.vehicle.reporter import FleetLink, Reporter
from haulway.vehicle.statechart import ENTER_MODE, SYSTEM_STATE, Event, State, Statechart
from haulway.vehicle.steering import next_event

MONITOR_PERIOD_S = 0.2
SHUTDOWN_LIMIT_S = 10.0
REMEMBERED_EVENTS = 500
MODE_EVENTS = frozenset({*ENTER_MODE.values(), Event.ENTER_STOP, Event.ENTER_FAULT})
OPERATION = {
    State.MOVING: OperationState.MOVING,
    State.LOADING: OperationState.LIFTING,
    State.UNLOADING: OperationState.LIFTING,
}


class Controller:
    def __init__(
        self,
        config: ControllerConfig,
        hardware: Hardware,
        link: FleetLink,
        *,
        more_actions: Iterable[ActionKind] = (),
        wall_s: Callable[[], float] = time.time,
    ) -> None:
        """Needs a running loop. Raises InputError if the config's scripts or time-outs are wrong."""
        self.config, self.hardware, self.wall_s = config, hardware, wall_s
        self.v3 = config.vda.startswith("3.")
        self.paused: bool = False
        self.charge_wanted = False
        self.working = False  # in automatic mode, and neither paused, stopped nor recovering
        self.events: deque[tuple[float, Event, State]] = deque(maxlen=REMEMBERED_EVENTS)
        self.on_mode: Callable[[State], object] = lambda _state: None  # told each new top-level state
        self.asked_to_shut_down = asyncio.Event()
        self._loop = asyncio.get_running_loop()
        self._navigation = hardware.navigation
        self.chart = Statechart(self._entry_actions(), self._exit_actions(), self._entered)
        self.modes = Modes(self.chart, hardware, config.empty_percent, self.review)
        self.jobs = Jobs(self.settle, self._action_failed)
        self.execution: Execution = Execution(hardware.navigation, self.jobs, config.motion)
        self.hibernation: Hibernation = Hibernation(self)
        self.reporter = Reporter(self, link)
        self.inbox: Inbox = Inbox(self, link)
        self.actions = catalog(config.vda, hardware, more_actions)
        check_config(self)
        self._control = State.SYSTEM
        self._recovering = False
        self._waits: list[tuple[Callable[[], bool], asyncio.Future[None]]] = []
        self._settling = self._again = self._closed = False
        self._monitor: asyncio.TimerHandle | None = None
        hardware.navigation.attach(self)
        hardware.power.disable()
        hardware.plc.set(Output.SYSTEM_STATE, SYSTEM_STATE[self.chart.leaf])

    def start(self, *, monitor: bool = False, link_slowness: float = 1.0) -> None:
        """`monitor` is for real hardware. `link_slowness` stretches report periods under a fast clock."""
        self.hardware.plc.watch(self.review)
        self.review()
        self.reporter.start(link_slowness)
        if monitor:
            self._watch()

    async def shutdown(self) -> None:
        """Brakes, gives up the order, says OFFLINE and disconnects."""
        self.modes.close()
        self.chart.fire(Event.SHUTDOWN)
        self._clear("the vehicle shuts down")
        self.settle()
        if at_rest := self.when(self.at_rest):
            with suppress(TimeoutError):
                await asyncio.wait_for(at_rest, SHUTDOWN_LIMIT_S)
        self.hardware.power.disable()
        await self.reporter.say_goodbye()
        self.chart.fire(Event.SHUTDOWN_COMPLETED)
        self.close()

    def close(self) -> None:
        """Ends at once, as a power cut would."""
        self._closed = True
        self.hardware.plc.unwatch(self.review)
        self.modes.close()
        self.hibernation.close()
        self.hardware.power.disable()
        for job in self.jobs.open:
            self.jobs.end(job, ActionStatus.FAILED, None)
        if self._monitor:
            self._monitor.cancel()
        self.reporter.close()

    # What the navigation tells.

    def passed(self, stretch: Stretch) -> None:
        self.execution.passed(stretch)
        self.settle()

    def motion_changed(self) -> None:
        self.settle()

    def failed(self, fault: Fault, cause: str) -> None:
        self.modes.fail(fault, cause)

    # What actions use.

    def at_rest(self) -> bool:
        return not (self._navigation.driving or self.jobs.unwinding or self._navigation.velocity().moves)

    def why_adrift(self) -> str | None:
        """An order cannot start from a pose that is still changing: the vehicle might overrun its base."""
        if self.execution.active:
            return None
        if any(job.drives for job in self.jobs.open):
            return "an instant action is moving the vehicle"
        navigation = self._navigation
        return "the vehicle is still rolling" if navigation.driving or navigation.velocity().moves else None

    def when(self, condition: Callable[[], bool]) -> "asyncio.Future[None] | None":
        """A future for the first `settle` in which the condition holds, or None if it holds now."""
        if condition():
            return None
        self._waits.append((condition, self._loop.create_future()))
        return self._waits[-1][1]

    def cancel(self, cause: str) -> None:
        self.execution.cancel(cause)
        self.abort_instant_work(cause)

    def relocate(self, pose: Pose, *, checked: bool) -> None:
        """Unless the order itself says so, the order goes on only if the new pose is on its base."""
        if not checked:
            self.execution.doubt_pose()
        self.execution.take_back_route()
        self.execution.docked_from = None
        self._navigation.relocate(pose)
        self._again = True

    def leave_roadmap(self) -> None:
        """An instant action drives off. The finished order cannot be extended from where that ends."""
        self.execution.docked_from, self.execution.cancelled = None, True
        self.execution.forget_last_node(None)

    # Settling.

    def review(self) -> None:
        """The PLC's signals, the handle or a fault may have changed the mode."""
        if not self._closed:
            self._review()
            self.settle()

    def _review(self) -> None:
        modes = self.modes
        modes.review()
        if self.hardware.plc.signals.linked:
            self._navigation.limit_speed(
                self.config.motion.safety_speed_m_s(self.hardware.plc.signals.safety_speed)
            )
        if modes.control is not self._control:
            self._control = modes.control
            if modes.control is not State.AUTO:
                self._hand_over()

    def settle(self) -> None:
        if self._settling or self._closed:
            self._again = True
            return
        self._settling = True
        try:
            self._again = True
            while self._again:
                self._again = False
                self._derive()
                if self.hibernation.request and not self._again:
                    self.hibernation.review(self.hibernation.request)
            self.reporter.send_state()
        finally:
            self._settling = False

    def _derive(self) -> None:
        execution, jobs, navigation = self.execution, self.jobs, self._navigation
        automatic = self.chart.active[0] is State.AUTO
        if automatic and execution.in_doubt:
            self._recover()
        elif self._control is not State.AUTO and not execution.active:
            execution.forget_last_node(None if self._control is State.SERVICE else navigation.locate())
        self.working = automatic and not (self.paused or self._recovering)
        jobs.advance(self.working, navigation.driving)
        if self.working and self._would_leave_with_lift_half_way():
            self.modes.fail(Fault.SHELF, "the lift is neither up nor down")
            return
        if self.working and execution.advance():
            self._again = True
            return
        if automatic:
            due = self._due_state()
            while self.chart.leaf is not due:
                self.chart.fire(next_event(self.chart.leaf, due, execution.cancelled))
        navigation.hold(not (self.working and self._may_drive()))
        if execution.cancelling and self.at_rest():
            execution.drop_steps()
            self._again = True
        if self._recovering and automatic and self._is_recovered():
            self._recovering, self._again = False, True
        if self._waits:
            self._wake()

    def _due_state(self) -> State:
        execution, leaf = self.execution, self.chart.leaf
        if self._recovering:
            return State.RECOVERING
        if execution.cancelling:
            return State.IDLE if leaf is State.IDLE else State.CANCELING
        work = (
            next((job.state for job in self.jobs.started if job.state), None) if self.jobs.started else None
        )
        if not (work or execution.active or self._navigation.driving):
            return State.CHARGING if self.charge_wanted else State.IDLE
        if self.paused:
            return State.PAUSED
        if work:
            return work
        if execution.wants_to_drive:
            self.charge_wanted = False
            undocking = execution.backing_out or self.hardware.plc.signals.charging
            return State.UNDOCKING if undocking else State.MOVING
        if self.charge_wanted:
            return State.CHARGING
        return State.DOCKED if State.ACT in self.chart.active else State.MOVING

    def _would_leave_with_lift_half_way(self) -> bool:
        """After a pick or drop that was broken off, it would drag the load or hit the next one."""
        handler = self.hardware.load_handler
        if handler is None or handler.loads is not None or self._navigation.driving:
            return False
        return self.execution.wants_to_drive and not self.execution.is_at_next_node()

    def _may_drive(self) -> bool:
        if not self.modes.motors_ready or self.hardware.plc.signals.charging:
            return False
        return self.execution.wants_to_drive or any(job.drives and job.task for job in self.jobs.started)

    def _wake(self) -> None:
        for condition, future in self._waits:
            if not future.done() and condition():
                future.set_result(None)
        self._waits = [wait for wait in self._waits if not wait[1].done()]

    def _watch(self) -> None:
        """The backup monitor: it catches what an event that was missed, or that no port sends, would have."""
        self._monitor = self._loop.call_later(MONITOR_PERIOD_S, self._watch)
        self._review()
        if self.reporter.is_outdated():
            self.settle()

    # Interventions.

    def operating_mode(self) -> OperatingMode:
        control = self._control
        if control is State.AUTO:
            return OperatingMode.AUTOMATIC
        if control in (State.SYSTEM, State.SERVICE):
            return OperatingMode.STARTUP if control is State.SYSTEM else OperatingMode.SERVICE
        return OperatingMode.INTERVENED if self.execution.active else OperatingMode.MANUAL

    def _hand_over(self) -> None:
        """A person takes the vehicle. Only 3.0 has a way to tell fleet control that the order is kept."""
        self._end_automatic_outputs()
        if self.v3 and self._control is not State.SERVICE:
            self.abort_instant_work("a person took over")
            self.execution.take_back_route()
        else:
            self._clear("a person took over")

    def _end_automatic_outputs(self) -> None:
        self.charge_wanted = False
        self.hardware.plc.set(Output.MUTE_BASE, False)
        self.hardware.plc.set(Output.MUTE_LOAD, False)

    def _recover(self) -> None:
        pose, execution = self._navigation.locate(), self.execution
        if pose is None or self._navigation.velocity().moves:
            self._recovering = self._recovering or execution.active
        elif not execution.rejoin(pose):
            self._clear("the vehicle was moved off its base")
            execution.forget_last_node(pose)
            self._recovering = True
            self.reporter.send_state(OperatingMode.MANUAL)  # the one lawful way to lose an order

    def _is_recovered(self) -> bool:
        lost = self.execution.in_doubt and self.execution.active
        return not lost and self.at_rest() and self.modes.motors_ready

    def _clear(self, cause: str) -> None:
        self.cancel(cause)
        self.execution.drop_steps()
        self.execution.cancelled = True

    def abort_instant_work(self, cause: str) -> None:
        for job in self.jobs.open:
            if job.scope is Scope.INSTANT and not job.kind.any_mode:
                self.jobs.end(job, ActionStatus.FAILED, cause)

    def _action_failed(self, job: Job) -> None:
        if job.scope is not Scope.INSTANT or job.memo.get("error"):
            kind: str | ErrorType = job.memo.get("error", "actionFailed")
            cause = f"{job.kind.name} failed: {job.report.result_description}"
            self.reporter.warn(kind, cause, actionId=job.action.action_id)

    # Entry and exit actions.

    def _entry_actions(self) -> dict[State, Callable[[], None]]:
        power, plc = self.hardware.power, self.hardware.plc
        return {
            **dict.fromkeys(ENTER_MODE, power.enable),
            State.SHUTTING_DOWN: self._end_automatic_outputs,
            State.STOP: power.disable,
            State.FAULT: self._enter_fault,
            State.CHARGING: lambda: plc.set(Output.ENABLE_CHARGER, True),
        }

    def _exit_actions(self) -> dict[State, Callable[[], None]]:
        plc = self.hardware.plc
        return {State.AUTO: self._leave_auto, State.CHARGING: lambda: plc.set(Output.ENABLE_CHARGER, False)}

    def _enter_fault(self) -> None:
        self.hardware.power.disable()
        self._recovering = True

    def _leave_auto(self) -> None:
        self._navigation.hold(True)
        self.execution.doubt_pose()

    def _entered(self, event: Event, leaf: State) -> None:
        self.events.append((self.wall_s(), event, leaf))
        if event in MODE_EVENTS:
            self._loop.call_soon(self.on_mode, self.chart.active[0])
        self.hardware.plc.set(Output.SYSTEM_STATE, SYSTEM_STATE[leaf])
        self.hardware.plc.set(Output.OPERATION_STATE, OPERATION.get(leaf, OperationState.NONE))
