"""`haulway fleet` and `haulway lane`: the vehicles of a running server, and where they may drive."""

from typing import Annotated

from cyclopts import App, Parameter

from haulway.cli.client import LOCAL, Json, Reason, Remote, cell, print_fields, print_table

Several = Annotated[list[str] | None, Parameter(consume_multiple=True)]
Serial = Annotated[str, Parameter(help="The vehicle's serial number.")]


def register(app: App) -> None:
    fleet = App(name="fleet", help="See and steer the vehicles of a running server.")
    fleet.command(list_vehicles, name="list")
    for command in (show, messages, send, release, charge, pause, resume, position, gone):
        fleet.command(command)
    lane = App(name="lane", help="Close and open lanes and areas of a running server.")
    lane.command(list_closures, name="list")
    lane.command(close)
    lane.command(open_lanes, name="open")
    app.command(fleet)
    app.command(lane)


def list_vehicles(*, remote: Remote = LOCAL) -> None:
    """List the vehicles, with where they are and what they wait for."""
    columns = "serial", "doing", "node", "goal", "pallet", "battery_percent", "waiting_for"
    remote.list(remote.get("vehicles"), *columns)


def show(name: Serial, /, *, remote: Remote = LOCAL) -> None:
    """Show all that is known of one vehicle."""
    vehicle = remote.get("vehicles", name)
    if not remote.prints_json(vehicle):
        print_fields(vehicle, *vehicle)


def messages(name: Serial, /, *, remote: Remote = LOCAL) -> None:
    """Show the latest VDA 5050 messages to and from a vehicle."""
    answer = remote.get("vehicles", name, "messages")
    if not remote.prints_json(answer):
        for each in answer["items"]:
            way, fault = (
                "to" if each["to_vehicle"] else "from",
                f" ({each['fault']})" if each["fault"] else "",
            )
            at = cell(each["at_unix_s"], "at_unix_s")
            print(cell(f"{at} {way} {name} {each['topic']}{fault} {each['payload']}"))


def send(
    name: Serial, node: Annotated[str, Parameter(help="The node's id.")], /, *, remote: Remote = LOCAL
) -> None:
    """Send a vehicle to a node, where it stays while it has no work."""
    remote.say(remote.post("vehicles", name, "send", node=node), f"{name} is sent to {node}.")


def release(name: Serial, /, *, remote: Remote = LOCAL) -> None:
    """Let a vehicle that was sent somewhere park where it likes again."""
    remote.say(remote.post("vehicles", name, "send"), f"{name} is free to park.")


def charge(name: Serial, /, *, remote: Remote = LOCAL) -> None:
    """Send a vehicle to the nearest free charger."""
    remote.say(remote.post("vehicles", name, "charge"), f"{name} is sent to charge.")


def pause(name: Serial, /, *, remote: Remote = LOCAL) -> None:
    """Pause a vehicle. It keeps its order and its lanes."""
    remote.say(remote.post("vehicles", name, "pause"), f"{name} is paused.")


def resume(name: Serial, /, *, remote: Remote = LOCAL) -> None:
    """Let a paused vehicle go on."""
    remote.say(remote.post("vehicles", name, "resume"), f"{name} is not paused any more.")


def position(
    name: Serial,
    node: str | None = None,
    /,
    *,
    map: str | None = None,
    x: float | None = None,
    y: float | None = None,
    theta_deg: float | None = None,
    remote: Remote = LOCAL,
) -> None:
    """Tell a standing vehicle where it is: on a node, or at a map, x and y.

    Parameters
    ----------
    node
        The id of the node that it stands on.
    map
        The map that it stands on.
    x
        In metres.
    y
        In metres.
    theta_deg
        Its heading, counter-clockwise from the x axis. Needed if the vehicle has lost it.
    """
    answer = remote.post("vehicles", name, "position", node=node, map=map, x=x, y=y, theta_deg=theta_deg)
    remote.say(answer, f"{name} has taken the position. {answer['waiting_for'] or ''}".rstrip())


def gone(
    name: Serial,
    /,
    *more: Annotated[str, Parameter(help="Further vehicles.")],
    reason: Reason,
    remote: Remote = LOCAL,
) -> None:
    """Confirm that vehicles which report no place are off the lanes and cannot drive onto them."""
    for each in (name, *more):
        remote.say(remote.post("vehicles", each, "gone", reason=reason), f"The lanes of {each} are free.")


def list_closures(*, remote: Remote = LOCAL) -> None:
    """List the closed lanes."""
    remote.list(remote.get("closures"), "name", "edges", "nodes")


def close(
    name: str,
    /,
    *,
    edge: Several = None,
    node: Several = None,
    area: str | None = None,
    one_way: bool = False,
    remote: Remote = LOCAL,
) -> None:
    """Close edges, nodes or an area. A vehicle still drives the base that it has.

    Parameters
    ----------
    name
        Say why in it. It is also what opens them again.
    edge
        The ids of the edges.
    node
        The ids of the nodes.
    area
        An area of the site file.
    one_way
        Leave the opposite direction of each edge open.
    """
    closure: Json = remote.post("closures", name=name, edges=edge, nodes=node, area=area, one_way=one_way)
    if not remote.prints_json(closure):
        print_table([closure], "name", "edges", "nodes")


def open_lanes(
    name: Annotated[str, Parameter(help="As `haulway lane list` shows it.")], /, *, remote: Remote = LOCAL
) -> None:
    """End a closure."""
    remote.say(remote.post("closures", name, "open"), f"The closure {name} has ended.")
