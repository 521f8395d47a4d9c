"""Stations and carriers as operators see them."""

from typing import Literal

import msgspec

from haulway.flow.board import Board, CarrierState, Outage, StationState
from haulway.flow.waiting import Explainer
from haulway.site.model import Sensing


class StationView(msgspec.Struct, frozen=True, kw_only=True):
    name: str
    sensing: Sensing
    occupied: bool | None  # None if unknown
    pallet: str | None
    task: str | None  # whose pallet is on it
    booked: list[str]  # the tasks that will use it, in order
    closed: str | None  # why it takes no pallet
    outage: Outage | None


class CarrierView(msgspec.Struct, frozen=True, kw_only=True):
    name: str
    group: str  # its fleet; else its own name
    kind: Literal["agv", "lift", "conveyor"]
    available: bool
    outage: Outage | None
    pallets: list[str]  # on board
    booked: list[str]  # tasks, in order
    landing: str | None  # where a lift is or is going
    waiting_for: str


def station_view(board: Board, station: StationState) -> StationView:
    trip, resting = board.timetable.on(station.place), station.facts.resting
    return StationView(
        name=station.name,
        sensing=station.sensing,
        occupied=station.occupied,
        pallet=station.pallet or (trip.task.pallet if trip else resting.pallet if resting else None),
        task=trip.task.id if trip else None,
        booked=[stay.trip.task.id for stay in station.place.queue if stay.trip is not trip],
        closed=board.closed.get(station.name),
        outage=station.facts.outage,
    )


def carrier_views(board: Board, explainer: Explainer) -> list[CarrierView]:
    aboard: dict[str | None, list[str]] = {}
    for trip in board.trips.values():
        aboard.setdefault(trip.task.location, []).append(trip.task.pallet)
    return [_carrier_view(board, explainer, c, aboard.get(c.name, [])) for c in board.carriers.values()]


def _carrier_view(
    board: Board, explainer: Explainer, carrier: CarrierState, pallets: list[str]
) -> CarrierView:
    lift = board.site.lifts.get(carrier.name)
    return CarrierView(
        name=carrier.name,
        group=carrier.group,
        kind=board.network.kind(carrier.group),
        available=carrier.report.available and not carrier.down,
        outage=carrier.outage,
        pallets=pallets,
        booked=[stay.trip.task.id for stay in carrier.place.queue] if carrier.place else [],
        landing=lift.stations[carrier.node] if lift and carrier.node is not None else None,
        waiting_for=explainer.carrier(carrier),
    )
