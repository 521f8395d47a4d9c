"""Tasks: what a warehouse system asks for, and what an operator can do about one.

Every change is stored before it is answered.
"""

import asyncio
from collections.abc import Callable
from typing import Annotated, TypeVarTuple

import msgspec
from msgspec import Meta

from haulway.api.operation import Body, Call, Items, Limit, Page, check_fits_a_path, operation
from haulway.api.policy import ACTUATE, CONFIGURE, OBSERVE
from haulway.errors import RefusedError
from haulway.flow.interventions import Interventions
from haulway.flow.ports import TaskQuery
from haulway.flow.tasks import Direction, Leg, Priority, Task, TaskRequest, TaskStatus, Text
from haulway.flow.waiting import Link
from haulway.site.task_list import read_task_list

More = TypeVarTuple("More")

MAX_BATCH = 2000  # a batch is entered in one turn of the loop, and a stop would wait for that


class TaskView(msgspec.Struct, kw_only=True):
    id: str
    pallet: str
    source: str = msgspec.field(name="from")
    destination: str = msgspec.field(name="to")
    status: TaskStatus
    cancelling: bool  # it ends as cancelled once its pallet is set down
    priority: int
    type: Direction | None
    category: str | None
    material: str | None
    legs: list[Leg]
    location: str | None  # the station or carrier that has the pallet
    note: str | None
    waiting_for: str | None
    waiting_chain: list[Link]  # this task, the one that it waits for, and so on
    eta_unix_s: float | None
    created_unix_s: float
    placed_unix_s: float | None
    finished_unix_s: float | None


class Entered(msgspec.Struct, gc=False):
    id: str
    status: TaskStatus
    created: bool  # False for a repeat


class Batch(Body, frozen=True):
    tasks: Annotated[list[TaskRequest], Meta(min_length=1, max_length=MAX_BATCH)]


class TaskFile(Body, frozen=True):
    content: bytes  # CSV or Excel
    name: Text = "the task list"
    encoding: Text | None = None


class Search(Body, frozen=True):
    status: TaskStatus | None = None
    pallet: Text | None = None
    text: Text | None = None  # the start of a task's id or of a pallet's code
    newest_first: bool = False
    after: Text | None = None
    limit: Limit = 100


class Note(Body, frozen=True):
    reason: Text = ""


class Redirect(Body, frozen=True):
    to: Text


class Reprioritise(Body, frozen=True):
    priority: Priority


class Locate(Body, frozen=True):
    place: Text  # a station, a vehicle or a lift


@operation("POST", "tasks", ACTUATE, creates=True)
async def create_task(call: Call, body: TaskRequest) -> TaskView:
    """Asks for one pallet to be moved.

    201 once it is stored; 200 for the same id and content again; 409 for the same id with other content.
    """
    check_fits_a_path(body.id)
    [(task, call.created)] = await call.backend.dispatcher.create([body])
    return view_of(call, task)


@operation("POST", "task-batches", ACTUATE, creates=True)
async def create_tasks(call: Call, body: Batch) -> Items[Entered]:
    """Creates many tasks, all or none. Repeats are harmless, as for a single task."""
    return await _enter(call, body.tasks)


@operation("POST", "task-files", ACTUATE, creates=True)
async def import_tasks(call: Call, body: TaskFile) -> Items[Entered]:
    """Creates the tasks of a CSV or Excel file, all or none. A refusal names every faulty row."""
    call.summary = {"file": body.name}
    listed = await asyncio.to_thread(
        read_task_list, body.content, call.backend.site, name=body.name, encoding=body.encoding
    )
    if len(listed) > MAX_BATCH:
        raise RefusedError("BATCH_TOO_LARGE", f"{body.name} has {len(listed)} tasks; the most is {MAX_BATCH}")
    requests = [
        TaskRequest(
            row.id,
            row.pallet,
            row.source,
            row.destination,
            row.priority,
            row.type,
            row.category,
            row.material,
        )
        for row in listed
    ]
    try:  # constructors check nothing, and a stored task is checked when it is read back
        return await _enter(call, msgspec.convert(msgspec.to_builtins(requests), list[TaskRequest]))
    except msgspec.ValidationError as error:
        raise RefusedError("INVALID_ARGUMENT", f"{body.name}: {error}") from None


@operation("GET", "tasks", OBSERVE)
async def list_tasks(call: Call, query: Search) -> Page[TaskView]:
    """Open and ended tasks, in pages, oldest first."""
    page = await call.backend.book.page(TaskQuery(**msgspec.structs.asdict(query)))
    return Page([view_of(call, task) for task in page.items], page.next)


@operation("GET", "tasks/{id}", OBSERVE)
async def read_task(call: Call, id: str) -> TaskView:
    """One task, with its legs, what it waits for, and when it should arrive."""
    return view_of(call, await _find(call, id))


@operation("POST", "tasks/{id}/cancel", ACTUATE)
async def cancel_task(call: Call, id: str, body: Note) -> TaskView:
    """Cancels at any stage. A pallet under way is first set down, and `location` then names the place."""
    task = await _find(call, id)
    if task.status is TaskStatus.CANCELLED:  # a repeat, after an answer was lost
        return await stored_view(call, task)
    return await _change(call, id, Interventions.cancel, body.reason)


@operation("POST", "tasks/{id}/redirect", ACTUATE)
async def redirect_task(call: Call, id: str, body: Redirect) -> TaskView:
    """Sends the pallet to another station, from wherever it is."""
    return await _change(call, id, Interventions.redirect, body.to)


@operation("POST", "tasks/{id}/priority", CONFIGURE)
async def reprioritise_task(call: Call, id: str, body: Reprioritise) -> TaskView:
    """Sets the priority. A higher one goes first."""
    return await _change(call, id, Interventions.reprioritise, body.priority)


@operation("POST", "tasks/{id}/hold", ACTUATE)
async def hold_task(call: Call, id: str, body: Note) -> TaskView:
    """Keeps the pallet where it is or, if it would be in the way there, on a station nearby."""
    return await _change(call, id, Interventions.hold, body.reason)


@operation("POST", "tasks/{id}/release", ACTUATE)
async def release_task(call: Call, id: str, body: Body) -> TaskView:
    """Lets a held task go on."""
    return await _change(call, id, Interventions.release)


@operation("POST", "tasks/{id}/locate", ACTUATE)
async def locate_pallet(call: Call, id: str, body: Locate) -> TaskView:
    """Confirms where the pallet is, after it was moved by hand or a transfer was in doubt."""
    return await _change(call, id, Interventions.locate, body.place)


@operation("POST", "tasks/{id}/lost", CONFIGURE)
async def confirm_lost(call: Call, id: str, body: Note) -> TaskView:
    """Confirms that a missing pallet has left the plant. The task ends as cancelled."""
    return await _change(call, id, Interventions.confirm_lost, body.reason)


def view_of(call: Call, task: Task) -> TaskView:
    waiting = call.backend.dispatcher.explain(task.id)
    return TaskView(
        id=task.id,
        pallet=task.pallet,
        source=task.source,
        destination=task.destination,
        status=task.status,
        cancelling=waiting.cancelling,
        priority=task.priority,
        type=task.type,
        category=task.category,
        material=task.material,
        legs=task.legs,
        location=task.location,
        note=task.note,
        waiting_for=waiting.sentence,
        waiting_chain=waiting.chain,
        eta_unix_s=waiting.eta_unix_s,
        created_unix_s=task.created_unix_s,
        placed_unix_s=task.placed_unix_s,
        finished_unix_s=task.finished_unix_s,
    )


async def stored_view(call: Call, task: Task) -> TaskView:
    await call.backend.dispatcher.stored()
    return view_of(call, task)


async def _enter(call: Call, requests: list[TaskRequest]) -> Items[Entered]:
    call.summary = {"tasks": [request.id for request in requests]}
    for request in requests:
        check_fits_a_path(request.id)
    tasks = await call.backend.dispatcher.create(requests)
    call.created = any(is_new for _, is_new in tasks)
    return Items([Entered(task.id, task.status, is_new) for task, is_new in tasks])


async def _find(call: Call, task_id: str) -> Task:
    task = call.backend.dispatcher.open_tasks.get(task_id)
    if task is None and "\0" not in task_id:  # PostgreSQL cannot even be asked for that
        task = (await call.backend.book.find([task_id])).get(task_id)
    if task is None:
        raise RefusedError("TASK_NOT_FOUND", f"there is no task {task_id!r}")
    return task


async def _change(
    call: Call, task_id: str, how: Callable[[Interventions, str, *More], Task], *more: *More
) -> TaskView:
    task, flow = await _find(call, task_id), await call.flow()
    if task.ended:  # flow knows only open tasks, and would call this one unknown
        raise RefusedError("TASK_ENDED", f"task {task_id} is {task.status}")
    return await stored_view(call, how(flow, task_id, *more))
