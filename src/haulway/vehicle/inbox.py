"""Takes fleet control's messages. Each one is answered with a state, which is the only acknowledgement.

A repeated message means that the answer was lost: it is answered again, and not carried out again. A
hibernating vehicle hears nothing but `stopHibernation`.

Some fleet controls give every pause and every cancel the same actionId, and taking those for repeats would
leave the vehicle driving. So a known id is a new command if the message is stamped later than all that was
carried out, and the action's kind says that it is due `again`. Stamps are compared only with each other.
"""

import math
from typing import TYPE_CHECKING

from haulway.vda5050.codec import MessageError
from haulway.vda5050.model import (
    Action,
    ActionState,
    ActionStatus,
    ErrorType,
    InstantActions,
    Message,
    OperatingMode,
    Order,
    Topic,
)
from haulway.vehicle.config import MAX_ID_LENGTH, MAX_INSTANT_ACTIONS
from haulway.vehicle.jobs import ENDED, ActionError, Job, Scope, prepare
from haulway.vehicle.orders import Reader, RejectionError, is_repeat
from haulway.vehicle.reporter import FleetLink

if TYPE_CHECKING:
    from haulway.vehicle.controller import Controller

REMEMBERED_ACTIONS = 4096
TAKES_ORDERS = (OperatingMode.AUTOMATIC, OperatingMode.INTERVENED)
PAUSES = ("startPause", "stopPause")

Stamp = tuple[str, float]  # a message's timestamp and headerId


def _time_of(message: Message) -> str:
    """Many senders leave out the zeros at the end of a fraction. Without its zone, the text still sorts."""
    return message.timestamp.removesuffix("Z")


class Inbox:
    def __init__(self, vehicle: "Controller", link: FleetLink) -> None:
        self.instant_reports: dict[str, ActionState] = {}  # those that the state lists
        self._remembered: dict[str, ActionState] = {}
        self._newest: Stamp = "", 0  # of the last message that was carried out
        self._newest_pause: Stamp = "", 0
        self._vehicle, self._codec = vehicle, vehicle.reporter.codec
        topics = self._codec.topics
        link.subscribe(topics[Topic.ORDER], self._on_order)
        link.subscribe(topics[Topic.INSTANT_ACTIONS], self._on_instant_actions)
        if vehicle.v3:
            link.subscribe(topics[Topic.ORDER].removesuffix(Topic.ORDER) + "zoneSet", self._on_zone_set)

    def clear_ended_instant_actions(self) -> None:
        reports = self.instant_reports
        self.instant_reports = {
            key: report for key, report in reports.items() if report.action_status not in ENDED
        }

    def _on_order(self, _topic: str, payload: bytes) -> None:
        if self._vehicle.modes.hibernating:
            return
        try:
            order = self._codec.decode(Order, payload)
        except MessageError as error:
            kind = ErrorType.INSUFFICIENT_MEMORY if error.too_large else ErrorType.VALIDATION_FAILURE
            self._reject(RejectionError(kind, str(error)), error.order_id, error.order_update_id)
        else:
            try:
                self._take(order)
            except RejectionError as rejection:
                self._reject(rejection, order.order_id, order.order_update_id)
        self._vehicle.settle()

    def _take(self, order: Order) -> None:
        vehicle, execution = self._vehicle, self._vehicle.execution
        mode = vehicle.operating_mode()
        repeat = (order.order_id, order.order_update_id) == (execution.order_id, execution.update_id)
        if mode not in TAKES_ORDERS and not repeat:
            raise RejectionError(ErrorType.MOBILE_ROBOT_NOT_AVAILABLE, f"the vehicle is in mode {mode}")
        if is_repeat(vehicle, order):
            return
        if cause := vehicle.why_adrift():
            raise RejectionError(ErrorType.MOBILE_ROBOT_NOT_AVAILABLE, cause)
        steps = Reader(vehicle, order).steps()
        if order.order_id != execution.order_id and not vehicle.v3:
            self.clear_ended_instant_actions()
        execution.take(order, steps)
        self._newest = _time_of(order), math.inf  # each topic counts its own headerIds
        vehicle.reporter.warnings.clear()

    def _reject(self, rejection: RejectionError, order_id: str | None, update_id: int | None) -> None:
        ids = {"orderId": order_id, "orderUpdateId": update_id}
        references = {key: str(value) for key, value in ids.items() if value is not None}
        self._vehicle.reporter.warn(rejection.kind, str(rejection), **references, **rejection.references)

    def _on_zone_set(self, _topic: str, _payload: bytes) -> None:
        self._refuse(ErrorType.UNSUPPORTED_PARAMETER, "this vehicle knows no zones", "zoneSet")
        self._vehicle.settle()

    def _refuse(self, kind: ErrorType, cause: str, topic: str) -> None:
        if not self._vehicle.modes.hibernating:
            self._vehicle.reporter.warn(kind, cause, topic=topic)

    def _on_instant_actions(self, _topic: str, payload: bytes) -> None:
        try:
            message = self._codec.decode(InstantActions, payload)
            actions = message.actions
            if len(actions) > MAX_INSTANT_ACTIONS:
                raise MessageError(f"a message may hold {MAX_INSTANT_ACTIONS} instant actions")
            if any(max(len(action.action_id), len(action.action_type)) > MAX_ID_LENGTH for action in actions):
                raise MessageError(f"an actionId or actionType has over {MAX_ID_LENGTH} characters")
        except MessageError as error:
            self._refuse(ErrorType.VALIDATION_FAILURE, str(error), Topic.INSTANT_ACTIONS)
        else:
            stamp = _time_of(message), message.header_id
            newer = stamp > self._newest
            for action in actions:
                if self._vehicle.modes.hibernating and action.action_type != "stopHibernation":
                    continue
                known = self._remembered.get(action.action_id)
                if known is None or (newer and self._is_due_again(action, known)):
                    known = self._begin(action, stamp)
                self._list(known)
        self._vehicle.settle()

    def _is_due_again(self, action: Action, known: ActionState) -> bool:
        kind = self._vehicle.actions.get(action.action_type)
        if kind is None:
            return False
        if known.action_type != action.action_type:  # a fleet control that has begun to count anew
            return True
        return kind.again is not None and kind.again(self._vehicle)

    def _begin(self, action: Action, stamp: Stamp) -> ActionState:
        vehicle = self._vehicle
        try:
            if action.action_type in PAUSES:
                self._check_sequence(stamp)
            self._newest = stamp
            job = prepare(vehicle, action, Scope.INSTANT)
            self._check_moment(job)
        except ActionError as error:
            vehicle.reporter.warn(ErrorType.INVALID_INSTANT_ACTION, str(error), actionId=action.action_id)
            return ActionState(action.action_id, ActionStatus.FAILED, action.action_type, str(error))
        vehicle.jobs.trigger(job, vehicle.working and not vehicle.paused)
        return job.report

    def _check_sequence(self, stamp: Stamp) -> None:
        """Both must be older: a restart sets the headerId back, and a corrected clock the timestamp."""
        if stamp[0] < self._newest_pause[0] and stamp[1] < self._newest_pause[1]:
            raise ActionError("a later startPause or stopPause has overtaken it")
        self._newest_pause = stamp

    def _check_moment(self, job: Job) -> None:
        """Work is refused, not kept for later, when it would start by surprise or lead off the base."""
        vehicle, execution, name = self._vehicle, self._vehicle.execution, job.kind.name
        # A full queue must never stand in the way of a cancel or a pause.
        room = MAX_INSTANT_ACTIONS * (2 if job.kind.at_once else 1)
        if sum(other.scope is Scope.INSTANT for other in vehicle.jobs.open) >= room:
            raise ActionError(f"{room} instant actions are open")
        if job.kind.any_mode:
            return
        if vehicle.operating_mode() is not OperatingMode.AUTOMATIC or vehicle.modes.why_no_orders():
            raise ActionError(f"{name} needs automatic mode, and the vehicle is in {vehicle.chart.leaf}")
        if job.drives and execution.active:
            raise ActionError(f"{name} would leave the running order's way; cancel that first")
        if job.state and (execution.released or execution.cancelling):
            raise ActionError(f"{name} needs a vehicle that has driven its base")

    def _list(self, report: ActionState) -> None:
        listed, remembered = self.instant_reports, self._remembered
        listed.pop(report.action_id, None)
        listed[report.action_id] = remembered[report.action_id] = report
        if len(remembered) > REMEMBERED_ACTIONS:
            del remembered[next(iter(remembered))]
        if len(listed) > MAX_INSTANT_ACTIONS:
            for key in [key for key, old in listed.items() if old.action_status in ENDED][
                :-MAX_INSTANT_ACTIONS
            ]:
                del listed[key]
