import asyncio
import contextlib

from haulway.drivers.plc.scan import ScannedLink
from haulway.sim.clock import run_virtual
from haulway.site.load import load_site
from haulway.site.plc_map import plan_wiring
from tests.apps.rig import DRILL


class DeafWire:
    """Loses every cancel, as `asyncio.wait_for` does one that meets a reply."""

    open = False

    async def connect(self):
        self.open = True

    async def disconnect(self):
        self.open = False

    async def read(self, signals):
        return []

    async def poll(self):
        with contextlib.suppress(asyncio.CancelledError):
            await asyncio.sleep(0.1)
        return []


def test_a_closed_link_stays_closed_although_its_library_loses_the_cancel():
    async def main():
        [wiring] = plan_wiring(load_site(DRILL), "127.0.0.1:502")  # never dialled
        link = ScannedLink(wiring.plc, [], wire := DeafWire(), None)
        link.start()
        await asyncio.sleep(0.05)
        assert wire.open
        link.close()
        await asyncio.sleep(0.2)
        assert not (link.online or wire.open)

    run_virtual(main())
