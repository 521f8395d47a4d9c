"""`haulway init`: a working site for someone who has no layout yet."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Literal, get_args

from cyclopts import App

from haulway.errors import InputError

if TYPE_CHECKING:
    from haulway.site.campus import Campus

QUESTIONS = {
    "buildings": "How many buildings",
    "floors": "How many floors in each",
    "hoists": "How many hoists in each",
    "vehicles": "How many vehicles on each floor",
}


def register(app: App) -> None:
    app.command(init)


def init(
    folder: Path,
    /,
    *,
    buildings: int | None = None,
    floors: int | None = None,
    hoists: int | None = None,
    vehicles: int | None = None,
    stations: int = 6,
    link: tuple[Literal["bridge", "corridor", "conveyors"], ...] = ("bridge", "corridor"),
    batteries: bool = False,
    tasks: int = 100,
    seed: int = 0,
    tls: bool = False,
    host: tuple[str, ...] = (),
    admin: str = "admin",
) -> None:
    """Write a working site, with task lists, from a few answers.

    Parameters
    ----------
    folder
        Where to write it. No file is replaced.
    buildings
        How many buildings. A terminal is asked for this and the next three; otherwise 3.
    floors
        Floors in each building; otherwise 5.
    hoists
        Hoists in each building; otherwise 1.
    vehicles
        Vehicles on each floor; otherwise 2. The floor that links the buildings gets more.
    stations
        Stations on each floor.
    link
        How neighbouring buildings are linked, from west to east. May be repeated.
    batteries
        Give the vehicles batteries, and each floor a charger.
    tasks
        Tasks in each list.
    seed
        Varies the layout and the lists.
    tls
        Also set up TLS, sign-in by token and a first safety administrator.
    host
        With --tls, a name or address under which clients reach the server. May be repeated.
    admin
        With --tls, the name of the safety administrator.
    """
    from haulway.site.campus import Campus

    if host and not tls:
        raise InputError("--host is for the certificate, so it needs --tls")
    if tls:
        from haulway.api.provision import check_names

        check_names(host, admin)
    buildings, floors, hoists, vehicles = (
        _ask(QUESTIONS[key], getattr(Campus, key)) if given is None else given
        for key, given in zip(QUESTIONS, (buildings, floors, hoists, vehicles), strict=True)
    )
    name = folder.resolve().name or "Site"
    site = _write(
        Campus(buildings, floors, hoists, vehicles, stations, link, batteries, seed, name), folder, tasks
    )
    if tls:
        _secure(site, host, admin)
    print(f"Try it: haulway sim {site} {folder / 'mixed.csv'}")


def _write(campus: "Campus", folder: Path, tasks: int) -> Path:
    from haulway.site.campus import Load
    from haulway.site.sheets import MAX_ROWS
    from haulway.site.task_list import task_list_text
    from haulway.site.writing import SITE, site_texts, write_new

    if not 1 <= tasks < MAX_ROWS:
        raise InputError(f"--tasks must be 1 to {MAX_ROWS - 1}, not {tasks}")
    document, roadmap = campus.draw()
    lists = {f"{load}.csv": task_list_text(campus.tasks(load, tasks, campus.seed)) for load in get_args(Load)}
    write_new(folder, site_texts(document, roadmap) | lists)
    count = sum(len(fleet["vehicles"]) for fleet in document["fleet"])
    print(f"Wrote {folder / SITE} with {len(roadmap.docks)} stations and {count} vehicles.")
    print(f"Task lists beside it: {', '.join(lists)}.")
    return folder / SITE


def _ask(question: str, default: int) -> int:
    if not sys.stdin.isatty():
        return default
    from rich.prompt import IntPrompt

    return IntPrompt.ask(question, default=default)


def _secure(site_file: Path, hosts: tuple[str, ...], admin: str) -> None:
    import tomli_w

    from haulway.api.provision import secure_site

    access, secret = secure_site(site_file.parent, hosts=hosts, admin=admin)
    with site_file.open("a", encoding="utf-8") as file:
        file.write("\n" + tomli_w.dumps({"access": access}))
    print(f"The token of the safety administrator {admin!r} is shown only this once:\n\n    {secret}\n")
