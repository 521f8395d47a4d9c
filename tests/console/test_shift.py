"""A shift in the browser, as an operator would work it."""

import csv
import io
import re

import openpyxl
import pytest
from playwright.sync_api import expect

from tests.conftest import wait_until
from tests.console.hands import VEHICLE, button, confirm, order, scan, visit

MARKUP = '<img src=x onerror="alert(1)"><b>P</b>'
FORMULA = '=HYPERLINK("http://127.0.0.1/","x")'


def test_a_task_is_created_and_seen_delivered(page, api):
    visit(page, "Tasks")
    button(page, "New task").click()
    for typed in ("PAL-1", "B1_L1_01", "B1_L2_04"):  # by keyboard alone: Enter goes on to the next field
        page.keyboard.type(typed)
        page.keyboard.press("Enter")
    panel = page.get_by_role("complementary")
    expect(panel.locator("header")).to_contain_text("Delivered")
    expect(panel.locator(".timeline .name")).to_have_text(
        ["B1_L1_01", VEHICLE, "B1_L1_HOIST1", "hoist-1-1", "B1_L2_HOIST1", "1-2-1", "B1_L2_04"]
    )
    expect(page.get_by_role("row").filter(has_text="PAL-1")).to_contain_text("Delivered")
    [task] = api.get("tasks", params={"pallet": "PAL-1"}).json()["items"]
    assert (task["status"], task["location"]) == ("done", "B1_L2_04")
    visit(page, "Figures")
    expect(page.locator(".usage")).to_contain_text("hoist-1-1")
    expect(page.locator(".stat").first).to_have_text(re.compile(r"Delivered[1-9]"))


def test_stop_all_is_one_press_even_over_a_dialog_and_work_goes_on_after_resume(page, api):
    visit(page, "Tasks")
    button(page, "New task").click()
    button(page, "Stop all").click()
    expect(page.locator(".banners")).to_contain_text("Held by operator")
    button(page.get_by_role("dialog"), "Back").click()
    order(api, "after-stop", "PAL-2")
    visit(page, "Safety")
    expect(page.get_by_role("row").filter(has_text="Proved")).to_have_count(5)
    button(page, "Audit log").click()
    expect(page.get_by_role("row").filter(has_text="stop_all").first).to_contain_text("operator")
    panel = scan(page, "PAL-2")
    expect(panel).to_contain_text("waits for dispatch to be resumed")
    button(page, "Resume").click()
    confirm(page, "Resume now")
    expect(panel.locator("header")).to_contain_text("Delivered")
    expect(page.locator(".banners")).to_be_empty()


def test_resume_does_not_undo_a_stop_that_came_while_it_was_being_confirmed(page, api):
    api.post("safety/stop-all")
    button(page, "Resume").click()
    api.post("safety/stop-all")
    button(page, "Resume now").click()
    expect(page.get_by_role("dialog")).to_contain_text("Something has changed")
    assert api.get("safety").json()["dispatch_held"]
    api.post("dispatch/resume").raise_for_status()


def test_a_wrong_pallet_is_resolved_by_the_steps_of_its_alarm(page, api):
    api.post("demo/faults", json={"kind": "misread", "target": "B1_L1_HOIST1"}).raise_for_status()
    order(api, "misread", "PAL-3", to="B1_L2_03")
    visit(page, "Alarms")
    alarm = page.get_by_role("article", name="Wrong pallet")
    expect(alarm).to_contain_text("where pallet PAL-3 is expected")
    button(alarm, "Acknowledge").click()
    expect(alarm).to_contain_text("operator is seeing to it")
    button(page, "中文").click()
    expect(page.get_by_role("article", name="托盘不符")).to_contain_text("但应为托盘 PAL-3")
    button(page, "English").click()
    button(alarm, "Key in the pallet").click()
    confirm(page, "Confirm pallet", pallet="PAL-3")
    expect(page.get_by_text("No alarms")).to_be_visible()
    wait_until(lambda: api.get("tasks/misread").json()["status"] == "done", "the delivery")


def test_a_scan_finds_its_pallet_and_presses_no_button(page, api):
    order(api, "PO/17#2", "0012 34/5", category="later")
    button(page, "Stop all").focus()
    panel = scan(page, "0012 34/5")
    expect(panel.get_by_role("heading", level=2)).to_have_text("PO/17#2")
    assert not api.get("safety").json()["dispatch_held"]
    button(panel, "Redirect").click()
    confirm(page, "Redirect", to="B1_L1_04")
    button(panel, "Priority").click()
    confirm(page, "Set priority", priority="7")
    button(panel, "Hold").click()
    confirm(page, "Hold")
    button(panel, "Release").click()
    expect(panel.locator("header")).to_contain_text("Waiting")
    button(panel, "Cancel task").click()
    confirm(page, "Cancel task", reason="order withdrawn")
    task = api.get("tasks/PO%2F17%232").json()
    assert [task[key] for key in ("status", "to", "priority")] == ["cancelled", "B1_L1_04", 7]


def test_markup_in_a_pallet_code_stays_text(page, api):
    order(api, MARKUP, MARKUP, category="later", material=MARKUP)
    visit(page, "Tasks")
    page.get_by_role("cell", name=MARKUP).last.click()
    panel = page.get_by_role("complementary")
    expect(panel).to_contain_text(f"waits for pallet {MARKUP} to be put on")
    button(panel, "Cancel task").click()
    expect(page.get_by_role("dialog")).to_contain_text(f"Cancel task {MARKUP}?")
    expect(page.locator(".site-name")).to_have_text("Hall <b>7</b>")
    assert page.locator("b, img:not(.brand img)").count() == 0
    confirm(page, "Cancel task")


def test_a_formula_in_a_pallet_code_stays_text_in_the_export(page, api):
    order(api, "=1+1", FORMULA, category="later", material="@SUM(A1) 托盘")
    visit(page, "Tasks")
    page.get_by_label("Task id or pallet code").fill("=")
    expect(page.get_by_role("row")).to_have_count(2)
    with page.expect_download() as download:
        page.get_by_role("link", name="Export").click()
    [row] = csv.DictReader(io.StringIO(download.value.path().read_text("utf-8-sig")))
    assert (row["task"], row["pallet"], row["material"]) == ("'=1+1", f"'{FORMULA}", "'@SUM(A1) 托盘")
    api.post("tasks/=1+1/cancel").raise_for_status()


def test_an_import_names_each_faulty_row_and_then_takes_the_corrected_workbook(page, api):
    def choose(name, content):
        dialog.get_by_label("File", exact=True).set_input_files(
            {"name": name, "mimeType": "", "buffer": content}
        )

    visit(page, "Tasks")
    button(page, "Import").click()
    dialog = page.get_by_role("dialog")
    choose(
        "a.csv",
        b"task,pallet,from,to\nI1,Q1,B1_L1_1,B1_L1_03\nI2,Q2,B1_L1_01,B1_L1_03\nI3,,B1_L1_01,B1_L1_03",
    )
    button(dialog, "Import").click()
    expect(dialog.get_by_role("listitem")).to_contain_text(["row 2, column from", "row 4, column pallet"])
    assert api.get("tasks/I2").status_code == 404
    workbook, content = openpyxl.Workbook(), io.BytesIO()
    workbook.active.append(["任务", "托盘", "起点", "终点", "category"])
    workbook.active.append(["I1", "007", "B1_L1_01", "B1_L1_03", "later"])
    workbook.save(content)
    choose("a.xlsx", content.getvalue())
    confirm(page, "Import")
    assert api.post("tasks/I1/cancel").json()["pallet"] == "007"


def test_commissioning_moves_reach_the_devices(page, api, plant):
    panel = scan(page, "hoist-1-1")
    for landing in ("B1_L1_HOIST1", "B1_L2_HOIST1"):
        button(panel, "Call to a floor").click()
        page.get_by_label("Landing").select_option(landing)
        confirm(page, "Call")
        floor = panel.locator("dt:has-text('floor') + dd")
        expect(floor).to_have_text(landing[4])
    page.get_by_role("searchbox").first.focus()
    scan(page, VEHICLE)
    node = plant.site.stations["B1_L1_02"].nodes[0]
    button(panel, "Send to a node").click()
    confirm(page, "Send", node=node)
    expect(panel.locator("dt:has-text('Last node') + dd")).to_have_text(node)
    button(panel, "Pause").click()
    button(panel, "Go on").click()
    expect(button(panel, "Pause")).to_be_visible()
    panel.locator(".messages button").filter(has_text="instantActions").first.click()
    expect(panel.locator("pre")).to_contain_text("stopPause")
    button(panel, "Send to a node").click()
    confirm(page, "Send")


def test_the_map_shows_the_floor_plan_and_closes_a_lane(page, api, plant):
    page.goto(f"{plant.url}/#/map?floor=L1")
    page.wait_for_function(
        """() => [...document.querySelectorAll("canvas")].slice(0, 1).some((canvas) => {
          const [red, green] = canvas.getContext("2d").getImageData(canvas.width / 2, canvas.height / 2 + 9, 1, 1).data;
          return red < 150 && green > 250;
        })"""
    )
    lane = next(iter(plant.site.roadmap.edges))
    page.goto(f"{plant.url}/#/map?lane={lane}")
    button(page, "Close lane").click()
    confirm(page, "Close lane", name="oil on the floor")
    assert lane in api.get("closures").json()["items"][0]["edges"]
    visit(page, "Safety")
    button(page.get_by_role("row").filter(has_text="oil on the floor"), "Open again").click()
    confirm(page, "Open again")
    assert api.get("closures").json()["items"] == []


def test_stop_all_works_while_the_feed_is_down_and_old_data_is_marked(page, api):
    page.route("**/live?*", lambda route: route.abort())
    expect(page.locator(".stale")).to_contain_text("No live data")
    expect(button(page, "Stall a vehicle")).to_be_disabled()
    button(page, "Stop all").click()
    expect(page.locator(".banners")).to_contain_text("Every device has proved that it stands still")
    assert api.post("dispatch/resume").json()["state"] == "open"
    page.unroute_all(behavior="wait")
    expect(page.locator(".banners")).to_be_empty()


def test_without_live_data_an_unanswered_stop_is_not_confirmed_and_no_drawing_looks_empty(page):
    visit(page, "Alarms")
    with page.expect_response(lambda response: "/live?" in response.url and "vehicles" not in response.url):
        pass
    unanswered = []
    page.route("**/live?*", lambda route: route.abort())
    page.route("**/stop-all", lambda route: unanswered.append(route))
    button(page, "Stop all").click()
    expect(page.locator(".banners")).to_contain_text(
        "The stop is NOT confirmed. The server has not answered yet."
    )
    visit(page, "Map")
    expect(page.locator(".canvas")).to_contain_text("is not known")
    unanswered[0].abort()
    page.unroute_all(behavior="wait")
    button(page.locator(".banners"), "Close").click()
    expect(page.locator(".canvas")).not_to_contain_text("is not known")


def test_a_stop_that_did_not_reach_the_server_says_so_and_the_page_comes_back_by_itself(page, plant):
    with plant.unreachable():
        button(page, "Stop all").click()
        expect(page.locator(".banners")).to_contain_text("press the hard-wired emergency stop")
        expect(page.locator(".stale")).to_be_visible()
    expect(page.locator(".stale")).to_have_count(0)
    expect(page.locator(".banners")).to_contain_text("The stop is NOT confirmed")  # until a person closes it
    button(page.locator(".banners"), "Close").click()


def test_a_latch_is_verified_before_it_can_be_cleared(page, consoles, api, plant):
    hoist = plant.control.gate.devices["hoist-1-1"]
    plant.on_loop(lambda: hoist.quarantine("C1", "did not answer in time"))
    page.locator(".banners").get_by_role("link", name="Recover").click()
    expect(button(page, "Verify")).to_be_disabled()  # for an operator
    admin = consoles.open("admin")
    visit(admin, "Safety")
    expect(admin.locator(".blockers")).to_contain_text("hoist-1-1 did not answer in time")
    expect(button(admin, "Clear the latch")).to_be_disabled()
    button(admin, "Verify").click()
    confirm(admin, "Verify", reason="the car is empty")
    button(admin, "Clear the latch").click()
    confirm(admin, "Clear the latch")
    expect(admin.get_by_role("region", name="Recovery")).to_be_hidden()
    assert {device["state"] for device in api.get("devices").json()["items"]} == {"open"}


def test_an_observer_sees_all_and_cannot_command(consoles, api, plant):
    order(api, "watched", "PAL-4", category="later")
    page = consoles.open(None)
    page.get_by_label("Access token").fill("guess")
    button(page, "Sign in").click()
    expect(page.get_by_text("This token is wrong")).to_be_visible()
    page.get_by_label("Access token").fill(plant.tokens["observer"])
    button(page, "Sign in").click()
    visit(page, "Tasks")
    for code in ("PAL-4", VEHICLE, "hoist-1-1", "B1_L1_01"):
        page.get_by_role("searchbox").first.focus()
        panel = scan(page, code)
        expect(panel.get_by_role("heading", level=2)).to_have_text("watched" if code == "PAL-4" else code)
        expect(panel.locator("button.button").first).to_be_visible()
        assert page.locator("button.button:enabled, .stop-all:enabled").count() == 0
    # The server refuses too, whatever the page shows.
    status = page.evaluate(
        "fetch('/api/v1/safety/stop-all', {method: 'POST'}).then((answer) => answer.status)"
    )
    assert status == 403
    assert not api.get("safety").json()["dispatch_held"]
    button(page, "Sign out").click()
    expect(page.get_by_label("Access token")).to_be_visible()
    assert page.evaluate("fetch('/api/v1/tasks').then((answer) => answer.status)") == 401
    api.post("tasks/watched/cancel").raise_for_status()


def test_every_page_fits_a_tablet_in_chinese_and_no_request_leaves_the_origin(consoles, plant):
    page = consoles.open("operator", locale="zh-CN", viewport={"width": 768, "height": 1024}, has_touch=True)
    for name in ("总览", "地图", "任务", "报警", "安全", "设备", "统计"):
        visit(page, name)
        expect(page.get_by_role("heading", level=1)).to_have_text(name)
        for tab in page.locator(".tabs button").all():
            tab.click()
        expect(page.get_by_text("加载中")).to_have_count(0)
        expect(button(page, "全部停止")).to_be_in_viewport(ratio=1)
        assert page.locator("main").evaluate("(main) => main.scrollWidth <= main.clientWidth")
    assert len(consoles.requests) > 50
    assert [url for url in consoles.requests if not url.startswith(f"{plant.url}/")] == []


@pytest.mark.soak
def test_a_machine_is_stopped_locked_and_taken_out_for_maintenance_and_brought_back(page, api):
    def restrictions():
        safety = api.get("safety").json()
        return [[one["name"] for one in safety[kind]] for kind in ("holds", "locks", "out_of_service")]

    panel = scan(page, "hoist-1-1")
    button(panel, "Stop").click()
    expect(page.locator(".banners")).to_contain_text("A part of the site is stopped: hoist-1-1")
    button(panel, "Lock").click()
    confirm(page, "Lock", name="WO/1", reason="new ropes")
    button(panel, "Take out of service").click()
    confirm(page, "Take out of service", reason="new ropes")
    assert restrictions() == [["hoist-1-1"], ["WO/1"], ["hoist-1-1"]]
    visit(page, "Safety")
    for label, confirmation in (("Release lock",) * 2, ("Return to service",) * 2, ("Resume", "Resume now")):
        button(page, label).click()
        confirm(page, confirmation)
        expect(button(page, label)).to_be_hidden()
    assert restrictions() == [[], [], []]


@pytest.mark.soak
def test_a_stray_pallet_is_sent_away_and_a_missing_one_is_confirmed_lost(page, api, plant):
    floor = plant.simulated.plant
    plant.on_loop(lambda: floor.put_by_hand("STRAY", "B1_L1_02"))
    visit(page, "Alarms")
    button(page.get_by_role("article", name="Pallet without a task"), "Send it away").click()
    confirm(page, "Send it away", to="B1_L1_04")
    wait_until(
        lambda: api.get("tasks", params={"pallet": "STRAY", "status": "done"}).json()["items"], "it to go"
    )
    api.post("safety/stop-all")
    order(api, "vanishes", "PAL-5")
    wait_until(lambda: api.get("tasks/vanishes").json()["location"], "the pallet")
    plant.on_loop(lambda: (plant.simulated.people.withdraw("PAL-5"), floor.take_by_hand("PAL-5")))
    button(page.get_by_role("article", name="Pallet missing"), "Confirm lost").click()
    confirm(page, "Confirm lost")
    assert api.get("tasks/vanishes").json()["note"] == "lost at B1_L1_01"
    api.post("dispatch/resume").raise_for_status()


@pytest.mark.soak
def test_a_stop_that_a_device_does_not_prove_is_shown_as_not_confirmed(page, api, plant):
    link = plant.simulated.links[VEHICLE]
    publish, link.publish = link.publish, lambda *_, **__: None
    button(page, "Stop all").click()
    expect(page.locator(".banners")).to_contain_text("The stop is NOT confirmed")
    visit(page, "Safety")
    expect(page.get_by_role("row").filter(has_text="Not proved")).to_contain_text(VEHICLE)
    link.publish = publish
    epoch = api.get("safety").json()["epoch"]
    api.post(
        "safety/recover",
        json={"recovery_id": "R", "reason": "seen", "expected_epoch": epoch, "mode": "clear"},
    )
    api.post("dispatch/resume").raise_for_status()
    expect(page.locator(".banners")).to_be_empty()
