"""`haulway station`: what stands where, and what a person has seen or done there."""

from cyclopts import App

from haulway.cli.client import LOCAL, Json, Reason, Remote, Station, print_table
from haulway.cli.commands.task import Pallet, show_task

COLUMNS = ("name", "sensing", "occupied", "pallet", "task", "outage", "closed")


def register(app: App) -> None:
    group = App(name="station", help="See and correct what stands on the stations of a running server.")
    group.command(list_stations, name="list")
    for command in (arrival, removal, read_again, reject, out_of_service, in_service):
        group.command(command)
    app.command(group)


def list_stations(*, remote: Remote = LOCAL) -> None:
    """List the stations and their pallets."""
    remote.list(remote.get("stations"), *COLUMNS)


def arrival(station: Station, pallet: Pallet, /, *, remote: Remote = LOCAL) -> None:
    """Say which pallet is on a station: where there is no sensor, or when its tag cannot be read."""
    _show(remote.post("arrivals", station=station, pallet=pallet), remote)


def removal(station: Station, /, *, remote: Remote = LOCAL) -> None:
    """Say that the pallet was taken off a station that has no sensor."""
    _show(remote.post("removals", station=station), remote)


def read_again(station: Station, /, *, remote: Remote = LOCAL) -> None:
    """Have the station's reader read the tag again."""
    _show(remote.post("stations", station, "read-again"), remote)


def reject(station: Station, /, *, to: str | None = None, remote: Remote = LOCAL) -> None:
    """Send a wrong or unknown pallet away.

    Parameters
    ----------
    to
        Where to. Without this, to the nearest reject station.
    """
    show_task(remote.post("stations", station, "reject", to=to), remote)


def out_of_service(
    station: Station, /, *, reason: Reason = "", drain: bool = False, remote: Remote = LOCAL
) -> None:
    """Send no more pallets to a station.

    Parameters
    ----------
    drain
        Let the pallet that is on it leave.
    """
    _show(remote.post("stations", station, "out-of-service", reason=reason, drain=drain), remote)


def in_service(station: Station, /, *, remote: Remote = LOCAL) -> None:
    """Put a station back in service."""
    _show(remote.post("stations", station, "in-service"), remote)


def _show(station: Json, remote: Remote) -> None:
    if not remote.prints_json(station):
        print_table([station], *COLUMNS)
