"""Sends idle vehicles to wait near work that cannot be booked yet: the next pallet at a busy source."""

from haulway.flow import search
from haulway.flow.board import Board, CarrierState
from haulway.flow.ports import Errand, Handling, Stage
from haulway.flow.timetable import Stay

BUSY_S = 180  # a source whose pallet leaves this soon after it was placed is waiting for vehicles


def errands_ahead(board: Board, before: dict[CarrierState, Errand]) -> dict[CarrierState, Errand]:
    """At most one vehicle for each source. They are forecasts, and never get a GO."""
    idle = [
        carrier
        for carrier in board.carriers.values()
        if carrier.group in board.site.fleets
        and carrier.place
        and not (carrier.place.queue or carrier.down or carrier.outage or carrier.report.wants_rest)
        and carrier.node is not None
    ]
    waiting_at = {before[vehicle].station: vehicle for vehicle in idle if vehicle in before}
    leaving = [
        trip.stays[1]
        for trip in board.trips.values()
        if trip.flight
        and not trip.started
        and trip.stays[1].step.dock != search.NONE
        and board.register.awaited[trip.place.name]
        and board.now_s() < trip.since_s + BUSY_S
    ]
    errands = {
        vehicle: _behind(board, stay) for stay in leaving if (vehicle := waiting_at.get(stay.step.source))
    }
    for stay in leaving:
        if stay.step.source not in waiting_at:
            free = [
                vehicle for vehicle in idle if vehicle.group == stay.step.carrier and vehicle not in errands
            ]
            run_s = {vehicle: board.steps.run_to_s(stay.step, vehicle.node or 0) for vehicle in free}
            nearest = min(run_s, key=run_s.__getitem__, default=None)
            if nearest and run_s[nearest] < search.NO_WAY_S:
                errands[nearest] = _behind(board, stay)
    return errands


def _behind(board: Board, pick: Stay) -> Errand:
    step, seconds = pick.step, board.steps.seconds[pick.step.index]
    pallet = next(iter(board.register.awaited[step.source].values())).pallet
    due_s = pick.due_s + seconds.item(search.MOVE) + seconds.item(search.CHANGEOVER)
    return Errand(Handling.PICK, step.source, pallet, f"ahead.{step.index}", Stage.NEAR, due_s)
