"""The console with 500 vehicles: its frame rate, and what open consoles cost dispatch.

The server is the real one, with its store, in a process of its own. Its 500 simulated vehicles are on links in
memory, and drive round 50 rings on one map, in real time.

- Frames: Chromium without a GPU shows all vehicles at 1920 x 1080, while four tasks come in each second. A
  frame counts when the vehicles are drawn.
- Dispatch: the time from sending a task until its vehicle is told to fetch the pallet. The twenty consoles
  make the overview's requests at its pace. The stalled one asks for everything, and reads nothing. The three
  cases take turns, so that each meets the same plant.
"""

import asyncio
import contextlib
import http.client
import itertools
import multiprocessing
import os
import socket
import statistics
import threading
import time
from pathlib import Path
from urllib.parse import urlencode

import harness
import httpx
import msgspec
from msgspec.structs import replace
from playwright.sync_api import sync_playwright

from haulway.apps.plant import SimulatedPlant
from haulway.apps.process import settle_in
from haulway.site.campus import Campus
from haulway.site.load import load_site
from haulway.site.roadmap import Roadmap
from haulway.site.writing import SITE, site_texts, write_new
from tests.console.rig import Plant, launch

RINGS, VEHICLES_A_RING, COLUMNS = 50, 10, 6
POSITION_S = 0.5  # between a driving vehicle's reports
FRAMES_S = 5
ROUNDS, TASKS_A_ROUND = 4, 12
OVERVIEW = ("safety", "alarms", "vehicles", "stations", "tasks", "carriers")
COUNT_FRAMES = """async (seconds) => {
  const { topics } = await import("/console/core/live.js");
  const pen = document.querySelectorAll("canvas")[1].getContext("2d");
  const reset = pen.reset.bind(pen);
  let [frames, updates, moved, last] = [0, 0, new Set(), topics.vehicles.value];
  pen.reset = () => (frames++, reset());
  const end = topics.vehicles.watch((vehicles) => {
    updates++;
    vehicles.forEach((one, at) => (one.x !== last[at].x || one.y !== last[at].y) && moved.add(one.name));
  });
  const post = (route, body) => fetch(`/api/v1/${route}`, { method: "POST", body: JSON.stringify(body) });
  const ids = [];
  const ordering = setInterval(() => {
    const [id, ring] = [crypto.randomUUID(), `B1_L${ids.length + 1}`];
    ids.push(id);
    post("tasks", { id, pallet: id, from: `${ring}_04`, to: `${ring}_09` });
  }, 250);
  const began = performance.now();
  await new Promise((resolve) => setTimeout(resolve, seconds * 1000));
  end();
  const took = (performance.now() - began) / 1000;
  const result = [frames / took, updates / took, last.length, moved.size];
  clearInterval(ordering);
  await Promise.all(ids.map((id) => post(`tasks/${id}/cancel`, {})));
  return result;
}"""


def rings_of(roadmap: Roadmap) -> dict[str, str]:
    """For each node of a ring, the next one. Spurs run both ways."""
    pairs = {(edge.start, edge.end) for edge in roadmap.edges.values()}
    return {start: end for start, end in pairs if (end, start) not in pairs}


def ahead(following: dict[str, str], node: str, steps: int) -> str:
    return ahead(following, following[node], steps - 1) if steps else node


def write_site(folder: Path) -> Path:
    """The floors of one tall building, laid side by side, with the vehicles spread out on their rings."""
    document, tower = Campus(buildings=1, floors=RINGS, vehicles=VEHICLES_A_RING, stations=14).draw()
    width_m, following = max(node.x for node in tower.nodes.values()) + 6, rings_of(tower)

    def laid_out(node):
        row, column = divmod(int(node.map[1:]) - 1, COLUMNS)
        return replace(node, map="hall", x=node.x + column * width_m, y=node.y + row * 24)

    first = {tower.nodes[node].map: node for node in sorted(following)}
    for number, vehicle in enumerate(document["fleet"][0]["vehicles"]):
        on_ring = first[tower.nodes[vehicle["start"]].map]
        vehicle["start"] = ahead(following, on_ring, number % VEHICLES_A_RING * 4)
    nodes = {name: laid_out(node) for name, node in tower.nodes.items()}
    docks = {name: replace(dock, position=None) for name, dock in tower.docks.items()}
    del document["lift"]
    write_new(folder, site_texts(document, Roadmap(nodes, tower.edges, docks)))
    return folder / SITE


def stream_positions(simulated: SimulatedPlant) -> None:
    """On a link in memory, a vehicle would report only at nodes."""
    for serial, vehicle in simulated.floor.vehicles.items():
        simulated.links[serial].real = True
        vehicle.controller.config = replace(vehicle.controller.config, visualization_period_s=POSITION_S)


def keep_driving(plant: Plant, following: dict[str, str]) -> None:
    for view in plant.backend.vehicles():
        if view.doing == "idle" and view.node:
            on_ring = (
                plant.site.roadmap.leaving[view.node][0].end if view.node not in following else view.node
            )
            plant.backend.fleet.send(view.serial, ahead(following, on_ring, 22))


def serve(folder: Path, pipe) -> None:
    site = load_site(write_site(folder))
    with Plant(site, folder, 1, stream_positions) as plant:
        while not plant.on_loop(lambda: plant.control.gate.dispatching):
            time.sleep(0.1)
        following = rings_of(site.roadmap)
        plant.on_loop(lambda: (settle_in(), keep_driving(plant, following)))
        pipe.send(plant.url)
        while True:
            if not pipe.poll(1):
                plant.on_loop(lambda: keep_driving(plant, following))
            elif pipe.recv() == "cpu":
                pipe.send(plant.on_loop(time.thread_time))
            else:
                return


def measure_frames(url: str) -> None:
    with sync_playwright() as playwright, contextlib.closing(launch(playwright)) as browser:
        page = browser.new_page(viewport={"width": 1920, "height": 1080})
        session = browser.new_browser_cdp_session()

        def cpu_s() -> float:
            return sum(one["cpuTime"] for one in session.send("SystemInfo.getProcessInfo")["processInfo"])

        for name in ("map", "overview"):
            page.goto(f"{url}/#/{name}")
            page.locator(f".{name}-page canvas").last.wait_for(timeout=120_000)
            page.wait_for_timeout(2000)
            began_cpu_s = cpu_s()
            fps, updates, vehicles, moved = page.evaluate(COUNT_FRAMES, FRAMES_S)
            frame_ms = (cpu_s() - began_cpu_s) * 1000 / (fps * FRAMES_S)
            print(
                f"{name:9} {fps:5.1f} fps (target 50 or more): {vehicles} vehicles, {moved} of them moving, "
                f"{updates:.1f} updates a second; a frame takes the browser {frame_ms:.1f} ms of CPU"
            )


class Part(msgspec.Struct):
    tag: str


class Frame(msgspec.Struct):
    again_in_s: float
    now_unix_s: float
    parts: dict[str, Part]


def console(port: int, number: int) -> None:
    link = http.client.HTTPConnection("127.0.0.1", port)

    def read(route: str, query: dict[str, object]) -> bytes:
        link.request("GET", f"/api/v1/{route}?{urlencode(query)}")
        return link.getresponse().read()

    tags, figures_due_s = dict.fromkeys(OVERVIEW, "-"), time.monotonic() + number / 4
    while True:
        frame = msgspec.json.decode(read("live", tags), type=Frame)
        tags |= {name: part.tag for name, part in frame.parts.items()}
        if time.monotonic() >= figures_due_s:
            figures_due_s += 5
            read("figures", {"since_unix_s": frame.now_unix_s - 3600})
        time.sleep(max(frame.again_in_s, 0.1))


def stalled_console(port: int, number: int) -> None:
    request = (
        f"GET /api/v1/live?{urlencode(dict.fromkeys(OVERVIEW, '-'))} HTTP/1.1\r\nHost: localhost\r\n\r\n"
    )
    with socket.socket() as link:
        link.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
        link.connect(("127.0.0.1", port))
        link.sendall(request.encode() * 100)
        threading.Event().wait()


def run_consoles(kinds, port: int) -> None:
    threading.excepthook = lambda failure: os._exit(1)
    for number, kind in enumerate(kinds):
        threading.Thread(target=kind, args=(port, number), daemon=True).start()
    threading.Event().wait()


async def dispatch_ms(client: httpx.AsyncClient, number: int) -> float:
    name, ring = f"T{number}", f"B1_L{number % RINGS + 1}"
    cursor = (await client.get("events", params={"after": "latest"})).json()["next"]
    sent_s = time.time()
    task = {"id": name, "pallet": name, "from": f"{ring}_0{number // RINGS % 3 + 1}", "to": f"{ring}_06"}
    (await client.post("tasks", json=task)).raise_for_status()
    while True:
        page = (await client.get("events", params={"after": cursor, "wait_s": 30})).json()
        cursor = page["next"]
        for event in page["items"]:
            if (event["kind"], event["subject"]) == ("task.started", name):
                await client.post(f"tasks/{name}/cancel")
                return (event["at_unix_s"] - sent_s) * 1000


async def measure_dispatch(url: str, pipe) -> None:
    def cpu_s() -> float:
        pipe.send("cpu")
        return pipe.recv()

    cases = {"no console": [], "20 consoles": [console] * 20, "1 stalled": [stalled_console]}
    times_ms, loads = {case: [] for case in cases}, {case: [] for case in cases}
    numbers = itertools.count()
    async with httpx.AsyncClient(base_url=f"{url}/api/v1", trust_env=False, timeout=60) as client:
        await dispatch_ms(client, next(numbers))
        for _, (case, kinds) in itertools.product(range(ROUNDS), cases.items()):
            consoles = multiprocessing.Process(
                target=run_consoles, args=(kinds, httpx.URL(url).port), daemon=True
            )
            consoles.start()
            await asyncio.sleep(0.5)
            began_cpu_s, began_s = cpu_s(), time.monotonic()
            for _ in range(TASKS_A_ROUND):
                pause = asyncio.create_task(asyncio.sleep(0.21))
                times_ms[case].append(await dispatch_ms(client, next(numbers)))
                await pause
            loads[case].append((cpu_s() - began_cpu_s) / (time.monotonic() - began_s))
            assert consoles.is_alive(), "a console has failed"
            consoles.kill()
            consoles.join()
    for case, times in times_ms.items():
        print(
            f"{case:12} dispatch takes {statistics.median(times):6.1f} ms in the median, "
            f"{harness.percentile(times, 90):6.1f} ms for 9 in 10; "
            f"the loop, with the simulated plant, is {statistics.mean(loads[case]):.0%} busy"
        )
    print("target: as fast with consoles as without")


def main() -> None:
    with harness.scratch() as folder:
        pipe, far_end = multiprocessing.Pipe()
        server = multiprocessing.Process(target=serve, args=(folder, far_end), daemon=True)
        server.start()
        far_end.close()
        url = pipe.recv()
        measure_frames(url)
        asyncio.run(measure_dispatch(url, pipe))
        pipe.send("end")
        server.join()


if __name__ == "__main__":
    main()
