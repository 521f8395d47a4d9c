"""Small sites whose limit is known from how they are built."""

import contextlib
import io
import tomllib
from concurrent.futures import ThreadPoolExecutor

import tomli_w

from haulway.cli.main import build_app
from haulway.site.campus import Campus
from haulway.site.load import load_site
from haulway.site.task_list import ListedTask, task_list_text

TOWER = Campus(buildings=1, floors=2, vehicles=2, stations=4)
HALL = Campus(buildings=1, floors=1, vehicles=6, stations=8)
TWO_HALLS = Campus(buildings=2, floors=1, vehicles=1, stations=8, links=("bridge",))


def site_of(campus, folder, **more):
    file = campus.write(folder)
    file.write_text(tomli_w.dumps(tomllib.loads(file.read_text()) | more))
    return load_site(file)


def upstairs(count, every_s=0):
    return [
        ListedTask(f"T{at}", f"P{at}", f"B1_L1_0{at % 2 + 1}", f"B1_L2_0{at % 2 + 3}", at * every_s)
        for at in range(count)
    ]


def write_list(folder, tasks):
    file = folder / "tasks.csv"
    file.write_text(task_list_text(tasks), "utf-8")
    return file


def sim(*arguments):
    """The command in this process, which has its kernels loaded. Returns the status and what it printed."""
    # Playwright keeps a loop running in the main thread.
    with contextlib.redirect_stdout(io.StringIO()) as out, ThreadPoolExecutor(1) as thread:
        words = ["sim", *map(str, arguments)]
        status = thread.submit(build_app(), words, exit_on_error=False, result_action="return_value").result()
    return status, out.getvalue()
