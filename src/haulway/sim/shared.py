"""Plants for a simulator that runs as a process of its own.

Joined to `haulway plant`, it asks that process before every hand-over, so there is still one truth about
where each pallet is. The questions are lines of JSON on loopback, and the asker waits for the answer: its
bodies are written for a plant that answers at once.
"""

import asyncio
import itertools
import socket
from collections import Counter
from contextlib import suppress
from typing import Any

import msgspec

from haulway.errors import InputError, RefusedError
from haulway.sim.plant import Obstacle, Plant, Transfer
from haulway.site.model import Site

ANSWER_LIMIT_S = 60


class _OwnCarriers(Plant):
    """Knows only what is on its own carriers."""

    def _begin(self, pallet: str, source: str, destination: str) -> Transfer:
        if source in self.site.stations:
            self._pallets[source][:], self.where[pallet] = [pallet], source
        transfer = self._leaving[source] = self._arriving[destination] = Transfer(pallet, source, destination)
        return transfer

    def finish(self, transfer: Transfer) -> None:
        super().finish(transfer)
        if transfer.destination in self.site.stations:
            self._pallets[transfer.destination].clear()
            del self.where[transfer.pallet]


class LonePlant(_OwnCarriers):
    """Every station has a pallet for whoever comes for one, and room for whoever brings one."""

    _numbers = itertools.count(1)

    def obstacle(self, source: str, destination: str) -> None:
        return None

    def begin_transfer(
        self, source: str, destination: str, command_id: str | None = None
    ) -> Transfer | Obstacle:
        pallet = f"pallet-{next(self._numbers)}" if source in self.site.stations else self.pallet_on(source)
        if pallet is None or source in self._leaving:
            return Obstacle.NO_PALLET
        if destination in self._arriving or (
            destination not in self.site.stations and self.pallet_on(destination)
        ):
            return Obstacle.NO_ROOM
        return self._begin(pallet, source, destination)


class JoinedPlant(_OwnCarriers):
    def __init__(self, site: Site, host: str, port: int) -> None:
        super().__init__(site)
        self.left = asyncio.Event()  # the other process has ended
        try:
            self._socket = socket.create_connection((host, port), ANSWER_LIMIT_S)
        except OSError as error:
            raise InputError(f"no plant is shared at {host}:{port}: {error.strerror}") from None
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._answers = self._socket.makefile("rb")
        self.loop.add_reader(self._socket, self.close)  # it only ever speaks unasked by hanging up
        self.checks.on_violation.append(
            lambda violation: self._ask("violate", violation.kind, violation.what)
        )
        if self._ask("stations") != list(site.stations):
            raise InputError(f"the plant at {host}:{port} does not run {site.path}")

    def close(self) -> None:
        if not self.left.is_set():
            self.left.set()
            self.loop.remove_reader(self._socket)
            self._answers.close()
            self._socket.close()

    def _ask(self, *question: object) -> Any:
        """None once the plant has gone."""
        try:
            self._socket.sendall(msgspec.json.encode(question) + b"\n")
            return msgspec.json.decode(self._answers.readline())
        except (OSError, ValueError):
            self.close()
            return None

    def add_carrier(self, name: str, capacity: int = 1) -> None:
        super().add_carrier(name, capacity)
        for pallet in self._ask("add_carrier", name, capacity) or ():
            self._pallets[name].append(pallet)
            self.where[pallet] = name

    def has_room(self, place: str) -> bool:
        return bool(self._ask("has_room", place))

    def keep_clear(self, station: str, wanted: bool) -> None:
        self._ask("keep_clear", station, wanted)

    def obstacle(self, source: str, destination: str) -> Obstacle | None:
        answer = self._ask("obstacle", source, destination)
        return Obstacle(answer) if answer else None

    def begin_transfer(
        self, source: str, destination: str, command_id: str | None = None
    ) -> Transfer | Obstacle:
        pallet, obstacle = self._ask("begin", source, destination) or (None, Obstacle.NO_PALLET)
        return self._begin(pallet, source, destination) if pallet else Obstacle(obstacle)

    def finish(self, transfer: Transfer) -> None:
        self._ask("finish", transfer.pallet)
        super().finish(transfer)

    def abort(self, transfer: Transfer) -> None:
        self._ask("abort", transfer.pallet)
        super().abort(transfer)

    def take_by_hand(self, pallet: str) -> None:
        self._ask("take_by_hand", pallet)
        super().take_by_hand(pallet)


async def serve_guest(plant: Plant, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    """One joined process. When it ends, whatever it was in the middle of is undone."""
    transfers: dict[str, Transfer] = {}
    kept_clear: Counter[str] = Counter()
    with suppress(OSError, ValueError, LookupError, TypeError, RefusedError, asyncio.CancelledError):
        while line := await reader.readline():
            answer = _answer(plant, transfers, kept_clear, msgspec.json.decode(line, type=list))
            writer.write(msgspec.json.encode(answer) + b"\n")
    for transfer in transfers.values():
        plant.abort(transfer)
    for station in kept_clear.elements():
        plant.keep_clear(station, False)
    writer.close()


def _answer(
    plant: Plant, transfers: dict[str, Transfer], kept_clear: Counter[str], question: list[Any]
) -> object:
    match question:
        case ["stations"]:
            return list(plant.site.stations)
        case ["add_carrier", name, capacity]:
            plant.add_carrier(name, capacity)
            return plant.pallets_on(name)
        case ["has_room", place]:
            return plant.has_room(place)
        case ["obstacle", source, destination]:
            return plant.obstacle(source, destination)
        case ["begin", source, destination]:
            begun = plant.begin_transfer(source, destination)
            if isinstance(begun, Obstacle):
                return None, begun
            transfers[begun.pallet] = begun
            return begun.pallet, None
        case ["finish", pallet]:
            plant.finish(transfers.pop(pallet))
        case ["abort", pallet]:
            plant.abort(transfers.pop(pallet))
        case ["keep_clear", station, wanted]:
            kept_clear[station] += 1 if wanted else -1
            plant.keep_clear(station, wanted)
        case ["take_by_hand", pallet]:
            plant.take_by_hand(pallet)
        case ["violate", kind, what]:
            plant.checks.violate(kind, what)
        case _:
            raise ValueError(question)
    return None
