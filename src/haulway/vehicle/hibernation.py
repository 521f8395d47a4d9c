"""VDA 5050 3.0's hibernation: the vehicle stands with its drive disabled, and sends no states.

It brakes and clears its order first, so its last state shows where it rests. Silence must hide nothing that
fleet control has to know, so a fault (an empty battery is one) or a person who takes the vehicle wakes it.
"""

import asyncio
from datetime import datetime
from typing import TYPE_CHECKING, Annotated

from msgspec import Meta

from haulway.vda5050.model import ActionStatus
from haulway.vehicle.jobs import ActionError, Job, Outcome, Parameters
from haulway.vehicle.statechart import ENTER_MODE

if TYPE_CHECKING:
    from haulway.vehicle.controller import Controller

CAUSE = "the vehicle hibernates"


class WakeUp(Parameters, frozen=True):
    wake_up_time: Annotated[datetime, Meta(tz=True)] | None = None


class Hibernation:
    def __init__(self, vehicle: "Controller") -> None:
        self.request: Job | None = None  # from its receipt until the vehicle is awake again
        self._vehicle = vehicle
        self._alarm: asyncio.TimerHandle | None = None

    def start(self, job: Job) -> Outcome:
        vehicle, loop = self._vehicle, asyncio.get_running_loop()
        wake_at = job.parameters.wake_up_time
        if wake_at and wake_at.timestamp() <= vehicle.wall_s():
            raise ActionError("wakeUpTime has passed, by the vehicle's clock")
        if obstacle := self._obstacle():
            raise ActionError(obstacle)
        self.stop("a later startHibernation replaced it")
        self.request = job
        if wake_at:
            self._alarm = loop.call_later(wake_at.timestamp() - vehicle.wall_s(), self._ring)
        vehicle.cancel(CAUSE)
        return loop.create_future()  # `review` ends the action

    def stop(self, cause: str) -> None:
        """Wakes the vehicle, or fails a request that is still braking."""
        vehicle, job = self._vehicle, self.request
        self.close()
        if job:
            vehicle.jobs.end(job, ActionStatus.FAILED, cause)
        if vehicle.modes.hibernating:
            vehicle.modes.hibernating = False
            if vehicle.chart.active[0] in ENTER_MODE:
                vehicle.hardware.power.enable()
            vehicle.reporter.send_connection()
            vehicle.review()

    def close(self) -> None:
        if self._alarm:
            self._alarm.cancel()
        self.request = self._alarm = None

    def review(self, job: Job) -> None:
        vehicle = self._vehicle
        if obstacle := self._obstacle():
            self.stop(obstacle)
        elif vehicle.modes.hibernating:
            vehicle.hardware.power.disable()  # again, if the release of a stop has enabled it
        elif job.ended:  # it timed out
            self.close()
        elif not vehicle.execution.cancelling:
            vehicle.abort_instant_work(CAUSE)
            vehicle.jobs.end(job, ActionStatus.FINISHED, None)
            vehicle.reporter.send_state()
            vehicle.modes.hibernating = True
            vehicle.hardware.power.disable()
            vehicle.reporter.send_connection()

    def _obstacle(self) -> str | None:
        modes = self._vehicle.modes
        return modes.why_no_orders() or ("a person has the vehicle" if modes.by_hand else None)

    def _ring(self) -> None:
        self.stop("wakeUpTime came before the vehicle stood")
        self._vehicle.settle()
