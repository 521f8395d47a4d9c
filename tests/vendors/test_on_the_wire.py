"""The real lines against the simulators on loopback, under a clock that runs 50 times faster."""

import asyncio
import json
from contextlib import asynccontextmanager

import httpx
import pytest

from haulway.clock import run_at_speed
from haulway.drivers.vendor.line import MAX_MESSAGE_BYTES, NoAnswerError, NotSentError
from haulway.drivers.vendor.stage import check_options, vendor_devices
from haulway.drivers.vendor.web import HttpLine, Listener
from haulway.errors import InputError
from haulway.sim.clock import run_virtual
from tests.conftest import free_port
from tests.plc.rig import drop, pick
from tests.vendors.rig import FLEETS, Rig, fleet_text, hoist_text, site_from

SPEED = 50


@asynccontextmanager
async def served(text):
    rig = Rig(text, wired=True)
    await rig.stage.serve()
    try:
        await rig.start().online()
        yield rig
    finally:
        rig.crash()
        rig.stage.close()


@pytest.mark.parametrize("driver", FLEETS)
def test_a_fleet_carries_through_a_stop_a_crash_and_lost_messages(driver):
    async def main():
        async with served(fleet_text(driver, options="timeout_s = 0.3", wired=True)) as rig:
            rig.carry(2)
            await rig.until(lambda: rig.robots[0].moving or rig.moves)
            assert (await rig.gate.stop_all()).proved
            assert not any(robot.moving for robot in rig.robots)
            await rig.gate.resume("tester")
            rig.stage.disturb(lose=0.03 if driver == "seer" else 0.2, repeat=0.2)
            rig.carry(3)
            await rig.until(lambda: rig.moves)
            rig.journal.commit()
            rig.crash()
            await rig.start().finished()
            assert (rig.plant.where, len(rig.moves), rig.bad_news) == ({"P2": "B2", "P3": "B3"}, 4, [])

    run_at_speed(main(), SPEED)


def test_a_hoist_carries_through_a_restart_of_its_service():
    async def main():
        async with served(hoist_text(wired=True)) as rig:
            rig.plant.put_by_hand("P1", "L2")
            rig.desk.direct("hoist", pick("L2"), drop("L3"))
            await rig.until(lambda: rig.moves)
            rig.stage.close()
            rig.simulator.plc.restart()
            await rig.until(lambda: "hoists_offline" in rig.desk.alarm_kinds)
            await rig.stage.serve()
            await rig.finished()
            assert ([place for place, _ in rig.moves], rig.bad_news) == (["hoist", "L3"], [])

    run_at_speed(main(), SPEED)


def test_an_rcs_callback_tells_of_the_pick_but_cannot_end_a_transport():
    address = f"127.0.0.1:{free_port()}"

    async def main():
        text = fleet_text(
            "hikrobot", travel_s=1e6, options=f'callback = "{address}"\npoll_s = 15', wired=True
        )
        async with (
            served(text) as rig,
            httpx.AsyncClient(base_url=f"http://{address}", trust_env=False, timeout=None) as http,
        ):
            rig.carrier.survey = lambda: asyncio.sleep(0, rig.carrier.robots)  # so no poll can show the load
            rig.carry(1)
            await rig.until(lambda: rig.desk.news)
            for _ in range(2):
                reply = await http.post(
                    "/agvCallback", json={"reqCode": "r7", "method": "end", "taskCode": "1p"}
                )
                assert (reply.json()["code"], reply.json()["reqCode"]) == ("0", "r7")
            assert (await http.post("/agvCallback", content=b"[")).status_code == 400
            stranger = httpx.AsyncHTTPTransport(local_address="127.0.0.2")
            async with httpx.AsyncClient(transport=stranger, timeout=None) as other:
                assert (await other.post(f"http://{address}/agvCallback", json={})).status_code == 403
            await asyncio.sleep(10)
            assert rig.desk.news == [("handled", "1p")]

    run_at_speed(main(), SPEED)


def test_an_rcs_is_asked_in_the_words_of_its_manual_and_may_leave_the_speed_empty():
    options = (
        'maps = ["AA"]\nclient_code = "wcs"\npallet_field = "podCode"\npositions = { A2 = "p02", B2 = "p05" }'
    )

    async def main():
        rig, heard = Rig(fleet_text("hikrobot", options=options)), {}
        answer, rig.simulator.tells_speed = rig.simulator.answer, False

        def listen(path, body):
            heard[path] = json.loads(body)
            return answer(path, body)

        rig.simulator.answer = listen
        await rig.start().online()
        rig.carry(2)
        await asyncio.sleep(5)
        assert (await rig.gate.stop_all()).proved
        return heard

    heard = run_virtual(main())
    assert heard["/rcms/services/rest/hikRpcService/genAgvSchedulingTask"] == {
        "reqCode": "2p",
        "clientCode": "wcs",
        "taskCode": "2p",
        "taskTyp": "F01",
        "podCode": "P2",
        "positionCodePath": [{"positionCode": "p02", "type": "00"}, {"positionCode": "p05", "type": "00"}],
    }
    stop = heard["/rcms/services/rest/hikRpcService/stopRobot"]
    assert (stop["robotCount"], stop["mapShortName"]) == ("-1", "AA")
    assert heard["/rcms-dps/rest/queryAgvStatus"]["mapShortName"] == "AA"
    assert not any("cancel" in path for path in heard)


def test_a_line_tells_what_never_left_from_what_got_no_answer_and_bounds_both_ways():
    async def main():
        port, heard = free_port(), []

        async def handle(peer, path, body):
            heard.append(path)
            return {"/big": (200, bytes(MAX_MESSAGE_BYTES + 1)), "/broken": (502, b"{}"), "/mute": None}[path]

        line = HttpLine(f"http://127.0.0.1:{port}", timeout_s=30)
        with pytest.raises(NotSentError, match="cannot be reached"):
            await line.ask("/mute", b"")
        listener = Listener("a test", "127.0.0.1", port, handle)
        listener.start()
        with pytest.raises(InputError, match="cannot serve"):
            Listener("a test", "127.0.0.1", port, handle)
        with pytest.raises(NotSentError, match="lapsed"):
            await line.ask("/mute", b"", lambda: False)
        for path, body in (
            ("/big", b""),
            ("/broken", b""),
            ("/mute", b""),
            ("/x", bytes(MAX_MESSAGE_BYTES + 1)),
        ):
            with pytest.raises(NoAnswerError) as caught:
                await line.ask(path, body)
            assert not isinstance(caught.value, NotSentError)
        assert heard == ["/big", "/broken", "/mute"]
        line.close()
        listener.close()

    asyncio.run(main())


@pytest.mark.parametrize(
    ("driver", "options", "cause"),
    [
        ("hikrobot", "", "needs the key 'url'"),
        ("hikrobot", 'ulr = "x"', "did you mean 'url'"),
        ("hikrobot", 'url = "rcs:8182"', "url must be like"),
        ("hikrobot", 'url = "http://127.0.0.1:99999"', "out of range"),
        ("hikrobot", 'url = "http://me:secret@127.0.0.1"', "use token_env"),
        ("hikrobot", 'url = "http://127.0.0.1"\ncallback = "8112"', "HOST:PORT"),
        ("http", 'url = "http://127.0.0.1"\npositions = { A11 = "x" }', "did you mean 'A1'"),
        ("http", 'url = "http://127.0.0.1"\npositions = { A1 = "A2" }', "two stations have the code 'A2'"),
        ("seer", "", "needs the key 'address'"),
    ],
)
def test_a_wrong_option_is_named(driver, options, cause):
    site = site_from(fleet_text(driver, options=options))
    with pytest.raises(InputError, match=cause):
        check_options(site, vendor_devices(site)[0])
