"""The demo: a server, its embedded broker and the simulated campus in one process, with endless work.

They talk over MQTT and Modbus TCP on loopback, as they would in a plant. Nothing outlives the process.
"""

import asyncio
import contextlib
import dataclasses
import itertools
import random
import socket
import tempfile
import time
from pathlib import Path

import msgspec

from haulway.apps.control import load_sound_site
from haulway.apps.demo_faults import DemoFaults
from haulway.apps.plant import SimulatedPlant
from haulway.apps.serve import Options, Server
from haulway.drivers.mqtt.embedded import EmbeddedBroker
from haulway.drivers.mqtt.network import NetworkLink
from haulway.errors import RefusedError
from haulway.flow.tasks import Task, TaskRequest, TaskStatus
from haulway.site.model import Site
from haulway.site.task_list import read_task_list
from haulway.site.webhooks import History

CAMPUS = Path(__file__).parents[1] / "examples" / "campus"
OPEN_TASKS = 24  # enough to keep the hoists busy, and few enough to follow
TOP_UP_S = 5.0
FIRST_TRIP = (
    "13#_L1_01",
    "15#_L4_05",
)  # from beside the parking places, so that there is soon something to see


async def demo(http: str) -> None:
    """Runs until it is cancelled."""
    site = load_sound_site(CAMPUS / "site.toml")
    site = dataclasses.replace(
        site,
        access=msgspec.structs.replace(site.access, recovery="local"),
        history=History(task_days=7, event_days=1),
    )
    loop = asyncio.get_running_loop()
    offset_s = time.time() - loop.time()

    def wall_s() -> float:
        return offset_s + loop.time()  # so that lead times and throughput are those of the plant

    with socket.create_server(("127.0.0.1", 0)) as probe:
        plc = f"127.0.0.1:{probe.getsockname()[1]}"
    async with contextlib.AsyncExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="haulway-demo-"))
        broker = EmbeddedBroker()
        await broker.start()
        stack.push_async_callback(broker.stop)
        plant = SimulatedPlant(
            site, lambda serial: NetworkLink(broker.url, f"haulway-plant-{serial}"), wall_s=wall_s
        )
        stack.push_async_callback(plant.stop)
        await plant.serve_plcs(plc)
        plant.start()
        options = Options(
            db=f"sqlite:///{folder}/demo.db",
            http=http,
            grpc="127.0.0.1:0",
            broker=broker.url,
            plc=plc,
            faults=DemoFaults(plant),
        )
        server = await stack.enter_async_context(Server(site, options, wall_s).running())
        stack.callback(asyncio.create_task(_supply(site, server, plant)).cancel)
        print(f"The console is at {server.url}/  (Ctrl-C ends the demo)", flush=True)
        await server.work()


async def _supply(site: Site, server: Server, plant: SimulatedPlant) -> None:
    """Keeps the plant at work, and has its people serve every task, also those that a visitor creates."""
    dispatcher, people = server.control.dispatcher, plant.people
    bound_for: dict[str, str] = {}  # by open task

    def follow(task: Task) -> None:
        before = bound_for.pop(task.id, None)
        if task.status is TaskStatus.CANCELLED and task.location and task.location in site.stations:
            people.redirect(task.pallet, task.location)  # somebody clears it away from where it was set down
        elif task.status is TaskStatus.CANCELLED:
            people.withdraw(task.pallet)
        elif not task.ended:
            bound_for[task.id] = task.destination
            if before is None:
                people.expect(task.pallet, task.source, task.destination)
            elif before != task.destination:
                people.redirect(task.pallet, task.destination)

    server.store.book.on_save = follow
    trips, dice, numbers = read_task_list(CAMPUS / "mixed.csv", site), random.Random(0), itertools.count(1)
    await dispatcher.create([TaskRequest("DEMO-00000", "PAL00000", *FIRST_TRIP)])
    while True:
        for _ in range(OPEN_TASKS - len(dispatcher.open_tasks)):
            trip, number = dice.choice(trips), next(numbers)
            with contextlib.suppress(RefusedError):  # a visitor has used that id
                await dispatcher.create(
                    [TaskRequest(f"DEMO-{number:05}", f"PAL{number:05}", trip.source, trip.destination)]
                )
        await asyncio.sleep(TOP_UP_S)
