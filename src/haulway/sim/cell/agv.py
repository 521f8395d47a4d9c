"""A differential-drive vehicle on an open floor. It turns to a station, then drives straight to it."""

import math

from msgspec import field

from haulway.cell.ports import Agv, AgvState, Navigation, Velocity
from haulway.errors import RefusedError
from haulway.safety import Permit, Reason
from haulway.sim.cell.machine import Axis, Fault, Machine
from haulway.site.problems import unknown
from haulway.site.sections import Coordinate, Name, Section

CRUISE_M_S, RAMP_M_S2 = 1.0, 0.6
TURN_RAD_S, TURN_RAD_S2 = 1.0, 2.0
MAP_LOAD_S = 2.0


class AgvOptions(Section, frozen=True, kw_only=True):
    stations: dict[Name, tuple[Coordinate, Coordinate]] = field(
        default_factory=lambda: {"home": (0.0, 0.0), "dock": (3.0, 0.0), "store": (20.0, 10.0)}
    )
    maps: tuple[Name, ...] = ("ground", "upstairs")


class SimulatedAgv(Machine[AgvState], Agv):
    step_s = 0.01

    def __init__(self, options: AgvOptions) -> None:
        super().__init__()
        self.options = options
        self.x_m = self.y_m = 0.0
        self.wheels, self.heading = Axis(RAMP_M_S2), Axis(TURN_RAD_S2)
        self.axes = [self.wheels, self.heading]
        self.navigation = Navigation.IDLE
        self.map = options.maps[0] if options.maps else ""
        self._goal: tuple[float, float] | None = None
        self._drives_until_s = math.inf
        self._loading: tuple[str, float] | None = None

    def sample(self) -> AgvState:
        blind = Fault.NO_SPEED_FEEDBACK in self.faults
        near = (
            name for name, at in self.options.stations.items() if math.dist(at, (self.x_m, self.y_m)) < 0.05
        )
        # Like a real one, it calls itself idle as soon as its task has ended. Only its speed shows more.
        working = self._goal or self._loading or self._drives_until_s < math.inf
        return AgvState(
            facts=self.facts().but(quiescent=not working, moving=False),
            x_m=self.x_m,
            y_m=self.y_m,
            theta_rad=math.remainder(self.heading.position, math.tau),
            velocity=None if blind else Velocity(self.wheels.speed, 0.0, self.heading.speed),
            navigation=self.navigation,
            station=next(near, ""),
            map=self.map,
        )

    def busy(self) -> bool:
        return bool(super().busy() or self._goal or self._loading or self._drives_until_s < math.inf)

    def step(self) -> None:
        if self._loading and self.now_s >= self._loading[1]:
            self.map, self._loading = self._loading[0], None
        if self.now_s >= self._drives_until_s:
            self.brake()
        if self._goal and not super().busy():
            self._steer(self._goal[0] - self.x_m, self._goal[1] - self.y_m)
        before_m = self.wheels.position
        super().step()
        self.x_m += (self.wheels.position - before_m) * math.cos(self.heading.position)
        self.y_m += (self.wheels.position - before_m) * math.sin(self.heading.position)

    def _steer(self, east_m: float, north_m: float) -> None:
        turn_rad = math.remainder(math.atan2(north_m, east_m) - self.heading.position, math.tau)
        if math.hypot(east_m, north_m) < 0.001:
            self._goal, self.navigation = None, Navigation.ARRIVED
        elif abs(turn_rad) > 1e-6:
            self.heading.seek(self.heading.position + turn_rad, TURN_RAD_S)
        else:
            self.wheels.seek(self.wheels.position + math.hypot(east_m, north_m), CRUISE_M_S)

    def brake(self) -> None:
        """A map that is being loaded cannot be called off."""
        super().brake()
        self._drives_until_s = math.inf
        if self._goal:
            self._goal, self.navigation = None, Navigation.CANCELED

    def _take_over(self) -> None:
        if self._loading:
            raise RefusedError(Reason.DEVICE_NOT_READY, "is loading a map")
        self.brake()

    async def navigate(self, station: str, permit: Permit) -> None:
        def act() -> None:
            if station not in self.options.stations:
                raise RefusedError(
                    Reason.INVALID_ARGUMENT, "got an " + unknown("station", station, self.options.stations)
                )
            self._take_over()
            self._goal, self.navigation = self.options.stations[station], Navigation.RUNNING

        await self.command(act)

    async def drive(self, velocity: Velocity, duration_s: float, permit: Permit) -> None:
        def act() -> None:
            if velocity.left_m_s:
                raise RefusedError(Reason.INVALID_ARGUMENT, "cannot drive sideways")
            self._take_over()
            self.wheels.run(velocity.forward_m_s)
            self.heading.run(velocity.turn_rad_s)
            self._drives_until_s = self.now_s + duration_s

        await self.command(act)

    async def switch_map(self, name: str, permit: Permit) -> None:
        def act() -> None:
            if name not in self.options.maps:
                raise RefusedError(
                    Reason.INVALID_ARGUMENT, "got an " + unknown("map", name, self.options.maps)
                )
            self._take_over()
            self._loading = name, self.now_s + MAP_LOAD_S

        await self.command(act, starts_work=False)
