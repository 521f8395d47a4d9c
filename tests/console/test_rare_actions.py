"""The console's actions that a shift seldom needs."""

import pytest
from playwright.sync_api import expect

from tests.conftest import wait_until
from tests.console.hands import VEHICLE, button, confirm, order, scan, visit

pytestmark = pytest.mark.soak


def test_a_vehicle_is_told_its_position_and_sent_to_charge(page, api, plant):
    def vehicle():
        return api.get(f"vehicles/{VEHICLE}").json()

    panel = scan(page, VEHICLE)
    button(panel, "Send to charge").click()
    wait_until(lambda: vehicle()["doing"] == "charge", "it to charge")
    button(panel, "Set position").click()
    confirm(page, "Set position", node=vehicle()["node"], theta_deg="90")
    wait_until(lambda: vehicle()["theta"] == pytest.approx(1.57, abs=0.01), "the new heading")


def test_a_silent_vehicle_is_confirmed_gone_and_rejoins(page, api, plant):
    link = plant.simulated.links[VEHICLE]
    plant.on_loop(link.cut)
    panel = scan(page, VEHICLE)
    button(panel, "Confirm it is off the lanes").first.click()
    page.get_by_role("checkbox").check()
    confirm(page, "Confirm it is off the lanes", reason="towed away")
    assert api.get(f"vehicles/{VEHICLE}").json()["doing"] == "gone"
    plant.on_loop(link.mend)
    wait_until(lambda: api.get(f"vehicles/{VEHICLE}").json()["available"], "it to rejoin")


def test_a_misread_tag_is_read_again(page, api):
    api.post("demo/faults", json={"kind": "misread", "target": "B1_L1_HOIST1"}).raise_for_status()
    order(api, "reread", "PAL-R", to="B1_L2_03")
    visit(page, "Alarms")
    button(page.get_by_role("article", name="Wrong pallet"), "Read the tag again").click()
    wait_until(lambda: api.get("tasks/reread").json()["status"] == "done", "the delivery")


def test_a_lifts_fault_is_reset_from_its_panel(page, api):
    def faulty():
        return next(one for one in api.get("devices").json()["items"] if one["name"] == lift)["facts"][
            "fault"
        ]

    lift = api.get("layout").json()["lifts"][0]["name"]
    fault = {"kind": "lift_fault", "target": lift}
    api.post("demo/faults", json=fault).raise_for_status()
    wait_until(faulty, "the fault")
    api.post("demo/faults", json=fault | {"active": False}).raise_for_status()
    panel = scan(page, lift)
    expect(button(panel, "Reset the fault")).to_have_count(2)  # in its alarm, and among its actions
    button(panel, "Reset the fault").last.click()
    confirm(page, "Reset the fault")
    wait_until(lambda: not faulty(), "the reset")


def test_a_pallet_that_was_moved_by_hand_goes_on_from_where_it_is_confirmed(page, api, plant):
    floor = plant.simulated.plant
    api.post("safety/stop-all")
    order(api, "moved", "PAL-M")
    wait_until(lambda: api.get("tasks/moved").json()["location"], "the pallet")
    plant.on_loop(lambda: (floor.take_by_hand("PAL-M"), floor.put_by_hand("PAL-M", "B1_L1_02")))
    visit(page, "Alarms")
    button(page.get_by_role("article", name="Pallet in the wrong place"), "Confirm that it is here").click()
    confirm(page, "Confirm place")
    api.post("dispatch/resume").raise_for_status()
    wait_until(lambda: api.get("tasks/moved").json()["status"] == "done", "the delivery")
    expect(page.get_by_text("No alarms")).to_be_visible()


def test_a_station_without_a_sensor_is_filled_emptied_taken_out_and_given_back(page, api):
    def station():
        return next(one for one in api.get("stations").json()["items"] if one["name"] == "B1_L2_02")

    panel = scan(page, "B1_L2_02")
    button(panel, "Key in the pallet").click()
    confirm(page, "Confirm pallet", pallet="PAL-K")
    assert station()["pallet"] == "PAL-K"
    button(panel, "Report it removed").click()
    confirm(page, "Report it removed")
    assert station()["occupied"] is False
    button(panel, "Take out of service").click()
    confirm(page, "Take out of service")
    assert station()["outage"] == "out_of_service"
    button(panel, "Return to service").click()
    wait_until(lambda: station()["outage"] is None, "its return")


def test_an_area_is_stopped_locked_and_closed_and_each_is_undone(page, api):
    def restrictions():
        safety, closures = api.get("safety").json(), api.get("closures").json()["items"]
        return [sorted(one["name"] for one in kind) for kind in (safety["holds"], safety["locks"], closures)]

    visit(page, "Safety")
    button(page, "Areas").click()
    button(page, "Stop").click()
    expect(page.locator(".banners")).to_contain_text("A part of the site is stopped: building-1")
    button(page, "Lock").click()
    confirm(page, "Lock", name="WO-2", reason="new floor")
    button(page, "Close its lanes").click()
    confirm(page, "Close its lanes", name="wet paint")
    assert restrictions() == [["building-1"], ["WO-2"], ["safety: building-1", "wet paint"]]
    button(page.get_by_role("row").filter(has_text="wet paint"), "Open again").click()
    confirm(page, "Open again")
    for label, confirmation in (("Release lock",) * 2, ("Resume", "Resume now")):
        button(page.get_by_role("table"), label).click()
        confirm(page, confirmation)
        expect(button(page, label)).to_have_count(0)
    assert restrictions() == [[], [], []]


def test_a_latch_is_left_by_restoring_the_devices(consoles, api, plant):
    hoist = plant.control.gate.devices["hoist-1-1"]
    plant.on_loop(lambda: hoist.quarantine("C2", "did not answer in time"))
    admin = consoles.open("admin")
    visit(admin, "Safety")
    button(admin, "Verify").click()
    confirm(admin, "Verify", reason="the car is empty")
    button(admin, "Restore devices").click()
    confirm(admin, "Restore devices")
    expect(admin.get_by_role("region", name="Recovery")).to_be_hidden()
    assert {device["state"] for device in api.get("devices").json()["items"]} == {"open"}


def test_a_refusal_that_names_a_device_is_said_in_chinese(consoles, plant):
    page = consoles.open("observer", locale="zh-CN")
    said = "async (text) => (await import('/console/core/language.js')).said(text)"
    assert page.evaluate(said, "v1 is not connected") == "v1 未连接"
    assert page.evaluate(said, "v1 hums a tune") == "v1 hums a tune"
