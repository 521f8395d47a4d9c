"""A real server with its store, joined in memory to the simulated plant, and Debian's Chromium."""

import asyncio
import contextlib
import shutil
import threading
import time
from concurrent.futures import Future

from haulway.api.gateway import Gateway
from haulway.api.http.server import serve_http
from haulway.api.operations.demo import DemoBackend
from haulway.apps.control import Control, Links
from haulway.apps.demo_faults import DemoFaults
from haulway.apps.plant import SimulatedPlant
from haulway.clock import run_at_speed
from haulway.drivers.mqtt.memory import MemoryBroker
from haulway.store.audit import AuditFile
from haulway.store.store import Store

# It would otherwise call its maker's servers.
QUIET = ["--disable-quic", "--disable-background-networking", "--disable-component-update", "--disable-sync"]


def launch(playwright):
    return playwright.chromium.launch(
        executable_path=shutil.which("chromium"), args=["--disable-gpu", *QUIET]
    )


class Plant:
    """Runs in a thread of its own. People put down and take away the pallet of each task."""

    def __init__(self, site, folder, speed, prepare=lambda simulated: None):
        self.site, self._folder, self._speed, self._prepare = site, folder, speed, prepare
        self._up = Future()

    def __enter__(self):
        self._thread = threading.Thread(target=self._run)
        self._thread.start()
        self.url = self._up.result(200)
        return self

    def __exit__(self, *_):
        self.loop.call_soon_threadsafe(self._done.set)
        self._thread.join()

    def on_loop(self, action):
        async def run():
            return action()

        return asyncio.run_coroutine_threadsafe(run(), self.loop).result(60)

    @contextlib.contextmanager
    def unreachable(self):
        """The listener closes, and opens again at the same address."""
        asyncio.run_coroutine_threadsafe(self._listening.aclose(), self.loop).result(60)
        try:
            yield
        finally:
            asyncio.run_coroutine_threadsafe(self._listen(self.url.split("//")[1]), self.loop).result(60)

    def _run(self):
        try:
            run_at_speed(self._serve(), self._speed)
        except Exception as error:
            self._up.set_exception(error)

    def _listen(self, address):
        return self._listening.enter_async_context(serve_http(self.backend, self._gateway, address))

    async def _serve(self):
        self.loop, self._done, site = asyncio.get_running_loop(), asyncio.Event(), self.site
        offset_s = time.time() - self.loop.time()

        def wall_s():
            return offset_s + self.loop.time()

        async with Store(f"sqlite:///{self._folder}/site.db") as store:
            await store.lead()
            audit, broker = AuditFile(self._folder / "audit.jsonl"), MemoryBroker()
            self.simulated = SimulatedPlant(site, broker.link, wall_s=wall_s, collision_step_s=None)
            links = Links(
                mqtt=broker.link("haulway-server"),
                simulated_plc=self.simulated.plc.memory,
                builder_for=self.simulated.vendors.builder_for,
            )
            self.control = Control(site, store.journal, store.book, links, wall_s=wall_s, audit=audit)
            self.backend = DemoBackend.around(
                self.control.backend(store.past, audit), DemoFaults(self.simulated)
            )
            self._gateway, self._served, store.book.on_save = (
                Gateway(site.access, audit, wall_s),
                set(),
                self._serve_task,
            )
            self._prepare(self.simulated)
            self.simulated.start()
            self.control.start()
            async with contextlib.AsyncExitStack() as self._listening:
                self._up.set_result(await self._listen("127.0.0.1:0"))
                await self._done.wait()
            self.control.close()
            self.simulated.close()
            await audit.close()

    def _serve_task(self, task):
        """A task in the category "later" never gets its pallet."""
        people, plant = self.simulated.people, self.simulated.plant
        if task.id not in self._served and task.category != "later":
            self._served.add(task.id)
            people.expect(task.pallet, task.source, task.destination)
        elif task.status == "cancelled":
            people.withdraw(task.pallet)
            if task.pallet in plant.where:
                self.loop.call_soon(plant.take_by_hand, task.pallet)
