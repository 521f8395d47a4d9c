"""Holds what the server claims against what is physically so. The plant's own checks judge the rest.

| The server says                | It must be that                                              |
| a pallet has moved to a place  | the pallet has been there                                    |
| a task is done                 | its pallet has reached the destination, and it is said once  |
| a task is cancelled            | never: nobody cancels one, so its pallet was lost            |
| a device's stop is proved      | it stands still, and does not start until somebody resumes   |
| a device moves without orders  | never: in a simulation, only this server gives any           |
"""

from functools import partial

from haulway.apps.plant import SimulatedPlant
from haulway.journal import Event
from haulway.safety.reasons import Reason
from haulway.safety.reports import SafetyEvent, StopReport
from haulway.sim.checks import MAX_VIOLATIONS
from haulway.sim.plant import Move

_ENDINGS = ("task.done", "task.cancelled")


class Referee:
    def __init__(self, plant: SimulatedPlant) -> None:
        self.violations: list[str] = []  # the plant's and its own, in order
        self._plant = plant
        self._checks = plant.plant.checks
        self._visited: dict[str, set[str | None]] = {}  # by pallet
        self._created: set[str] = set()
        self._ended: set[str] = set()
        self._stopped: dict[str, list[str]] = {}  # by the name of the hold
        self._checks.on_violation.append(lambda violation: self.violations.append(str(violation)))
        plant.plant.on_move.append(self._pallet_moved)
        for serial, vehicle in plant.floor.vehicles.items():
            vehicle.forks.on_transfer = partial(self._checks.carries_out, serial)

    def violate(self, what: str) -> None:
        if len(self.violations) < MAX_VIOLATIONS:
            self.violations.append(f"t={self._plant.plant.now_s():.1f} s: {what}")

    def hear(self, event: Event) -> None:
        """An event as the warehouse system gets it, once it is durable."""
        if not event.kind.startswith("task."):
            return
        task, body = event.subject, event.body
        visited = self._visited.get(body["pallet"], ())
        if task in self._ended or (event.kind == "task.created") == (task in self._created):
            self.violate(f"{event.kind} for {task} is out of turn")
        elif event.kind == "task.cancelled":
            self.violate(f"task {task} is given up: {body['note']}")
        elif event.kind in ("task.moved", "task.done"):
            place = body["to"] if event.kind == "task.done" else body["location"]
            if place not in visited and place not in self._plant.site.vendor_fleets:
                self.violate(f"{event.kind} puts {body['pallet']} on {place}, where it has never been")
        self._created.add(task)
        if event.kind in _ENDINGS:
            self._ended.add(task)

    def hear_gate(self, event: SafetyEvent) -> None:
        if event.kind.startswith("latch.") and event.reason == Reason.UNACCOUNTED_ACTIVITY:
            self.violate(f"the server latches for its own work: {event.subject} {event.detail}")

    def stopped(self, report: StopReport) -> None:
        proved = [target.name for target in report.targets if target.proved]
        for name in filter(self._moves, proved):
            self._checks.violate("stop", f"{name} still moves although its stop is proved")
        self._stopped.setdefault(report.scope, []).extend(proved)
        self._checks.stop_confirmed(proved)

    def resumed(self, scope: str) -> None:
        self._stopped.pop(scope, None)
        self._checks.resumed()
        for names in self._stopped.values():
            self._checks.stop_confirmed(names)

    def _moves(self, name: str) -> bool:
        plant = self._plant
        if vehicle := plant.floor.vehicles.get(name):
            return vehicle.body.driving or plant.plant.in_transfer(name)
        if robots := plant.vendors.robots.get(name):
            return any(robot.moving for robot in robots)
        machine = plant.hardware.lifts.get(name) or plant.hardware.conveyors.get(name)
        return machine is not None and machine.moving

    def _pallet_moved(self, move: Move) -> None:
        self._visited.setdefault(move.pallet, set()).add(move.destination)
