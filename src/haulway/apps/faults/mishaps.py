"""The faults that a drill injects. Each begins when it is called, and returns once it is over.

A fault mostly strikes a device that is at work. Two of a kind never strike one device at once.
"""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from functools import partial
from typing import TYPE_CHECKING

from haulway.apps.faults.radio import Radio, Trouble
from haulway.apps.faults.store import Moment
from haulway.drivers.vendor.line import Losses

if TYPE_CHECKING:
    from haulway.apps.faults.drill import Drill

LASTS_S = 0.2, 120.0  # drawn on a log scale: most timeouts lie somewhere in between
COMMIT_WAIT_S = 20.0  # for a commit to die in
AIMED_SHARE = 0.8


class Mishaps:
    def __init__(self, drill: "Drill") -> None:
        self._drill, self._dice, self._plant = drill, drill.dice, drill.plant
        self._radio = drill.broker.fault = Radio(drill.dice)
        self._struck: set[tuple[str, str]] = set()
        self.kinds: dict[str, Callable[[], Awaitable[None]]] = {
            "lost messages": partial(self._disturb, "lost"),
            "late messages": partial(self._disturb, "late"),
            "repeated messages": partial(self._disturb, "repeated"),
            "queued messages": partial(self._disturb, "queued"),
            "radio gap": self._cut_radio,
            "stall": self._stall,
            "emergency stop": self._press_estop,
            "vehicle reboot": self._reboot,
            "misread": self._misread,
            "flicker": self._flicker,
            "lost acknowledgement": self._mute,
            "machine fault": self._break_down,
            "PLC link": self._cut_plc,
            "PLC restart": self._restart_plc,
            "vendor link": partial(self._disturb_vendor, cut=True),
            "vendor messages": partial(self._disturb_vendor, cut=False),
            "vendor robot fault": self._break_robot,
            "broker restart": self._restart_broker,
            "database outage": self._lose_database,
            "StopAll": partial(self._stop, everything=True),
            "area stop": partial(self._stop, everything=False),
            **{f"crash {moment}": partial(self._crash, moment) for moment in Moment},
        }

    def _lasts_s(self) -> float:
        shortest_s, longest_s = LASTS_S
        return float(shortest_s * (longest_s / shortest_s) ** self._dice.random())

    def _choose(self, names: Iterable[str]) -> str | None:
        names, plant, hardware = list(names), self._plant, self._plant.hardware

        def at_work(name: str) -> bool:
            vehicle, lift = plant.floor.vehicles.get(name), hardware.lifts.get(name)
            moves = (vehicle and vehicle.body.driving) or (lift and lift.moving)
            return bool(moves or plant.plant.in_transfer(name) or plant.plant.pallet_on(name))

        if self._dice.random() < AIMED_SHARE:
            names = list(filter(at_work, names)) or names
        return self._dice.choice(names) if names else None

    @contextlib.asynccontextmanager
    async def _strike(self, part: str, name: str | None, what: str) -> AsyncIterator[bool]:
        """Yields False if there is nothing to strike."""
        if name is None or (part, name) in self._struck:
            yield False
            return
        self._struck.add((part, name))
        self._drill.struck(f"{name} {what}")
        yield True
        self._struck.remove((part, name))

    async def _for_a_while(
        self,
        part: str,
        name: str | None,
        what: str,
        begin: Callable[[str], object],
        end: Callable[[str], object],
    ) -> None:
        lasts_s = self._lasts_s()
        async with self._strike(part, name, f"{what} for {lasts_s:.1f} s") as struck:
            if struck and name:
                begin(name)
                await asyncio.sleep(lasts_s)
                end(name)

    # Vehicles

    async def _disturb(self, trouble: Trouble) -> None:
        vehicles, troubles = self._plant.floor.vehicles, self._radio.troubles
        one = self._choose(vehicles)
        who, serials = (one, [one]) if self._dice.random() < 0.5 else ("every vehicle", [*vehicles])
        words, ways = self._dice.choice([("hears", [True]), ("sends", [False]), ("exchanges", [True, False])])
        keys = [(serial, way, trouble) for serial in serials if serial for way in ways]
        await self._for_a_while(
            trouble,
            who,
            f"{words} {trouble} messages",
            lambda _: troubles.update(keys),
            lambda _: troubles.subtract(keys),
        )

    async def _cut_radio(self) -> None:
        links = self._drill.broker.links
        await self._for_a_while(
            "controller",
            self._choose(self._plant.floor.vehicles),
            "is out of radio range",
            lambda serial: links[serial].cut(),
            lambda serial: links[serial].mend(),
        )

    async def _stall(self) -> None:
        vehicles = self._plant.floor.vehicles
        await self._for_a_while(
            "body",
            self._choose(vehicles),
            "stalls",
            lambda serial: vehicles[serial].body.stall(),
            lambda serial: vehicles[serial].body.unstall(),
        )

    async def _press_estop(self) -> None:
        vehicles = self._plant.floor.vehicles

        def release(serial: str) -> None:
            vehicles[serial].release_estop()
            vehicles[serial].press_start()

        await self._for_a_while(
            "controller",
            self._choose(vehicles),
            "has its emergency stop pressed",
            lambda serial: vehicles[serial].press_estop(),
            release,
        )

    async def _reboot(self) -> None:
        vehicles = self._plant.floor.vehicles
        await self._for_a_while(
            "controller",
            self._choose(vehicles),
            "is without power",
            lambda serial: vehicles[serial].power_off(),
            lambda serial: vehicles[serial].power_on(self._drill.broker.link(serial)),
        )

    # Fixed equipment

    async def _misread(self) -> None:
        plant = self._plant
        readers = [name for name in plant.hardware.sensors if plant.site.stations[name].sensing == "reader"]
        station = self._choose(readers)
        tag = self._dice.choice(["", "#?!", self._dice.choice([*plant.people.under_way, ""])])
        async with self._strike("reader", station, f"will next read {tag or 'nothing'}") as struck:
            if struck and station:
                plant.hardware.sensors[station].misread(tag)

    async def _flicker(self) -> None:
        sensors = self._plant.hardware.sensors
        async with self._strike("sensor", station := self._choose(sensors), "flickers") as struck:
            if struck and station:
                sensors[station].flicker()
                await asyncio.sleep(1)

    def _machine(self) -> str | None:
        return self._choose([*self._plant.hardware.lifts, *self._plant.hardware.conveyors])

    async def _mute(self) -> None:
        name, lasts_s = self._machine(), self._lasts_s()
        async with self._strike("signals", name, f"acknowledges nothing for {lasts_s:.1f} s") as struck:
            if struck and name:
                self._plant.plc_of(name).lose_acknowledgement(name, lasts_s)
                await asyncio.sleep(lasts_s + 0.1)

    async def _break_down(self) -> None:
        hardware = self._plant.hardware
        await self._for_a_while(
            "drive",
            self._machine(),
            "breaks down",
            lambda name: (hardware.lifts.get(name) or hardware.conveyors[name]).break_down(lasting=True),
            lambda name: (hardware.lifts.get(name) or hardware.conveyors[name]).repair(),
        )

    async def _cut_plc(self) -> None:
        connect = self._plant.plc.memory.set_connected
        await self._for_a_while(
            "", "the PLC", "is cut off", lambda _: connect(False), lambda _: connect(True)
        )

    async def _restart_plc(self) -> None:
        plc = self._plant.plc

        def switch_off(_: str) -> None:
            plc.memory.set_connected(False)
            plc.restart()

        await self._for_a_while(
            "", "the PLC", "restarts", switch_off, lambda _: plc.memory.set_connected(True)
        )

    # Other makers' fleets and services

    async def _disturb_vendor(self, *, cut: bool) -> None:
        simulators = self._plant.vendors.simulators

        def disturb(on: bool, name: str) -> None:
            if cut:
                simulators[name].set_connected(not on)
            else:
                simulators[name].losses = Losses(0.3 * on, 0.2 * on, self._dice)

        name = self._dice.choice(list(simulators)) if simulators else None
        what = "is cut off" if cut else "loses and repeats messages"
        await self._for_a_while(what, name, what, partial(disturb, True), partial(disturb, False))

    async def _break_robot(self) -> None:
        robots = {robot.name: robot for fleet in self._plant.vendors.robots.values() for robot in fleet}
        await self._for_a_while(
            "drive",
            self._choose(robots),
            "breaks down",
            lambda name: robots[name].set(fault=True),
            lambda name: robots[name].set(fault=False),
        )

    # The server and what it stands on

    async def _restart_broker(self) -> None:
        broker = self._drill.broker
        await self._for_a_while(
            "", "the broker", "is down", lambda _: broker.stop(), lambda _: broker.start()
        )

    async def _lose_database(self) -> None:
        connect = self._drill.set_database
        await self._for_a_while(
            "", "the database", "is away", lambda _: connect(False), lambda _: connect(True)
        )

    async def _stop(self, *, everything: bool) -> None:
        drill = self._drill
        if drill.running and (everything or drill.site.areas):
            area = None if everything else self._dice.choice(list(drill.site.areas))
            drill.struck(f"the operator stops {area or 'everything'}")
            drill.operator.stop(area)

    async def _crash(self, moment: Moment) -> None:
        drill, dead, down_s = self._drill, asyncio.Event(), self._lasts_s()

        def crash() -> None:
            drill.note(f"the server dies, for {down_s:.1f} s")
            drill.crash()
            dead.set()

        async with self._strike("", "the server", f"will crash {moment}") as struck:
            if struck:
                drill.journal.die_at(moment, crash)
                try:
                    async with asyncio.timeout(COMMIT_WAIT_S):
                        await dead.wait()
                except TimeoutError:
                    if drill.running:
                        crash()
                await asyncio.sleep(down_s)
                await drill.until(lambda: drill.database_up, step_s=1)  # without it, no server starts
                drill.restart()
