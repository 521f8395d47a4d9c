"""Actions that steer the controller itself: pause, cancel, requests, triggers, retries and its link."""

from datetime import UTC, datetime
from functools import partial
from typing import TYPE_CHECKING, Annotated, Literal

from msgspec import Meta

from haulway.vda5050.model import ActionStatus, ConnectionState, ErrorType
from haulway.vehicle.actions.values import Id, Link, Metres, Radians, Text
from haulway.vehicle.hibernation import WakeUp
from haulway.vehicle.jobs import STANDING, ActionError, ActionKind, Job, Outcome, Parameters, Scope
from haulway.vehicle.ports import Pose

if TYPE_CHECKING:
    from haulway.vehicle.controller import Controller

TRIGGERS = {"FLEET_CONTROL", "LOCAL"}


class Cancel(Parameters, frozen=True):
    order_id: Text | None = None


class OtherAction(Parameters, frozen=True):
    action_id: Id


class Reason(Parameters, frozen=True):
    reason: Text = ""


class Trigger(Parameters, frozen=True):
    trigger_type: Text | Annotated[list[Text], Meta(min_length=1)]


class Position(Parameters, frozen=True):
    x: Metres
    y: Metres
    theta: Radians
    map_id: Id
    last_node_id: Text = ""


class Certificates(Parameters, frozen=True):
    service: Literal["MQTT"]
    key_download_link: Link
    certificate_download_link: Link
    certificate_authority_download_link: Link | None = None


def start_pause(job: Job) -> Outcome:
    vehicle = job.vehicle
    vehicle.paused = True
    return vehicle.when(lambda: not vehicle.paused or (vehicle.at_rest() and not vehicle.working))


def stop_pause(job: Job) -> None:
    job.vehicle.paused = False


def cancel_order(job: Job) -> Outcome:
    vehicle, execution = job.vehicle, job.vehicle.execution
    busy = execution.active or any(not other.kind.any_mode for other in vehicle.jobs.open)
    if not busy or job.parameters.order_id not in (None, execution.order_id):
        if job.parameters.order_id in (None, execution.order_id):
            execution.cancelled = True  # an update that is still on its way must not start the vehicle again
        job.memo["error"] = ErrorType.NO_ORDER_TO_CANCEL
        raise ActionError("there is no such order to cancel")
    vehicle.cancel("it was cancelled")
    return vehicle.when(lambda: not execution.cancelling)


def send_factsheet(job: Job) -> None:
    job.vehicle.reporter.send_factsheet()


def log_report(job: Job) -> str:
    vehicle = job.vehicle
    assert vehicle.hardware.logs
    lines = [f"reason: {job.parameters.reason!r}", f"order: {vehicle.execution.order_id!r}"]
    lines += [f"signals: {vehicle.hardware.plc.signals}", f"pose: {vehicle.hardware.navigation.locate()}"]
    lines += [f"fault: {cause}" for cause in vehicle.modes.faults.values()]
    for unix_s, event, leaf in vehicle.events:
        lines.append(f"{datetime.fromtimestamp(unix_s, UTC):%Y-%m-%dT%H:%M:%S.%f}Z {event} -> {leaf}")
    return vehicle.hardware.logs.write(lines)


def _triggers(job: Job) -> set[str]:
    named = job.parameters.trigger_type
    return {named} if isinstance(named, str) else set(named)


def _check_triggers(job: Job) -> None:
    """2.x leaves the names to the maker, and has no action to end the wait: any name means the button."""
    if job.vehicle.v3 and not _triggers(job) & TRIGGERS:
        raise ActionError("this vehicle's triggers are FLEET_CONTROL and LOCAL, its Start button")


async def wait_for_trigger(job: Job) -> str:
    plc = job.vehicle.hardware.plc
    local = not job.vehicle.v3 or "LOCAL" in _triggers(job)
    await plc.until(lambda signals: not signals.start_button)
    await plc.until(lambda signals: local and signals.start_button)
    return "LOCAL"


def trigger(job: Job) -> None:
    vehicle = job.vehicle
    waiting = [other for other in vehicle.jobs.started if other.kind.run is wait_for_trigger]
    waiting = [other for other in waiting if not vehicle.v3 or "FLEET_CONTROL" in _triggers(other)]
    if not waiting:
        raise ActionError("no action waits for fleet control's trigger")
    for other in waiting:
        vehicle.jobs.end(other, ActionStatus.FINISHED, "FLEET_CONTROL")


def _retriable(job: Job) -> Job:
    for other in job.vehicle.jobs.started:
        report = other.report
        if (report.action_id, report.action_status) == (job.parameters.action_id, ActionStatus.RETRIABLE):
            return other
    raise ActionError(f"action {job.parameters.action_id!r} does not wait for a retry")


def retry(job: Job) -> None:
    job.vehicle.jobs.retry(_retriable(job))


def skip_retry(job: Job) -> None:
    other = _retriable(job)
    job.vehicle.jobs.end(other, ActionStatus.FAILED, other.report.result_description)


def _check_position(job: Job) -> None:
    given = job.parameters
    job.memo["leaves"] = Pose(given.x, given.y, given.theta, given.map_id)
    if job.scope is Scope.NODE and job.blocking not in STANDING:
        raise ActionError(f"{job.action.action_type} on a node needs the blockingType SOFT or HARD")


def init_position(job: Job) -> None:
    vehicle, pose = job.vehicle, job.memo["leaves"]
    execution, navigation = vehicle.execution, vehicle.hardware.navigation
    lost = navigation.locate() is None
    if navigation.driving or (
        job.scope is Scope.INSTANT and execution.released and vehicle.working and not lost
    ):
        raise ActionError("the vehicle is on its way")
    vehicle.relocate(pose, checked=job.scope is Scope.NODE)
    if job.scope is Scope.INSTANT and not execution.active:
        execution.set_last_node(job.parameters.last_node_id, pose)
        execution.cancelled = True  # a finished order cannot be extended from somewhere else


def _is_idle_or_lost(vehicle: "Controller") -> bool:
    return not vehicle.execution.active or vehicle.hardware.navigation.locate() is None


def shut_down(job: Job) -> None:
    vehicle = job.vehicle
    if vehicle.execution.active or any(other.state for other in vehicle.jobs.open):
        raise ActionError("the vehicle is not idle")
    if vehicle.modes.by_hand:
        raise ActionError("a person has the vehicle")
    vehicle.asked_to_shut_down.set()


async def update_certificate(job: Job) -> str:
    vehicle, given = job.vehicle, job.parameters

    def is_quiet() -> bool:
        return not (vehicle.execution.active or vehicle.hardware.navigation.driving)

    async def quiet() -> None:
        """The link is down for a moment, and a cancel that came then would be lost."""
        while waiting := vehicle.when(is_quiet):
            await waiting
        vehicle.reporter.say(ConnectionState.OFFLINE)

    if next(other for other in vehicle.jobs.started if other.kind is job.kind) is not job:
        raise ActionError("another update is under way")
    assert vehicle.hardware.certificates
    return await vehicle.hardware.certificates.update(
        given.key_download_link,
        given.certificate_download_link,
        given.certificate_authority_download_link,
        quiet,
    )


_steering = partial(ActionKind, scopes=(Scope.INSTANT,), any_mode=True, at_once=True)


V3 = "3.0.0"
ON_NODES_TOO = (Scope.INSTANT, Scope.NODE)
KINDS = (
    _steering(
        "startPause",
        "Brakes, and pauses the running actions. Ends at standstill.",
        start_pause,
        again=lambda vehicle: not vehicle.paused,
    ),
    _steering("stopPause", "Carries on.", stop_pause, again=lambda vehicle: vehicle.paused),
    _steering(
        "cancelOrder",
        "Brakes, and fails all open actions. Ends at standstill.",
        cancel_order,
        parameters=Cancel,
        again=lambda vehicle: vehicle.execution.active and not vehicle.execution.cancelling,
    ),
    _steering("stateRequest", "Sends a state.", lambda job: None),  # as every message does
    _steering("factsheetRequest", "Sends the factsheet.", send_factsheet, again=lambda _vehicle: True),
    _steering(
        "logReport", "Stores the latest events on board.", log_report, parameters=Reason, needs=("logs",)
    ),
    _steering("trigger", "Ends a waitForTrigger.", trigger),
    _steering("retry", "Runs a RETRIABLE action again.", retry, parameters=OtherAction, since=V3),
    _steering("skipRetry", "Fails a RETRIABLE action.", skip_retry, parameters=OtherAction, since=V3),
    _steering(
        "shutdown", "Ends the controller, if it is idle and no person has the vehicle.", shut_down, since=V3
    ),
    _steering(
        "startHibernation",
        "Brakes, clears the order, disables the drive and falls silent.",
        lambda job: job.vehicle.hibernation.start(job),
        parameters=WakeUp,
        again=lambda vehicle: not vehicle.hibernation.request,
        since=V3,
    ),
    _steering(
        "stopHibernation",
        "Wakes it.",
        lambda job: job.vehicle.hibernation.stop("stopHibernation came before the vehicle stood"),
        again=lambda vehicle: bool(vehicle.hibernation.request),
        since=V3,
    ),
    _steering(
        "updateCertificate",
        "Renews its login at the broker, once it has no order.",
        update_certificate,
        parameters=Certificates,
        needs=("certificates",),
        timeout_s=600,
        since=V3,
    ),
    ActionKind(
        "clearInstantActions",
        "Takes ended instant actions out of the state.",
        lambda job: job.vehicle.inbox.clear_ended_instant_actions(),
        scopes=ON_NODES_TOO,
        any_mode=True,
        since=V3,
    ),
    ActionKind(
        "initPosition",
        "Tells the standing vehicle where it is.",
        init_position,
        Position,
        ON_NODES_TOO,
        any_mode=True,
        check=_check_position,
        again=_is_idle_or_lost,
    ),
    ActionKind(
        "waitForTrigger",
        "Waits for the Start button (LOCAL) or the action trigger (FLEET_CONTROL).",
        wait_for_trigger,
        Trigger,
        (Scope.NODE,),
        timeout_s=None,  # the standard leaves the limit to fleet control
        check=_check_triggers,
    ),
)
