"""Replies that come late, leave something out, or say less than they seem to."""

import asyncio
import json

import pytest

from haulway.drivers.services import messages
from haulway.drivers.services.hoists import HoistLink, HoistOptions
from haulway.drivers.vendor.line import MemoryLine
from haulway.sim.clock import run_virtual
from tests.plc.rig import at
from tests.vendors.rig import Rig, hoist_text, virtual


def rewrite(simulator, change):
    """`change` gets each topic and its decoded reply, which it may alter. Returns the topics that were asked."""
    answer, asked = simulator.answer, []

    def changed(topic, body):
        asked.append(topic)
        reply = json.loads(answer(topic, body))
        change(topic, reply)
        return json.dumps(reply).encode()

    simulator.answer = changed
    return asked


async def carried_once(rig):
    await rig.finished()
    assert (rig.plant.where, len(rig.moves), rig.bad_news) == ({"P2": "B2"}, 2, [])


@pytest.mark.parametrize("code", [0, 40100])
@pytest.mark.parametrize("driver", ["seer"])
@virtual
async def test_a_seer_task_that_is_slow_to_show_is_neither_sent_again_nor_refused(rig, code):
    rig.simulator.show_s = 1.5
    asked = rewrite(rig.simulator, lambda topic, reply: topic == 3051 and reply.update(ret_code=code))
    rig.carry(2)
    await carried_once(rig)
    assert asked.count(3051) == 2


@pytest.mark.parametrize("driver", ["seer"])
@virtual
async def test_a_stop_is_not_proved_before_a_seer_task_that_is_slow_to_show(rig):
    rig.simulator.show_s = 1.5
    rig.carry(2)
    await at(0.5)
    assert (await rig.gate.stop_all()).proved
    for _ in range(20):
        assert not rig.robots[0].moving
        await at(0.25)


@pytest.mark.parametrize("driver", ["hikrobot"])
@virtual
async def test_a_rejected_repeat_of_a_transport_that_is_not_listed_yet_is_no_refusal(rig):
    listed_s = rig.loop.time() + 10

    def slow_server(topic, reply):
        if topic.endswith("genAgvSchedulingTask"):
            reply["code"] = {"0": "99", "6": "1"}[reply["code"]]
        elif topic.endswith("queryTaskStatus") and rig.loop.time() < listed_s:
            reply["data"] = []

    rewrite(rig.simulator, slow_server)
    rig.carry(2)
    await carried_once(rig)


@pytest.mark.parametrize("driver", ["hikrobot", "http"])
@virtual
async def test_a_robot_that_leaves_the_list_at_work_leaves_a_stop_unproved(rig):
    def without_the_first(topic, reply):
        if topic.endswith(("queryAgvStatus", messages.ROBOTS)):
            del (reply.get("data") or reply["robots"])[0]

    rig.carry(2)
    await at(5)
    rewrite(rig.simulator, without_the_first)
    assert not (await rig.gate.stop_all()).proved
    assert "robot_trouble" in rig.desk.alarm_kinds
    await rig.gate.take_out_of_service("agv", "sam", "secured", may_recover=True)
    await at(60)
    assert "robot_trouble" not in rig.desk.alarm_kinds


@pytest.mark.parametrize("driver", ["hikrobot"])
@virtual
async def test_a_robot_without_speed_or_position_proves_no_stop(rig):
    def blank(topic, reply):
        if topic.endswith("queryAgvStatus"):
            reply["data"][0].update(speed="", posX="", posY="")

    rewrite(rig.simulator, blank)
    assert not (await rig.gate.stop_all()).proved


def test_a_scan_of_the_hoists_that_fails_is_no_new_sample():
    async def main():
        rig = Rig(hoist_text()).start()
        line, scans = MemoryLine(rig.simulator), []
        line.watch = lambda changed: False  # polled, as on a wire
        link = HoistLink(["hoist"], HoistOptions(), line, rig.desk.alarms)
        link.start()
        await at(1)
        rewrite(rig.simulator, lambda topic, reply: reply.clear())
        link.after_scan(lambda: scans.append(link.online))
        await asyncio.sleep(10)
        assert scans == [False]

    run_virtual(main())
