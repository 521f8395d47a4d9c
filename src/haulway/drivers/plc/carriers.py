"""Lifts and conveyors as flow's carriers: from errands to commands, and from results to news.

Rules:
- A transfer is ordered only when it can begin at once: the car is at the landing, or the pallet is at the end
  of the belt. Until then the errand can be recalled, and the gate judges facts that are fresh.
- A transfer that was stopped with the pallet on the sill can only be finished, never recalled. If the
  pallet leaves the sill by hand, the transfer is in doubt, unless a load sensor shows that it went back.
- While a pallet lies on a sill, nothing is ordered that would drag it.
- Flow hears of a transfer after the station's sensor has been read anew, also if that is on another PLC.
"""

from abc import abstractmethod
from collections.abc import Sequence
from functools import partial

from haulway.drivers.plc.channel import ON_SILL, Channel, Fate
from haulway.drivers.plc.handshake import Command, Order, Result
from haulway.drivers.plc.machine import Machine, Surroundings
from haulway.errors import RefusedError
from haulway.flow.ports import CarrierReport, Errand, Handling, Stage
from haulway.safety.reasons import Reason
from haulway.safety.states import DeviceState
from haulway.site.model import Conveyor, Lift

TRANSFERS = {Handling.PICK: Command.TAKE_IN, Handling.DROP: Command.HAND_OUT}
REFUSALS = {
    Result.NO_PALLET: "found no pallet",
    Result.NO_ROOM: "found the place occupied",
    Result.NOT_POSSIBLE: "was refused the command by its PLC",
}
BY_HAND = "was loaded or unloaded by hand while it was stopped"
CONVEYOR_TRANSFER_S = 15.0  # only to tell when one is overdue


class PlcCarrier(Machine):
    def __init__(self, name: str, kind: str, prefixes: tuple[str, ...], around: Surroundings) -> None:
        super().__init__(name, kind, prefixes, around)
        self.errands: list[Errand] | None = None  # until flow has spoken
        self._report: CarrierReport | None = None
        self._loaded: bool | None = None
        self._telling = 0

    @abstractmethod
    def errand_on(self, channel: Channel) -> Errand | None: ...

    @abstractmethod
    def looks_done(self, command: Command) -> bool | None:
        """Whether its own sensors show that such a transfer has been made; None if they cannot tell."""

    def direct(self, errands: Sequence[Errand]) -> None:
        before, self.errands = self.errands, list(errands)
        for channel in self.channels:
            if channel.record.fate is Fate.HANDLED and self._directed(channel.record.errand):
                channel.told, before = "", None
        if before is None or list(map(_gist, before)) != list(map(_gist, errands)):
            self.advance_soon()

    def recall(self, command_id: str) -> bool:
        for channel in self.channels:
            if (fate := channel.fate_of(command_id)) in (None, Fate.REFUSED):
                continue
            transferring = channel.order is not None and channel.order.moves_pallet
            if fate is not Fate.UNFINISHED or (transferring and channel.written):
                return False
            if not self.link.online or channel.straddling or channel.record.why == ON_SILL:
                return False
            if transferring:
                channel.end()
        if self.errands:
            # Cut, not filtered: the errand behind it must not move up before flow has directed anew.
            ids = [errand.command_id for errand in self.errands]
            self.errands = self.errands[: ids.index(command_id)] if command_id in ids else self.errands
        return True

    def bound_for(self) -> tuple[str, float] | None:
        return None

    def _directed(self, command_id: str) -> Errand | None:
        return next((errand for errand in self.errands or () if errand.command_id == command_id), None)

    def wanted(self, channel: Channel, order: Order) -> bool | None:
        if not order.moves_pallet:
            return True
        if self.errands is None:
            return None
        errand = self._directed(channel.record.errand)
        return errand is not None and errand.stage is Stage.GO

    def ended(self, channel: Channel, order: Order, result: Result | None) -> None:
        if not order.moves_pallet:
            errand = self.errand_on(channel)
            hopeless = result is Result.NOT_POSSIBLE and order.command is Command.GO_TO
            if (
                hopeless
                and errand
                and errand.stage is Stage.GO
                and channel.fate_of(errand.command_id) is None
            ):
                channel.settle(errand.command_id, Fate.REFUSED, REFUSALS[Result.NOT_POSSIBLE])
            return
        command_id = channel.record.errand
        if result is Result.DONE:
            channel.settle(command_id, Fate.HANDLED)
        elif channel.straddling:
            channel.settle(command_id, Fate.UNFINISHED, ON_SILL)
        elif result is not None and result in REFUSALS:
            channel.settle(command_id, Fate.REFUSED, REFUSALS[result])
        elif done := self.looks_done(order.command):
            channel.settle(command_id, Fate.HANDLED)
        elif done is None and result is None:
            channel.settle(command_id, Fate.IN_DOUBT, "has a PLC that lost the command, as after a restart")

    def transfer(self, channel: Channel, errand: Errand, target: int = 0) -> None:
        command = TRANSFERS[errand.handling]
        if channel.straddling or not self.looks_done(command):
            self.give(channel, command, target, errand.command_id)
            return
        if channel.fate_of(errand.command_id):
            channel.settle(errand.command_id, Fate.IN_DOUBT, BY_HAND)
        else:
            why = "is loaded already" if command is Command.TAKE_IN else "carries no pallet"
            channel.settle(errand.command_id, Fate.REFUSED, why)
        self.advance_soon()

    def next_errand(self, channel: Channel) -> Errand | None:
        """The one to work on, if the channel is free for it."""
        errand = self.errand_on(channel)
        if errand is None or channel.busy or self._obstructed(channel):
            return None
        return errand if channel.fate_of(errand.command_id) in (None, Fate.UNFINISHED) else None

    def _obstructed(self, channel: Channel) -> bool:
        """A pallet lies on the sill, and no errand is left that would finish its transfer."""
        if not channel.straddling or channel.busy or self.errands is None:
            return False
        errand = self.errand_on(channel)
        return not (
            errand and errand.stage is Stage.GO and channel.fate_of(errand.command_id) is Fate.UNFINISHED
        )

    def _watch_sill(self, channel: Channel) -> None:
        """The same command again would take the next pallet, if a person has finished this one's move."""
        if channel.record.why != ON_SILL or not self.link.online or channel.straddling or channel.busy:
            return
        if errand := self._directed(channel.record.errand):
            if self.looks_done(TRANSFERS[errand.handling]) is False:
                channel.settle(errand.command_id, Fate.UNFINISHED)
            else:
                channel.settle(errand.command_id, Fate.IN_DOUBT, BY_HAND)

    def report(self) -> None:
        news = self.around.news
        for channel in self.channels:
            self._watch_sill(channel)
            record = channel.record
            untold = record.fate is not Fate.UNFINISHED and channel.told != record.errand
            if untold and (errand := self._directed(record.errand)):
                channel.told = record.errand
                self._telling += 1
                tell = partial(self._tell, record.errand, record.fate, record.why)
                if (sensor := self.around.links.get(errand.station, self.link)) is self.link:
                    tell()
                else:
                    sensor.after_scan(tell)
        obstructed = self.link.online and any(map(self._obstructed, self.channels))
        if obstructed:
            cause = f"a pallet lies half in and half out of {self.name}"
            self.around.alarms.sound(
                "pallet_on_sill", self.name, cause, "Move it in or out by hand, then say where it is."
            )
        elif self.link.online:
            self.around.alarms.clear("pallet_on_sill", self.name)
        why = "has a pallet on its sill" if obstructed else self._hindrance()
        report = CarrierReport(available=not why, why=why, loaded=self._settled_load())
        if report != self._report:
            self._report = report
            news.carrier_changed(self.name, report)

    def _tell(self, command_id: str, fate: Fate, why: str) -> None:
        self._telling -= 1
        if fate is Fate.HANDLED:
            self.around.news.handled(self.name, command_id)
        elif fate is Fate.REFUSED:
            self.around.news.refused(self.name, command_id, why)
        else:
            self.around.news.in_doubt(self.name, command_id, why)

    def _hindrance(self) -> str:
        device = self.device
        if device.state is DeviceState.OPEN or (device.shadow and not device.why_not()):
            return ""
        if not self.link.online:
            return self.offline()
        causes = (device.outage, *device.latches.values(), device.lock, *device.hardware_blockers)
        return next((cause.detail for cause in causes if cause), "has no fresh report")

    def _settled_load(self) -> bool | None:
        """A load sensor trips somewhere in the middle of a transfer. Flow must hear of the transfer first."""
        if not self.link.online:
            self._loaded = None
        elif not self._telling and not any(
            channel.straddling or (channel.order and channel.order.moves_pallet) for channel in self.channels
        ):
            self._loaded = bool(self.signals["loaded"])
        return self._loaded


def _gist(errand: Errand) -> tuple[str, str, Stage]:
    return errand.command_id, errand.station, errand.stage


class LiftDriver(PlcCarrier):
    def __init__(self, lift: Lift, around: Surroundings) -> None:
        super().__init__(lift.name, "lift", ("",), around)
        self._lift = lift
        self._bound: tuple[str, float] | None = None
        self._was_moving = True

    def errand_on(self, channel: Channel) -> Errand | None:
        return self.errands[0] if self.errands else None

    def looks_done(self, command: Command) -> bool:
        return bool(self.signals["loaded"]) == (command is Command.TAKE_IN)

    def duration_s(self, order: Order) -> float:
        lift = self._lift
        return lift.transfer_s if order.moves_pallet else lift.ride_s(lift.stations[0], lift.stations[-1])

    def bound_for(self) -> tuple[str, float] | None:
        return self._bound

    def _landing(self, station: str) -> int:
        return self._lift.stations.index(station) + 1

    def _obstructed(self, channel: Channel) -> bool:
        """Also if finishing the transfer would take a ride first."""
        errand = self.errand_on(channel)
        if (
            errand
            and channel.straddling
            and not channel.busy
            and self.signals["floor"] != self._landing(errand.station)
        ):
            return True
        return super()._obstructed(channel)

    def call(self, station: str, principal: str) -> None:
        """Sends the car to a landing for a person, such as while dispatch is held. It moves no pallet."""
        if station not in self._lift.stations:
            raise RefusedError("UNKNOWN_STATION", f"{self.name} serves {', '.join(self._lift.stations)}")
        channel = self.free_channel()
        if channel.straddling or (self.errands and not self.device.hold):
            raise RefusedError(Reason.CONTROL_BUSY, f"{self.name} is at work; stop it or let it finish first")
        if refusal := self.give(channel, Command.GO_TO, self._landing(station), owner=principal):
            raise refusal.error(self.name)
        self._locate()

    def report(self) -> None:
        if self.link.online:
            moving = bool(self.signals["moving"])
            if moving and not self._was_moving and self.signals["automatic"] and not self.channels[0].busy:
                self.device.unaccounted("has started without a command")
            self._was_moving = moving or self.channels[0].busy
            self._locate()
        super().report()

    def plan(self) -> None:
        channel = self.channels[0]
        if (errand := self.next_errand(channel)) is None:
            return
        target = self._landing(errand.station)
        if self.signals["floor"] != target:
            self.give(channel, Command.GO_TO, target, errand.command_id)
            self._locate()
        elif errand.stage is Stage.GO:
            self.transfer(channel, errand, target)

    def _locate(self) -> None:
        stations, order, floor = self._lift.stations, self.channels[0].order, int(self.signals["floor"])
        now_s = self.loop.time()
        last = self._bound[0] if self._bound else stations[0]
        if order and order.command is Command.GO_TO and 0 < order.target <= len(stations):
            if not self._bound or last != stations[order.target - 1]:
                target = stations[order.target - 1]
                self._bound = target, now_s + self._lift.ride_s(last, target)
        elif 0 < floor <= len(stations):
            got_there_s = self._bound[1] if self._bound and last == stations[floor - 1] else now_s
            self._bound = stations[floor - 1], min(got_there_s, now_s)
        else:
            self._bound = last, now_s + self._lift.start_stop_s + self._lift.floor_s


class ConveyorDriver(PlcCarrier):
    def __init__(self, conveyor: Conveyor, around: Surroundings) -> None:
        super().__init__(conveyor.name, "conveyor", ("in_", "out_"), around)

    def errand_on(self, channel: Channel) -> Errand | None:
        handling = Handling.PICK if channel is self.channels[0] else Handling.DROP
        return next((errand for errand in self.errands or () if errand.handling is handling), None)

    def looks_done(self, command: Command) -> None:
        return None

    def duration_s(self, order: Order) -> float:
        return CONVEYOR_TRANSFER_S

    def plan(self) -> None:
        signals, (entry, exit_) = self.signals, self.channels
        if any(map(self._obstructed, self.channels)):
            return
        for channel, can_begin in ((exit_, signals["at_end"]), (entry, signals["room"])):
            errand = self.next_errand(channel)
            if errand is None or errand.stage is not Stage.GO:
                continue
            if can_begin or channel.straddling:
                self.transfer(channel, errand)
            elif channel is exit_ and not (signals["loaded"] or entry.busy or self._awaits_pick(errand)):
                channel.settle(errand.command_id, Fate.REFUSED, "carries no pallet")
                self.advance_soon()
        free = not any(channel.busy or channel.straddling for channel in self.channels)
        if free and signals["loaded"] and not signals["enabled"]:
            self.give(exit_, Command.CONTINUE)

    def _awaits_pick(self, drop: Errand) -> bool:
        return any(
            errand.handling is Handling.PICK and errand.pallet == drop.pallet for errand in self.errands or ()
        )
