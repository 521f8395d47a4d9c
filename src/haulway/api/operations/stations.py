"""Stations and alarms: what people see and do where pallets stand."""

from haulway.api.operation import Body, Call, Items, operation
from haulway.api.operations.tasks import TaskView, stored_view
from haulway.api.policy import ACTUATE, CONFIGURE, OBSERVE
from haulway.errors import RefusedError
from haulway.flow.alarms import Alarm
from haulway.flow.tasks import Code, Text
from haulway.flow.views import StationView
from haulway.site.problems import unknown


class Removal(Body, frozen=True):
    station: Text


class Arrival(Removal, frozen=True):
    pallet: Code


class Reject(Body, frozen=True):
    to: Text | None = None  # the nearest reject station, if left out


class StationOutage(Body, frozen=True):
    reason: Text = ""
    drain: bool = False  # let the pallet that is on it leave


@operation("GET", "stations", OBSERVE)
async def list_stations(call: Call) -> Items[StationView]:
    """Every station, with its pallet and its bookings."""
    return Items(call.backend.dispatcher.stations())


@operation("POST", "arrivals", ACTUATE)
async def report_arrival(call: Call, body: Arrival) -> StationView:
    """Says which pallet is on a station: a scan where there is no sensor, or a tag keyed in."""
    (await call.flow()).arrival(body.station, body.pallet)
    return await _stored_view(call, body.station)


@operation("POST", "removals", ACTUATE)
async def report_removal(call: Call, body: Removal) -> StationView:
    """Says that the pallet was taken off a station that has no sensor."""
    (await call.flow()).removal(body.station)
    return await _stored_view(call, body.station)


@operation("POST", "stations/{name}/read-again", CONFIGURE)
async def read_tag_again(call: Call, name: str, body: Body) -> StationView:
    """Asks the station's reader to read the tag again."""
    (await call.flow()).read_again(_known(call, name))
    return await _stored_view(call, name)


@operation("POST", "stations/{name}/reject", ACTUATE, creates=True)
async def reject_pallet(call: Call, name: str, body: Reject) -> TaskView:
    """Makes a task that takes a wrong or unknown pallet to a reject station."""
    task = (await call.flow()).reject(_known(call, name), body.to)
    call.created = True
    return await stored_view(call, task)


@operation("POST", "stations/{name}/out-of-service", CONFIGURE)
async def take_station_out(call: Call, name: str, body: StationOutage) -> StationView:
    """No more pallets go to the station. Flow goes round it, or waits and says so."""
    (await call.flow()).set_outage(_known(call, name), "draining" if body.drain else "out_of_service")
    return await _stored_view(call, name)


@operation("POST", "stations/{name}/in-service", ACTUATE)
async def return_station(call: Call, name: str, body: Body) -> StationView:
    """Puts a station back in service."""
    (await call.flow()).set_outage(_known(call, name), None)
    return await _stored_view(call, name)


@operation("GET", "alarms", OBSERVE)
async def list_alarms(call: Call) -> Items[Alarm]:
    """The active alarms, oldest first. Each clears by itself once its cause is gone."""
    return Items(call.backend.dispatcher.alarms.active)


@operation("POST", "alarms/{id}/acknowledge", CONFIGURE)
async def acknowledge_alarm(call: Call, id: str, body: Body) -> Alarm:
    """Says that the caller is seeing to it."""
    alarm = call.backend.dispatcher.alarms.acknowledge(id, call.principal)
    await call.backend.dispatcher.stored()
    return alarm


def _known(call: Call, name: str) -> str:
    if name not in call.backend.site.stations:
        raise RefusedError("STATION_NOT_FOUND", unknown("station", name, call.backend.site.stations))
    return name


async def _stored_view(call: Call, name: str) -> StationView:
    await call.backend.dispatcher.stored()
    return call.backend.dispatcher.station(name)
