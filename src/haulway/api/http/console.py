"""The console's own routes: its files, its live feed, floor plans, and the export of tasks."""

import asyncio
import codecs
import hashlib
from collections.abc import AsyncIterator
from datetime import UTC, datetime
from functools import cache
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl

import msgspec
from litestar import Request, get
from litestar.exceptions import NotFoundException
from litestar.response import Stream
from litestar.response.base import ASGIResponse
from litestar.types import ControllerRouterHandler

import haulway
from haulway.api.backend import Backend
from haulway.api.http.guard import guarded
from haulway.api.http.routes import NO_STORE, read_query
from haulway.api.live import LiveFeed
from haulway.api.operation import ROOT, Body
from haulway.api.policy import OBSERVE, PUBLIC
from haulway.api.usage import UsageMeter
from haulway.errors import RefusedError
from haulway.flow.ports import TaskBook, TaskPage, TaskQuery
from haulway.flow.tasks import Task, TaskStatus, Text
from haulway.site.problems import read_limited
from haulway.site.table import csv_text

AnyRequest = Request[Any, Any, Any]

FOLDER = Path(haulway.__file__).parent / "console"
# Not from `mimetypes`: that asks the system, and some call a script plain text, which no browser then runs.
PAGE_TYPES = {".html": "text/html", ".js": "text/javascript", ".css": "text/css", ".woff2": "font/woff2"}
IMAGE_TYPES = {
    ".svg": "image/svg+xml",
    ".jpg": "image/jpeg",
    **{f".{kind}": f"image/{kind}" for kind in ("png", "jpeg", "webp", "gif", "bmp")},
}
MAX_PLAN_BYTES = 32 << 20
# A drawing comes from outside, and may hold a script. Opened by itself, it must not act as our page.
PLAN_POLICY = "default-src 'none'; style-src 'unsafe-inline'; img-src data:; frame-ancestors 'none'; sandbox"
EXPORT_PAGE = 200  # written in one turn of the loop
EXPORT_HEADER = (
    "task pallet from to priority type category material status location note created placed finished"
)


class PlanQuery(Body, frozen=True):
    map: str


class Export(Body, frozen=True):
    status: TaskStatus | None = None
    text: Text | None = None


def console_routes(backend: Backend, usage: UsageMeter) -> list[ControllerRouterHandler]:
    feed = LiveFeed(backend, usage)

    @get(f"{ROOT}/live", opt=guarded("read_live", OBSERVE))
    async def read_live(request: AnyRequest) -> ASGIResponse:
        held_tags = dict(parse_qsl(request.scope["query_string"].decode("latin-1"), keep_blank_values=True))
        body = msgspec.json.encode(feed.frame(held_tags))
        return ASGIResponse(body=body, media_type="application/json", headers=NO_STORE)

    @get(f"{ROOT}/floor-plan", opt=guarded("read_floor_plan", OBSERVE))
    async def read_floor_plan(request: AnyRequest) -> ASGIResponse:
        name = read_query(request, PlanQuery).map
        if name not in backend.site.floor_plans:
            raise RefusedError("PLAN_NOT_FOUND", f"the map {name!r} has no floor plan")
        path = Path(backend.site.floor_plans[name].image)
        if path.suffix.lower() not in IMAGE_TYPES:
            raise RefusedError("BAD_PLAN", f"{path.name} is none of {', '.join(IMAGE_TYPES)}")
        return ASGIResponse(
            body=await asyncio.to_thread(read_limited, path, MAX_PLAN_BYTES),
            media_type=IMAGE_TYPES[path.suffix.lower()],
            headers={"content-security-policy": PLAN_POLICY, "cache-control": "private, no-cache"},
        )

    @get(f"{ROOT}/task-export", opt=guarded("export_tasks", OBSERVE))
    async def export_tasks(request: AnyRequest) -> Stream:
        wanted = read_query(request, Export)
        query = TaskQuery(status=wanted.status, text=wanted.text, limit=EXPORT_PAGE)
        return Stream(
            _export(backend.book, query, await backend.book.page(query)),
            media_type="text/csv",
            headers={"content-disposition": 'attachment; filename="tasks.csv"', **NO_STORE},
        )

    return [read_console, read_live, read_floor_plan, export_tasks]


@get(["/", "/console/{file:path}"], opt=guarded("read_console", PUBLIC))
async def read_console(request: AnyRequest) -> ASGIResponse:
    """The same for every site, so it needs no sign-in: it is what asks for one."""
    file = _files().get(request.path_params.get("file", "/index.html"))
    if file is None:
        raise NotFoundException
    body, media_type, tag = file
    headers = {"etag": tag, "cache-control": "no-cache"}
    if request.headers.get("if-none-match") == tag:
        return ASGIResponse(status_code=304, headers=headers)
    return ASGIResponse(body=body, media_type=media_type, headers=headers)


@cache
def _files() -> dict[str, tuple[bytes, str, str]]:
    """A request picks from this list, and so can never name a path on the disk."""
    files, types = {}, PAGE_TYPES | IMAGE_TYPES
    for path in FOLDER.rglob("*"):
        if path.suffix in types:
            body = path.read_bytes()
            tag = f'"{hashlib.sha256(body).hexdigest()[:16]}"'
            files[f"/{path.relative_to(FOLDER).as_posix()}"] = body, types[path.suffix], tag
    return files


async def _export(book: TaskBook, query: TaskQuery, page: TaskPage) -> AsyncIterator[bytes]:
    yield codecs.BOM_UTF8 + csv_text([EXPORT_HEADER.split()]).encode()  # by that mark Excel knows UTF-8
    while True:
        yield csv_text(map(_row, page.items)).encode()
        if page.next is None:
            return
        page = await book.page(TaskQuery(query.status, text=query.text, after=page.next, limit=query.limit))


def _row(task: Task) -> list[object]:
    times_s = task.created_unix_s, task.placed_unix_s, task.finished_unix_s
    return [
        *(task.id, task.pallet, task.source, task.destination, task.priority),
        *(task.type, task.category, task.material, task.status, task.location, task.note),
        *(at_s and datetime.fromtimestamp(at_s, UTC).isoformat(timespec="seconds") for at_s in times_s),
    ]
