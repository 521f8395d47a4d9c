"""`haulway sim --report` and `--vary` as a user runs them, and their pages in Chromium."""

import json
import math
from types import SimpleNamespace

import pytest
from msgspec.structs import replace
from playwright.sync_api import expect, sync_playwright

from haulway.errors import InputError
from tests.apps.rig import CAMPUS, DRILL, DRILL_TASKS, EXAMPLES
from tests.conftest import program
from tests.console.rig import launch
from tests.report.rig import TOWER, sim, site_of, upstairs, write_list

MARKUP = "</script><img src=x onerror=alert(1)>{0}&amp;托盘"
WAIT_MS = 60_000


@pytest.fixture(scope="module")
def browser():
    program("chromium")
    expect.set_options(timeout=WAIT_MS)
    with sync_playwright() as driver:
        browser = launch(driver)
        yield browser
        browser.close()


@pytest.fixture
def opened(browser):
    """Opens a report. It may raise no error, and ask for nothing but itself."""
    page, faults = browser.new_page(viewport={"width": 1280, "height": 900}), []
    page.set_default_timeout(WAIT_MS)
    page.on("pageerror", lambda error: faults.append(error.stack))
    page.on("console", lambda message: faults.append(message.text))  # such as a breach of the security policy
    page.on("request", lambda request: request.is_navigation_request() or faults.append(request.url))

    def open_(file):
        page.goto(file.as_uri())
        page.locator(".chart svg").first.wait_for()
        return page

    yield open_
    page.close()
    assert faults == []


@pytest.fixture(scope="module")
def tower(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tower")
    site, tasks = site_of(TOWER, folder, name=MARKUP), upstairs(8)
    tasks = [replace(task, pallet=f"{MARKUP}{at}") for at, task in enumerate(tasks)]
    run = [site.path, write_list(folder, tasks), "--set", "floor_s=60", "--json"]
    status, printed = sim(*run, "--report", folder / "out.html", "--trace", folder / "trace.jsonl")
    assert status == 0
    lines = [json.loads(line) for line in (folder / "trace.jsonl").read_text("utf-8").splitlines()]
    return SimpleNamespace(
        folder=folder, report=folder / "out.html", run=run, outcome=json.loads(printed), trace=lines
    )


def seek(page, time_s):
    page.get_by_role("slider", name="Time").fill(str(time_s))


def test_a_report_changes_nothing_in_the_run_and_repeats_byte_for_byte(tower, tmp_path):
    assert json.loads(sim(*tower.run, "--trace", tmp_path / "trace.jsonl")[1]) == tower.outcome
    assert (tmp_path / "trace.jsonl").read_bytes() == (tower.folder / "trace.jsonl").read_bytes()
    sim(*tower.run, "--report", tmp_path / "again.html")
    assert (tmp_path / "again.html").read_bytes() == tower.report.read_bytes()


def test_the_page_shows_the_runs_figures(tower, opened):
    page = opened(tower.report)
    expect(page.locator("#verdict h1")).to_contain_text("The bottleneck is hoist-1-1")
    expect(page.locator(".stat").nth(0)).to_contain_text("8of 8")
    ceiling = 3600 / (2 * 10 + 2 * (4 + 60))
    rate = tower.outcome["pallets_per_hour"]
    expect(page.locator(".stat").nth(2)).to_contain_text(
        f"{rate:.0f}{rate / round(ceiling, 1):.0%} of ceiling"
    )
    for chart in ("throughput", "lead-times"):
        titles = page.locator(f"#{chart} .bar title").all_text_contents()
        assert sum(int(title.split(": ")[1].split()[0]) for title in titles) == 8
    names = page.locator("li.timeline > :first-child").all_text_contents()
    assert names == ["hoist-1-1", "1-1-1", "1-1-2", "1-2-1", "1-2-2"]
    share = page.locator(".usage .limit strong").text_content()
    expect(page.locator("li.timeline .number").first).to_have_text(share)
    expect(page.locator("#congestion dt").first).to_have_text("B1_L1_HOIST1")


def test_the_consoles_styles_reach_the_page(tower, opened):
    page = opened(tower.report)
    for part, name, value in (
        ("#slowest th", "text-align", "left"),
        (".stats", "display", "grid"),
        (".tabs", "border-radius", "8px"),
        (".card", "background-color", "rgb(255, 255, 255)"),
    ):
        expect(page.locator(part).first).to_have_css(name, value)
    assert page.evaluate("[...document.fonts].map((font) => font.status)") == ["loaded"]


def test_users_text_stays_text(tower, opened):
    page = opened(tower.report)
    assert page.title() == f"Simulation of {MARKUP}"
    expect(page.locator("#slowest td").first).to_contain_text(MARKUP)
    assert page.locator("img").count() == 1  # the logo


def test_the_replay_has_vehicles_and_pallets_where_the_trace_has_them(tower, opened):
    page = opened(tower.report)
    replay = page.locator("#replay")
    replay.get_by_role("button", name="L2").click()
    poses = [line for line in tower.trace if line.get("map") == "L2"]
    taken = next(line for line in tower.trace if line.get("on") in ("1-2-1", "1-2-2"))
    pose = next(
        one
        for one in poses
        if one["vehicle"] == taken["on"] and one["t"] % 1 == 0 and one["t"] > taken["t"] + 12
    )
    nodes = [node for node in TOWER.draw()[1].nodes.values() if node.map == "L2"]
    xs, ys = [node.x for node in nodes], [node.y for node in nodes]
    box = replay.locator("canvas").bounding_box()
    scale = box["height"] / (max(ys) - min(ys) + 6)
    spot = {
        "x": box["width"] / 2 + (pose["x"] - (min(xs) + max(xs)) / 2) * scale,
        "y": box["height"] / 2 - (pose["y"] - (min(ys) + max(ys)) / 2) * scale,
    }
    seek(page, math.ceil(tower.outcome["makespan_s"]))
    expect(replay.locator("dd")).to_have_text(["8", "0", "0"])
    seek(page, int(pose["t"]))
    replay.locator("canvas").hover(position=spot)
    expect(replay.locator(".tip")).to_have_text(f"{taken['on']}, running loaded: {taken['pallet']}")
    seek(page, 0)
    expect(replay.locator("dd")).to_have_text(["0", "8", "0"])


def test_the_replay_plays_to_its_end_and_follows_the_timelines(tower, opened):
    page = opened(tower.report)
    page.locator("#timelines canvas").first.click()
    slider = page.get_by_role("slider", name="Time")
    assert int(slider.input_value()) == pytest.approx(tower.outcome["makespan_s"] / 2, abs=3)
    page.get_by_role("button", name="300").click()
    page.get_by_role("button", name="Play").click()
    expect(slider).to_have_value(slider.get_attribute("max"))
    expect(page.get_by_role("button", name="Play")).to_be_visible()


@pytest.mark.parametrize("width", [390, 820])
def test_the_page_fits_a_small_screen(tower, opened, width):
    page = opened(tower.report)
    page.set_viewport_size({"width": width, "height": 900})
    assert page.evaluate("document.documentElement.scrollWidth") == width


def test_a_run_that_stalls_says_so_and_why(tmp_path, opened):
    site = site_of(TOWER, tmp_path)
    status, _ = sim(
        site.path,
        write_list(tmp_path, upstairs(2)),
        "--set",
        "floor_s=9000",
        "--report",
        tmp_path / "out.html",
    )
    page = opened(tmp_path / "out.html")
    assert status == 1
    expect(page.locator("#verdict h1")).to_have_text("The run stalled, and 2 of 2 pallets never arrived.")
    expect(page.get_by_role("alert")).to_contain_text("T0: ")


def test_a_run_with_faults_and_a_site_without_a_roadmap_have_reports(tmp_path, opened):
    sim(DRILL, DRILL_TASKS, "--faults", "--report", tmp_path / "drill.html")
    expect(opened(tmp_path / "drill.html").locator(".about")).to_contain_text("with faults")
    tasks = tmp_path / "three.csv"
    tasks.write_text("\n".join((EXAMPLES / "vendors/head-on.csv").read_text().splitlines()[:4]))
    assert sim(EXAMPLES / "vendors/site.toml", tasks, "--report", tmp_path / "vendors.html")[0] == 0
    expect(opened(tmp_path / "vendors.html").locator("#timelines")).to_contain_text("hik-14 on L2")


def test_vary_finds_where_one_more_vehicle_stops_paying(tmp_path, opened):
    tasks = [replace(one, destination="B1_L1_03") if at < 3 else one for at, one in enumerate(upstairs(11))]
    site = site_of(TOWER, tmp_path)
    run = [site.path, write_list(tmp_path, tasks), "--json"]
    status, printed = sim(
        *run, "--vary", "agv-1@L2.vehicles=1,3,4", "--seeds", 2, "--report", tmp_path / "out.html"
    )
    (curve,) = json.loads(printed)["curves"]
    assert (status, curve["enough"]) == (0, 3)
    one, other = (each["figures"] for each in curve["rows"][0]["runs"])
    assert one["mean_lead_s"] != other["mean_lead_s"]
    alone = json.loads(sim(*run, "--set", "agv-1@L2.vehicles=1", "--shuffle", "--seed", 1)[1])
    assert alone["pallets_per_hour"] == other["pallets_per_hour"]
    page = opened(tmp_path / "out.html")
    expect(page.locator("#verdict h1")).to_contain_text(
        "One more vehicle stops paying at agv-1@L2.vehicles = 3"
    )
    expect(page.locator("#throughput .point")).to_have_count(3)
    expect(page.locator("#runs .selected td").first).to_have_text("3")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--report", "tasks.csv"], "must end in .html"),
        (["--report", "nowhere/out.html"], "No such file"),
        (["--report", "out.html", "--faults", "--seeds", 2], "takes one run"),
        (["--vary", "floor_s=1,2", "--trace", "trace.jsonl"], "take one run"),
        (["--vary", "floor_s=1", "--vary", "floor_s=2"], "twice"),
        (["--vary", "floor_s=1..100", "--vary", "pick_s=1..100"], "limit of 2000"),
        (["--vary", "vehicles=2,900"], "vehicles=900: the roadmap has no room"),
        (["--set", "floor_s=1,2"], "takes one value"),
    ],
)
def test_bad_options_are_refused_before_any_run(tower, monkeypatch, options, cause):
    monkeypatch.chdir(tower.folder)
    with pytest.raises(InputError, match=cause):
        sim(*tower.run, *options)


@pytest.mark.soak
@pytest.mark.timeout(1200)
def test_a_whole_shift_makes_a_file_that_can_be_mailed(tmp_path, opened):
    assert sim(CAMPUS, CAMPUS.with_name("shift.csv"), "--report", tmp_path / "shift.html")[0] == 0
    assert (tmp_path / "shift.html").stat().st_size < 1_000_000
    expect(opened(tmp_path / "shift.html").locator("#verdict h1")).to_contain_text("The load is light")
