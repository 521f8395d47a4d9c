"""The running order: what is left of it, and how much of that the navigation may know.

The navigation is given only released steps, and none beyond a node where an action needs the vehicle to
stand. It cannot pass the base, because it has never heard of the horizon.
"""

import asyncio
import math
from collections import deque
from collections.abc import Sequence

from haulway.site.curves import angle_between
from haulway.vda5050.model import ActionStatus, Edge, Node, Order
from haulway.vehicle.config import Motion
from haulway.vehicle.jobs import STANDING, Job, Jobs, Scope
from haulway.vehicle.orders import Step
from haulway.vehicle.ports import Navigation, Pose, Stretch
from haulway.vehicle.route import project

REMEMBERED_ORDERS = 256
SAME_HEADING_RAD = 0.1


def _near(pose: Pose, other: Pose | None, within_m: float) -> bool:
    return other is not None and pose.map_id == other.map_id and math.dist(pose[:2], other[:2]) <= within_m


class Execution:
    decision_point: Step  # from the first order on

    def __init__(self, navigation: Navigation, jobs: Jobs, motion: Motion) -> None:
        self.order_id, self.update_id = "", 0
        self.content: tuple[list[Node], list[Edge]] = [], []
        self.earlier_ids: deque[str] = deque(maxlen=REMEMBERED_ORDERS)
        self.last_node_id, self.last_sequence_id = "", 0
        self.steps: deque[Step] = deque()
        self.released = 0  # how many of the steps are the base
        self.order_jobs: list[Job] = []
        self.cancelled = False
        self.cancelling = False
        self.in_doubt = False
        self.docked_from: Pose | None = None  # where an action left the roadmap
        self.backing_out: Stretch | None = None
        self._navigation, self._jobs, self._motion = navigation, jobs, motion
        self._last_node_at: Pose | None = None
        self._left_at: Pose | None = None  # where it was when the doubt began
        self._fed = 0  # how many of the steps the navigation has
        self._base_jobs = 0  # how many of the order's jobs belong to the base
        self._own_move: tuple[Stretch, asyncio.Future[None]] | None = None

    @property
    def active(self) -> bool:
        return bool(self.steps) or self.cancelling or any(not job.ended for job in self.order_jobs)

    @property
    def wants_to_drive(self) -> bool:
        return self.released > 0 and not self.cancelling and not self._jobs.keep_standing

    def base_action_ids(self) -> set[str]:
        return {job.action.action_id for job in self.order_jobs[: self._base_jobs]}

    def take(self, order: Order, steps: list[Step]) -> None:
        if order.order_id == self.order_id:
            while len(self.steps) > self.released:
                self.steps.pop()
            del self.order_jobs[self._base_jobs :]
        else:
            self.earlier_ids.append(self.order_id)
            self.order_jobs, self._base_jobs, self.cancelled = [], 0, False
            self._begin(steps[0])
        self.order_id, self.update_id = order.order_id, order.order_update_id
        self.content = order.nodes, order.edges
        self.steps.extend(steps)
        for step in steps:
            self.order_jobs += step.edge_jobs
            self.order_jobs += step.node_jobs
            if step.node.released:
                self.released += 1
                self.decision_point, self._base_jobs = step, len(self.order_jobs)
        if steps and steps[0].edge_state is None and self._is_reached(steps[0]):
            self._pass()

    def _begin(self, first: Step) -> None:
        """The first node counts as reached. Its step stays, unlisted, until the vehicle has its heading."""
        pose, stretch = self._navigation.locate(), first.stretch
        assert pose is not None
        self.set_last_node(first.node.node_id, first.leaves, first.node.sequence_id)
        self._left_at = pose
        if math.dist(pose[:2], (stretch.x, stretch.y)) <= self._motion.on_lane_m:
            self.docked_from = None
        else:
            stretch.theta = None  # between nodes there may be no room to turn
        stretch.x, stretch.y, stretch.start = pose.x, pose.y, None

    def advance(self) -> bool:
        """Gives the navigation what it may have. True if that triggered actions or passed a node."""
        if self._fed == self.released or self.cancelling or self.backing_out:
            return False
        steps = self.steps
        if not self._fed:
            if self._jobs.keep_standing or self._navigation.driving:
                return False
            if self._enter(steps[0]):
                return True
            if self._is_reached(steps[0]):
                self._pass()
                return True
            if self.docked_from:
                x, y, _, _ = self.docked_from
                self.backing_out = Stretch(x, y, speed_m_s=self._motion.docking_m_s)
                self._navigation.extend([self.backing_out])
                return False
        fed = first = self._fed
        while fed < self.released and not (fed and (steps[fed - 1].stops or steps[fed].stops_before)):
            fed += 1
        if fed > first:
            self._fed = fed
            self._navigation.extend([steps[index].stretch for index in range(first, fed)])
        return False

    def passed(self, stretch: Stretch) -> None:
        if self.steps and stretch is self.steps[0].stretch:
            self._fed = max(self._fed - 1, 0)
            self._pass()
            if self._fed:
                self._enter(self.steps[0])
        elif stretch is self.backing_out:
            self.backing_out = self.docked_from = None
        elif self._own_move and stretch is self._own_move[0] and not self._own_move[1].done():
            self._own_move[1].set_result(None)

    async def move(self, stretches: Sequence[Stretch]) -> None:
        """An action's own drive. The navigation has nothing else then, because such an action is HARD."""
        arrived = asyncio.get_running_loop().create_future()
        self._own_move = stretches[-1], arrived
        self._navigation.extend(stretches)
        try:
            await arrived
        finally:
            self._own_move = None
            self._navigation.abandon()

    def cancel(self, cause: str) -> None:
        """Nodes that are passed while braking still count, so the steps stay until `drop_steps`."""
        self.cancelled = self.cancelled or self.active
        self.cancelling = True
        for job in self.order_jobs:
            self._jobs.end(job, ActionStatus.FAILED, cause)
        self.take_back_route()

    def drop_steps(self) -> None:
        self.steps.clear()
        self.released, self.cancelling = 0, False

    def take_back_route(self) -> None:
        self._navigation.abandon()
        self._fed, self.backing_out = 0, None

    def doubt_pose(self) -> None:
        """From here on the vehicle may be moved behind the navigation's back."""
        if not self.in_doubt:
            self.in_doubt, self._left_at = True, self._navigation.locate()

    def rejoin(self, pose: Pose) -> bool:
        """Ends the doubt. False if the order cannot go on from this pose."""
        left_at, near_m = self._left_at, self._motion.on_lane_m
        in_place = _near(pose, left_at, near_m)
        if not in_place and not self.backing_out:
            self.docked_from = None
        self.in_doubt = False
        self.take_back_route()
        if not self.active:
            if not in_place:
                self.forget_last_node(pose)
            return True
        if any(job.blocking in STANDING and job.scope is not Scope.INSTANT for job in self._jobs.open):
            if any(job.drives for job in self._jobs.started):
                return in_place or _near(pose, self._last_node_at, near_m)
            turned_rad = abs(angle_between(pose.theta, left_at.theta)) if left_at else math.pi
            return in_place and turned_rad <= SAME_HEADING_RAD
        return in_place or self.docked_from is not None or self._catch_up(pose)

    def _catch_up(self, pose: Pose) -> bool:
        """Looks for the pose on the base, short of the next stop, and passes the nodes before it."""
        near_m = self._motion.on_lane_m
        for index in range(self.released):
            step = self.steps[index]
            if step.stops_before and not step.entered:
                break
            stretch, end = step.stretch, (step.stretch.x, step.stretch.y)
            points = stretch.curve.points if stretch.curve else [stretch.start or end, end]
            if _near(pose, self._last_node_at, math.inf) and project(points, pose.x, pose.y)[0] <= near_m:
                for _ in range(index):
                    self._pass()
                return True
            if step.stops:
                break
        return _near(pose, self._last_node_at, near_m)

    def set_last_node(self, node_id: str, at: Pose | None, sequence_id: int = 0) -> None:
        self.last_node_id, self.last_sequence_id, self._last_node_at = node_id, sequence_id, at

    def forget_last_node(self, pose: Pose | None) -> None:
        """After hand driving, unless an order could still start from it."""
        if pose is None or not _near(pose, self._last_node_at, self._motion.start_m):
            self.set_last_node("", None)

    def is_at_next_node(self) -> bool:
        return self._is_reached(self.steps[0])

    def _is_reached(self, step: Step) -> bool:
        """A node where the vehicle stands is passed without moving, so it stays docked and on its charger."""
        pose, stretch = self._navigation.locate(), step.stretch
        if pose is None or stretch.curve:
            return False
        slack_rad = stretch.theta_slack_rad or math.radians(self._motion.corner_deg)
        if stretch.theta is not None and abs(angle_between(pose.theta, stretch.theta)) > slack_rad:
            return False
        end = stretch.x, stretch.y
        near_m = self._motion.on_lane_m if stretch.start in (end, None) else self._motion.arrival_m
        return any(math.dist(at[:2], end) <= near_m for at in (pose, self.docked_from) if at)

    def _enter(self, step: Step) -> bool:
        if step.entered or not step.edge_jobs:
            return False
        step.entered = True
        self._trigger(step.edge_jobs)
        return True

    def _pass(self) -> None:
        step = self.steps.popleft()
        self.released -= 1
        self.set_last_node(step.node.node_id, step.leaves, step.node.sequence_id)
        for job in step.edge_jobs:
            if job.report.action_status is ActionStatus.RUNNING:
                self._jobs.end(job, ActionStatus.FINISHED, "it ended with its edge")
            else:
                self._jobs.end(job, ActionStatus.FAILED, "its edge ended before it could run")
        self._trigger(step.node_jobs)

    def _trigger(self, jobs: list[Job]) -> None:
        for job in jobs:
            if not job.ended:
                self._jobs.trigger(job)
