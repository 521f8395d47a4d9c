"""The console's live feed: the plant's state in topics, each encoded once for all consoles.

Rules:
- A console asks, and is answered at once. No connection stays taken: a browser has only six for a server,
  and Stop must never queue behind them. A console that has stalled asks for nothing, and costs nothing.
- A topic is built only if somebody asks after it has expired, and is sent only to those who lack that
  version. So the work does not grow with the number of consoles.
- A topic that is dear to build expires later, so that it takes a small share of the control loop.
"""

import hashlib
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import msgspec

from haulway.api.backend import Backend
from haulway.api.usage import UsageMeter
from haulway.clock import loop_speed
from haulway.errors import RefusedError
from haulway.safety.reports import Stopped
from haulway.safety.states import DeviceState

LOOP_SHARE = 0.025  # for each topic
LONGEST_PERIOD_S = 2.0  # past this a console would show old facts as live


class Part(msgspec.Struct, gc=False):
    tag: str  # of the content, so it also holds across a restart
    data: msgspec.Raw


class Frame(msgspec.Struct, gc=False):
    instance: str
    now_unix_s: float
    speed: float
    again_in_s: float  # in wall time
    parts: dict[str, Part]  # only those that the caller lacks


@dataclass(slots=True)
class _Topic:
    build: Callable[[], object]
    period_s: float  # wall time
    expires_s: float = 0.0
    part: Part | None = None


class LiveFeed:
    def __init__(self, backend: Backend, usage: UsageMeter) -> None:
        self._backend = backend
        dispatcher = backend.dispatcher
        self._topics = {
            "vehicles": _Topic(self._vehicles, 0.25),
            "safety": _Topic(self._safety, 0.5),
            "alarms": _Topic(lambda: dispatcher.alarms.active, 0.5),
            "stations": _Topic(dispatcher.stations, 0.5),
            "tasks": _Topic(self._tasks, 0.5),
            "carriers": _Topic(dispatcher.carriers, 0.5),
            "lanes": _Topic(lambda: backend.fleet.closures(), 0.5),
            "stops": _Topic(self._stops, 0.5),
            "devices": _Topic(lambda: backend.gate.status().devices, 1.0),
            "signals": _Topic(lambda: backend.machines.signals(None), 0.5),
            "usage": _Topic(usage.report, 2.0),
        }

    def frame(self, held_tags: Mapping[str, str]) -> Frame:
        """`held_tags` names the topics wanted, each with the tag that the caller has, or any other text."""
        if unknown := held_tags.keys() - self._topics.keys():
            raise RefusedError("UNKNOWN_TOPIC", f"there is no topic {min(unknown)[:40]!r}")
        parts = {name: self._current(self._topics[name]) for name in held_tags}
        # The quickest topic sets the pace, and the others ride along.
        paces = [(topic.period_s, topic.expires_s) for topic in map(self._topics.__getitem__, held_tags)]
        _, expires_s = min(paces, default=(0, 0.0))
        gate = self._backend.gate
        return Frame(
            gate.instance,
            gate.wall_s(),
            loop_speed(),
            max(expires_s - time.monotonic(), 0),
            {name: part for name, part in parts.items() if part.tag != held_tags[name]},
        )

    def _current(self, topic: _Topic) -> Part:
        now_s = time.monotonic()
        if topic.part is None or now_s >= topic.expires_s:
            began_s = time.thread_time()
            data = msgspec.json.encode(topic.build())
            tag = hashlib.sha256(data).hexdigest()[:12]
            topic.part = Part(tag, msgspec.Raw(data))
            fair_s = (time.thread_time() - began_s) / LOOP_SHARE
            topic.expires_s = now_s + max(topic.period_s, min(fair_s, LONGEST_PERIOD_S))
        return topic.part

    def _vehicles(self) -> list[dict[str, Any]]:
        """What the maps and the list need. It stays the same, and is not sent, while all stand still."""
        return [
            {
                "name": view.serial,
                "map": view.map,
                "x": view.x and round(view.x, 2),
                "y": view.y and round(view.y, 2),
                "theta": view.theta and round(view.theta, 2),
                "online": view.online,
                "loaded": view.loaded,
                "pallet": view.pallet,
                "doing": view.doing,
                "goal": view.goal,
                "battery_percent": view.battery_percent and round(view.battery_percent),
                "node": view.node,
                "base": view.base,
                "horizon": view.horizon,
            }
            for view in self._backend.vehicles()
        ]

    def _stops(self) -> list[Stopped]:
        gate = self._backend.gate
        return [one.last_stop for one in (*gate.subsystems.values(), *gate.devices.values()) if one.last_stop]

    def _safety(self) -> dict[str, Any]:
        """Of the devices, only those that need attention, and nothing that changes with each sample."""
        status = self._backend.gate.status()
        troubled = {
            device.name: {"state": device.state, "reasons": [one.reason for one in device.blockers]}
            for device in status.devices
            if device.state is not DeviceState.OPEN
        }
        return msgspec.structs.asdict(status) | {
            "devices": len(status.devices),
            "troubled": troubled,
            "last_event": self._backend.gate.events.sequence,
        }

    def _tasks(self) -> dict[str, Any]:
        """Those whose pallets are in the plant. The others may be a hundred thousand, and are only counted."""
        dispatcher = self._backend.dispatcher
        placed = dispatcher.placed_tasks()
        return {
            "awaited": len(dispatcher.open_tasks) - len(placed),
            "placed": [
                {
                    "id": task.id,
                    "pallet": task.pallet,
                    "from": task.source,
                    "to": task.destination,
                    "status": task.status,
                    "location": task.location,
                    "legs": [{"to": leg.destination, "status": leg.status} for leg in task.legs],
                }
                for task in placed
            ],
        }
