"""A stop that the database could not store still holds the next server, and nothing else does."""

import asyncio
import contextlib
import signal

import pytest

from haulway.apps.holds import UNKNOWN, UNSTORED, HoldKeeper
from haulway.drivers.mqtt.memory import MemoryBroker
from haulway.journal import MemoryJournal
from haulway.safety import SafetyGate
from haulway.store.tables import OUTAGE
from tests.apps.rig import DRILL
from tests.traffic.rig import virtual


class Servers:
    """One leader after the other, over one database and one broker."""

    def __init__(self, folder):
        self.folder, self.disk, self.broker = folder, {}, MemoryBroker()

    @contextlib.asynccontextmanager
    async def leading(self, place):
        journal, link = MemoryJournal(self.disk), self.broker.link("server")
        gate = SafetyGate(journal)
        HoldKeeper(gate, journal, self.folder / place, link)
        link.start()
        gate.start()
        await asyncio.sleep(1)
        yield gate
        await asyncio.sleep(1)
        link.close()
        gate.close()

    async def hold_at(self, place):
        async with self.leading(place) as gate:
            hold = gate.restrictions.holds.get("")
            await gate.resume("operator")
        return hold and hold.reason


@pytest.mark.parametrize(("successor", "broker_is_up"), [("a", False), ("b", True)])
@virtual
async def test_an_unstored_hold_reaches_the_next_server_once(tmp_path, successor, broker_is_up):
    servers = Servers(tmp_path)
    async with servers.leading("a") as gate:
        gate.journal.set_writable(False)
        if not broker_is_up:
            servers.broker.stop()
        await gate.stop_all()
    servers.broker.start()
    assert await servers.hold_at(successor) == UNSTORED
    assert [await servers.hold_at(place) for place in "ab"] == [None, None]
    assert not list(tmp_path.glob("*.hold"))


@virtual
async def test_a_hold_that_was_stored_and_lifted_holds_nobody_nor_another_database(tmp_path):
    servers = Servers(tmp_path)
    async with servers.leading("a") as gate:
        await gate.stop_all()
        await gate.resume("operator")
    assert await servers.hold_at("b") is None
    servers.disk = {}
    assert await servers.hold_at("a") is None


@pytest.mark.parametrize(("successor", "reason"), [("a", None), ("b", UNKNOWN)])
@virtual
async def test_after_an_outage_only_a_server_in_the_same_place_knows_that_there_was_no_stop(
    tmp_path, successor, reason
):
    servers = Servers(tmp_path)
    assert await servers.hold_at("a") is None
    servers.disk[OUTAGE] = {"": b"true"}
    assert await servers.hold_at(successor) == reason
    assert await servers.hold_at("c") is None


@pytest.mark.soak
@pytest.mark.parametrize("mishap", ["none", "outage", "outage without broker", "stalled commit"])
def test_a_standby_elsewhere_is_held_unless_its_leader_was_simply_killed(installation, postgresql, mishap):
    import psycopg

    database, installation.site = postgresql.new_database(), DRILL
    installation.plant([], speed=10)
    leader = installation.serve("--db", database).ready().with_all_devices()
    standby = installation.serve("--db", database, "--audit", "elsewhere/audit.jsonl")
    standby.wait_for(lambda: "standing by" in standby.said(), "the standby")
    with contextlib.ExitStack() as stack:
        if mishap == "stalled commit":
            stack.enter_context(psycopg.connect(database)).execute("LOCK head IN EXCLUSIVE MODE")
        elif mishap != "none":
            postgresql.crash()
            stack.callback(postgresql.start)
        if mishap == "outage without broker":
            installation.broker.stop()
            stack.callback(installation.broker.start)
        elif mishap != "none":
            assert leader.post("safety/stop-all", {}).json()["proved"]
        leader.stop(signal.SIGKILL)
    assert standby.ready().with_all_devices().get("safety")["dispatch_held"] == (mishap != "none")
