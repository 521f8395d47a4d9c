"""How busy the carriers have been, and which of them holds the plant back now.

Rules:
- A carrier works while it is not at rest, unless it only goes to park. At rest with a pallet it waits for
  what lies ahead, and so is no bottleneck, however long it stays loaded.
- The vehicles of a fleet count together for each map, since they cannot help out on another floor.
- It is sampled, and kept in memory for one hour.
"""

import asyncio
from collections import Counter, deque
from collections.abc import Iterable
from typing import Literal

import msgspec

from haulway.api.backend import Backend
from haulway.flow.views import CarrierView
from haulway.safety.states import SystemState

SAMPLE_S = 3.0
MINUTES_KEPT = 60
RECENT_MINUTES = 10  # "now", for the bottleneck
BUSY_SHARE = 0.6  # below it, more of this carrier would gain little

Doing = Literal["working", "waiting", "idle", "unavailable"]
Group = tuple[str, str, str | None]  # name, kind, map
Samples = Counter[tuple[Group, Doing]]


class Usage(msgspec.Struct, frozen=True):
    """The shares of the time add up to 1."""

    name: str
    kind: str
    map: str | None
    carriers: int
    working: float
    waiting: float  # loaded, at rest
    idle: float
    unavailable: float


class Bottleneck(msgspec.Struct, frozen=True):
    cause: Literal["dispatch", "unavailable", "station", "busy"]
    name: str = ""
    map: str | None = None
    working: float = 0.0
    pallets: int = 0  # in the plant, and still to pass it


class UsageReport(msgspec.Struct, frozen=True):
    span_s: float
    groups: list[Usage]
    bottleneck: Bottleneck | None


class UsageMeter:
    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._minutes: deque[Samples] = deque(maxlen=MINUTES_KEPT)
        self._count = 0
        self._maps: dict[str, str | None] = {}
        self._latest: Samples = Counter()

    async def run(self) -> None:
        while True:
            await asyncio.sleep(SAMPLE_S)
            if self._backend.gate.state is not SystemState.STARTING:
                if self._count % round(60 / SAMPLE_S) == 0:
                    self._locate()
                    await asyncio.sleep(SAMPLE_S / 10)  # each takes some milliseconds in a large fleet
                self.sample()

    def _locate(self) -> None:
        """Vehicles do not ride hoists, so their maps seldom change."""
        self._maps = {vehicle.serial: vehicle.map for vehicle in self._backend.vehicles()}

    def sample(self) -> None:
        if not self._maps:
            self._locate()
        self._latest = Counter(
            ((carrier.group, carrier.kind, self._maps.get(carrier.name)), self._doing(carrier))
            for carrier in self._backend.dispatcher.carriers()
        )
        if self._count % round(60 / SAMPLE_S) == 0:
            self._minutes.append(Counter())
        self._minutes[-1].update(self._latest)
        self._count += 1

    def _doing(self, carrier: CarrierView) -> Doing:
        device = self._backend.gate.devices.get(carrier.name)
        if not carrier.available or carrier.outage == "out_of_service":
            return "unavailable"
        parking = carrier.name in self._backend.site.vehicles and not carrier.booked
        if device and device.facts.quiescent is False and not parking:
            return "working"
        return "waiting" if carrier.pallets else "idle"

    def report(self) -> UsageReport:
        span_s = min(self._count * SAMPLE_S, MINUTES_KEPT * 60)
        return UsageReport(span_s, self._usage(self._minutes), self._bottleneck())

    def _usage(self, minutes: Iterable[Samples]) -> list[Usage]:
        samples: Samples = Counter()
        for minute in minutes:
            samples.update(minute)
        doings: tuple[Doing, ...] = ("working", "waiting", "idle", "unavailable")
        usage = []
        for group in dict.fromkeys(group for group, _ in self._latest):
            counts = [samples[group, doing] for doing in doings]
            carriers = sum(self._latest[group, doing] for doing in doings)
            usage.append(Usage(*group, carriers, *(round(count / sum(counts), 3) for count in counts)))
        return sorted(usage, key=lambda each: -each.working)

    def _bottleneck(self) -> Bottleneck | None:
        """What has stopped goes before what is merely busy."""
        site, dispatcher = self._backend.site, self._backend.dispatcher
        if not self._backend.gate.dispatching:
            return Bottleneck("dispatch", pallets=len(dispatcher.placed_tasks()))
        for_carrier: Counter[tuple[str, str | None]] = Counter()
        for_station: Counter[str] = Counter()
        for task in dispatcher.placed_tasks():
            ahead = [leg for leg in task.legs if leg.finished_unix_s is None]
            for_station.update({leg.destination for leg in ahead})
            for_carrier.update(
                {
                    (leg.carrier, site.stations[leg.source].map if leg.carrier in site.fleets else None)
                    for leg in ahead
                }
            )
        stopped, busy = [], []
        for each in self._usage(list(self._minutes)[-RECENT_MINUTES:]):
            pallets = for_carrier[each.name, each.map]
            if self._latest[(each.name, each.kind, each.map), "unavailable"] == each.carriers:
                stopped.append(Bottleneck("unavailable", each.name, each.map, pallets=pallets))
            elif each.working >= BUSY_SHARE:
                busy.append(Bottleneck("busy", each.name, each.map, each.working, pallets))
        stopped += [
            Bottleneck("station", station.name, pallets=for_station[station.name])
            for station in dispatcher.stations()
            if station.closed
        ]
        stopped.sort(key=lambda each: -each.pallets)
        return next((each for each in (*stopped, *busy) if each.pallets), None)
