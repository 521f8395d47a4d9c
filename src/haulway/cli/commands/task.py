"""`haulway task`: create, follow and change the tasks of a running server."""

import base64
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import App, Parameter, validators

from haulway.cli.client import LOCAL, Json, Reason, Remote, Station, print_fields, print_table
from haulway.errors import InputError

Status = Literal["pending", "running", "held", "done", "cancelled"]
TaskId = Annotated[str, Parameter(help="As `haulway task list` shows it.")]
Pallet = Annotated[str, Parameter(help="What the pallet's tag or barcode reads.")]
Priority = Annotated[
    int,
    Parameter(
        help="From -1000 to 1000. A higher one goes first.", validator=validators.Number(gte=-1000, lte=1000)
    ),
]
MAX_PAGE = 1000


def register(app: App) -> None:
    group = App(name="task", help="Create, follow and change the tasks of a running server.")
    for command in (create, show, cancel, redirect, priority, hold, release, locate, lost):
        group.command(command)
    group.command(import_file, name="import")
    group.command(list_tasks, name="list")
    app.command(group)


def create(
    id: str,
    pallet: Pallet,
    source: str,
    destination: str,
    /,
    *,
    priority: Priority = 0,
    type: Literal["inbound", "outbound"] | None = None,
    category: str | None = None,
    material: str | None = None,
    remote: Remote = LOCAL,
) -> None:
    """Ask for a pallet to be moved. The same command again changes nothing.

    Parameters
    ----------
    id
        A name for the task, never used for another.
    source
        The station that it starts from.
    destination
        The station that it goes to.
    type
        Only stored.
    category
        Only stored.
    material
        Only stored.
    """
    fields = {"from": source, "to": destination, "type": type, "category": category, "material": material}
    show_task(remote.post("tasks", id=id, pallet=pallet, priority=priority, **fields), remote)


def import_file(file: Path, /, *, encoding: str | None = None, remote: Remote = LOCAL) -> None:
    """Create the tasks of a CSV or Excel file, all or none.

    Parameters
    ----------
    encoding
        Of a CSV file that is not in UTF-8, such as gb18030.
    """
    try:
        content = base64.b64encode(file.read_bytes()).decode()
    except OSError as error:
        raise InputError(f"{file}: {error.strerror}") from error
    answer = remote.post("task-files", content=content, name=file.name, encoding=encoding)
    created = sum(each["created"] for each in answer["items"])
    known = len(answer["items"]) - created
    repeats = f"; {known} {'was' if known == 1 else 'were'} known already" if known else ""
    remote.say(answer, f"Created {created} task{'s' * (created != 1)}{repeats}.")


def list_tasks(
    *,
    status: Status | None = None,
    pallet: str | None = None,
    text: str | None = None,
    limit: Annotated[int, Parameter(validator=validators.Number(gte=1))] = 50,
    remote: Remote = LOCAL,
) -> None:
    """List tasks, newest first.

    Parameters
    ----------
    status
        Only the tasks with this status.
    pallet
        Only the tasks of this pallet.
    text
        Only those whose id or pallet starts with this.
    limit
        How many at most.
    """
    items: list[Json] = []
    after = None
    while len(items) < limit:
        count = min(limit - len(items), MAX_PAGE)
        page = remote.get(
            "tasks", status=status, pallet=pallet, text=text, newest_first=True, limit=count, after=after
        )
        items += page["items"]
        if not (after := page["next"]):
            break
    columns = ("id", "pallet", "from", "to", "status", "location", "eta_unix_s", "waiting_for")
    remote.list({"items": items, "next": after}, *columns)


def show(id: TaskId, /, *, remote: Remote = LOCAL) -> None:
    """Show a task, its legs and what it waits for."""
    show_task(remote.get("tasks", id), remote)


def cancel(id: TaskId, /, *, reason: Reason = "", remote: Remote = LOCAL) -> None:
    """Cancel a task. A pallet under way is first set down at a safe place."""
    show_task(remote.post("tasks", id, "cancel", reason=reason), remote)


def redirect(id: TaskId, destination: Station, /, *, remote: Remote = LOCAL) -> None:
    """Send a task's pallet to another station."""
    show_task(remote.post("tasks", id, "redirect", to=destination), remote)


def priority(id: TaskId, priority: Priority, /, *, remote: Remote = LOCAL) -> None:
    """Set a task's priority."""
    show_task(remote.post("tasks", id, "priority", priority=priority), remote)


def hold(id: TaskId, /, *, reason: Reason = "", remote: Remote = LOCAL) -> None:
    """Hold a task until it is released."""
    show_task(remote.post("tasks", id, "hold", reason=reason), remote)


def release(id: TaskId, /, *, remote: Remote = LOCAL) -> None:
    """Let a held task go on."""
    show_task(remote.post("tasks", id, "release"), remote)


def locate(id: TaskId, place: str, /, *, remote: Remote = LOCAL) -> None:
    """Confirm that a task's pallet is on this station, vehicle or lift. The task goes on from there."""
    show_task(remote.post("tasks", id, "locate", place=place), remote)


def lost(id: TaskId, /, *, reason: Reason = "", remote: Remote = LOCAL) -> None:
    """Confirm that a task's missing pallet has left the plant."""
    show_task(remote.post("tasks", id, "lost", reason=reason), remote)


def show_task(task: Json, remote: Remote) -> None:
    if remote.prints_json(task):
        return
    facts = ("id", "pallet", "from", "to", "status", "priority", "location", "note", "waiting_for")
    shown = task | {"status": "cancelling"} if task["cancelling"] else task
    print_fields(shown, *facts, "eta_unix_s", "finished_unix_s")
    if task["legs"]:
        print()
        print_table(task["legs"], "order", "carrier", "vehicle", "from", "to", "status")
