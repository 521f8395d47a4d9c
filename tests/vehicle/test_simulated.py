"""The vehicle as the simulated plant builds it from a site's fleet."""

import msgspec
import pytest

from haulway.sim.agv import SimulatedVehicle
from haulway.sim.agv_parts import Anywhere
from haulway.site.sections import Fleet
from tests.vehicle.rig import ORIGIN, Rig, action, order, virtual

FLEET = {
    "name": "carriers",
    "manufacturer": "haulway",
    "length_m": 1.2,
    "width_m": 0.8,
    "speed_m_s": 1,
    "acceleration_m_s2": 0.5,
    "turn_deg_s": 45,
    "pick_s": 10,
    "drop_s": 8,
    "vehicles": [{"serial": "agv-1", "start": "n0"}],
}


async def simulated(**more):
    r = Rig()
    r.agv = SimulatedVehicle(
        msgspec.convert(FLEET | more, Fleet), "agv-1", ORIGIN, r.link, Anywhere(), node_id="n0"
    )
    r.vehicle, r.navigation = r.agv.controller, r.agv.body
    r.agv.start()
    await r.wait()
    return r


@virtual
async def test_a_stitched_trip_takes_the_fleets_times_and_one_state_for_each_event():
    r, transfers = await simulated(), []
    r.agv.forks.on_transfer = transfers.append
    pick, drop, began_s = action("pick"), action("drop"), r.loop.time()
    await r.send(order([0, 4]))
    await r.send(order([4, 8], first=1, update=1, actions={2: [pick]}))
    await r.send(order([8, (8, 4)], first=2, update=2, actions={3: [drop]}))
    await r.wait(3600)
    assert [round(t - began_s, 2) for t in r.times[4:]] == [5, 10, 20, 20 + 2 + 6, 36]
    assert transfers == [pick["actionId"], drop["actionId"]]


@pytest.mark.parametrize(("off_s", "loads"), [(3, []), (14, [{}])])
@virtual
async def test_a_reboot_keeps_pose_and_load_and_forgets_the_order(off_s, loads):
    r = await simulated()
    await r.send(order([0, 20], actions={0: [action("pick")]}))
    await r.wait(off_s)
    r.agv.power_off()
    pose = r.pose
    await r.wait(30)
    assert r.sent["connection"][-1]["connectionState"] == "CONNECTIONBROKEN"
    r.agv.power_on(r.broker.link("vehicle"))
    r.vehicle = r.agv.controller
    await r.wait(30)
    assert (r.pose, r.state["loads"], r.state["headerId"]) == (pose, loads, 0)
    assert (r.state["orderId"], r.state["lastNodeId"], r.state["actionStates"]) == ("", "", [])
    await r.send(order([pose.x, 5], name="o2"))
    await r.finish()
    assert r.is_at(5)


@virtual
async def test_the_battery_drains_while_it_drives_and_fills_on_the_charger():
    r = await simulated(battery={"driving_h": 1, "charging_h": 0.5})
    await r.send(order([0, 358]))
    await r.wait(360)
    await r.instant("startCharging")
    assert r.state["batteryState"] == {"batteryCharge": pytest.approx(90, abs=0.01), "charging": True}
    await r.wait(91)
    assert r.state["batteryState"]["batteryCharge"] == 95
