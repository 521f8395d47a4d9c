"""`haulway device`: the state of vehicles and machines, their service, and moves by hand."""

from typing import Annotated

from cyclopts import App, Parameter

from haulway.cli.client import LOCAL, Json, Remote, Station, print_table

Device = Annotated[str, Parameter(help="As `haulway device list` names it.")]


def register(app: App) -> None:
    group = App(name="device", help="See, service and commission the devices of a running server.")
    group.command(list_devices, name="list")
    for command in (carriers, out_of_service, in_service, reset_fault, plcs, signals, call):
        group.command(command)
    app.command(group)


def list_devices(*, remote: Remote = LOCAL) -> None:
    """List every device as the safety gate sees it."""
    answer = remote.get("devices")
    if not remote.prints_json(answer):
        _print_devices(answer["items"])


def carriers(*, remote: Remote = LOCAL) -> None:
    """List vehicles, lifts and conveyors, with their pallets and what they wait for."""
    remote.list(remote.get("carriers"), "name", "kind", "available", "outage", "pallets", "waiting_for")


def out_of_service(
    name: Device, /, *, reason: str, drain: bool = False, secured: bool = False, remote: Remote = LOCAL
) -> None:
    """Give a device no more commands. This does not stop it.

    Parameters
    ----------
    reason
        For everyone who wonders why.
    drain
        Let it deliver the pallets that it has.
    secured
        You have made sure on the spot that it cannot move, so it need no longer prove a stop. This needs
        the right to recover.
    """
    _show(remote.post("devices", name, "out-of-service", reason=reason, drain=drain, secured=secured), remote)


def in_service(name: Device, /, *, remote: Remote = LOCAL) -> None:
    """Put a device back in service."""
    _show(remote.post("devices", name, "in-service"), remote)


def reset_fault(name: Device, /, *, remote: Remote = LOCAL) -> None:
    """Reset the fault of a lift or a conveyor."""
    _show(remote.post("devices", name, "reset-fault"), remote)


def plcs(*, remote: Remote = LOCAL) -> None:
    """List the PLCs, and whether they answer."""
    remote.list(remote.get("plcs"), "name", "url", "online", "why")


def signals(name: str | None = None, /, *, remote: Remote = LOCAL) -> None:
    """Show the live PLC signals of one device or station, or of all."""
    remote.list(remote.get("signals", device=name), "device", "signal", "direction", "address", "value")


def call(lift: Device, station: Station, /, *, remote: Remote = LOCAL) -> None:
    """Call a lift that has no work to a landing."""
    remote.say(remote.post("lifts", lift, "call", station=station), f"{lift} is called to {station}.")


def _show(device: Json, remote: Remote) -> None:
    if not remote.prints_json(device):
        _print_devices([device])


def _print_devices(devices: list[Json]) -> None:
    rows = ({**each, "blockers": [blocker["detail"] for blocker in each["blockers"]]} for each in devices)
    print_table(rows, "name", "kind", "state", "health", "age_s", "held", "blockers")
