"""A real server on the campus site, in a thread of its own. No station has a sensor, and nothing drives."""

import asyncio
import ssl
import threading
import time
from concurrent.futures import Future
from functools import cache
from pathlib import Path
from types import SimpleNamespace

import httpx

import haulway
from haulway.api.backend import Backend
from haulway.api.gateway import Gateway
from haulway.api.http.server import serve_http
from haulway.drivers.plc.control import PlcControl
from haulway.errors import RefusedError
from haulway.flow.dispatcher import Dispatcher
from haulway.safety import SafetyGate
from haulway.site.access import Access
from haulway.site.load import load_site
from haulway.store.audit import AuditFile
from haulway.store.store import Store
from tests.api.probe import Probe

CAMPUS = Path(haulway.__file__).parent / "examples" / "campus"
PLAIN = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)  # spares httpx the loading of the system's certificates


@cache
def campus():
    return load_site(CAMPUS / "site.toml")


def task(name, **fields):
    return {"id": name, "pallet": f"P-{name}", "from": "13#_L1_02", "to": "15#_L4_05"} | fields


def no_vehicle(name):
    raise RefusedError("VEHICLE_NOT_FOUND", name)


class SiteServer:
    def __init__(self, folder, access=None):
        self._folder, self._access = folder, access or Access(recovery="local")
        self._up = Future()

    def __enter__(self):
        self._thread = threading.Thread(target=self._run)
        self._thread.start()
        self.url = self._up.result(60)
        self.http = httpx.Client(base_url=f"{self.url}/api/v1", verify=PLAIN, trust_env=False, timeout=60)
        return self

    def __exit__(self, *_):
        self.http.close()
        self._loop.call_soon_threadsafe(self._done.set)
        self._thread.join()

    def on_loop(self, action):
        async def run():
            return action()

        return asyncio.run_coroutine_threadsafe(run(), self._loop).result(60)

    def _run(self):
        try:
            asyncio.run(self._serve())
        except Exception as error:
            self._up.set_exception(error)

    async def _serve(self):
        self._loop, self._done, site = asyncio.get_running_loop(), asyncio.Event(), campus()
        async with Store(f"sqlite:///{self._folder}/site.db") as store:
            await store.lead()
            audit = AuditFile(self._folder / "audit.jsonl")
            self.gate = gate = SafetyGate(store.journal, audit=audit)
            self.probes = {name: Probe(gate, name) for name in site.lifts}
            self.dispatcher = Dispatcher(site, store.journal, store.book, gate, time.time, site.stations)
            gate.start()
            self.dispatcher.start()
            self.not_ready = None
            self.backend = Backend(
                site=site,
                gate=gate,
                dispatcher=self.dispatcher,
                book=store.book,
                machines=PlcControl(site, store.journal, gate, self.dispatcher),
                vehicles=list,
                fleet=SimpleNamespace(view=no_vehicle, messages=no_vehicle, closures=list),
                devices_in=lambda area: (),
                ready=lambda: self.not_ready,
                past=store.past,
                audit=audit,
            )
            self.gateway = Gateway(self._access, audit)
            async with serve_http(self.backend, self.gateway, "127.0.0.1:0") as url:
                self._up.set_result(url)
                await self._done.wait()
            self.dispatcher.close()
            gate.close()
            await audit.close()
