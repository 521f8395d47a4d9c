"""Whole sites of other makers' equipment: on the virtual clock, mixed with real devices, and as processes."""

import json
import re

import pytest

from haulway.apps.control import load_sound_site
from haulway.apps.faults.drill import Drill
from haulway.apps.sim import Simulation
from haulway.sim.clock import run_virtual
from haulway.site.task_list import read_task_list
from tests.apps.rig import EXAMPLES, Installation, Server, order, read_tasks, write_tasks
from tests.conftest import free_port
from tests.vendors.ports import free_seer_ports

VENDORS = EXAMPLES / "vendors"

MIXED = """
[[fleet]]
name = "seer"
driver = "seer"
stations = ["in", "out", "down"]
travel_s = 10
options.vehicles = [{{ name = "jack-1", address = "127.0.0.1:{seer}", home = "LM1" }}]

[[lift]]
name = "hoist"
driver = "http"
stations = ["down", "up"]
transfer_s = 5
start_stop_s = 2
floor_s = 3
options.url = "http://127.0.0.1:{hoist}"
{marks}
[[conveyor]]
name = "belt"
driver = "{belt}"
from = "up"
to = "end"
capacity = 2
travel_s = 10
{marks}
[[fleet]]
name = "upstairs"
driver = "{upstairs}"
stations = ["end", "up", "rack", "shelf"]
travel_s = 40
{marks}
[[station]]
name = "out"
sensing = "none"

[[station]]
name = "down"
sensing = "sensor"
"""
TRIPS = [("in", "rack"), ("shelf", "out"), ("in", "end"), ("shelf", "out")]
ROWS = [{"task": f"T{n}", "pallet": f"P{n}", "from": a, "to": b} for n, (a, b) in enumerate(TRIPS)]


def write_mixed(folder, belt="plc", upstairs="http", marks=""):
    text = MIXED.format(seer=free_seer_ports(), hoist=free_port(), belt=belt, upstairs=upstairs, marks=marks)
    (folder / "site.toml").write_text(text)
    return folder / "site.toml"


def simulate(site_file, tasks_file, count=None, kind=Simulation, **options):
    site = load_sound_site(site_file)

    async def main():
        with kind(site, read_task_list(tasks_file, site)[:count], **options) as simulation:
            return await simulation.run()

    outcome = run_virtual(main())
    assert outcome.succeeded, outcome
    return outcome


def test_the_example_delivers_a_head_on_load_without_a_layout():
    assert simulate(VENDORS / "site.toml", VENDORS / "head-on.csv", 6).delivered == 6


@pytest.mark.parametrize("drivers", [("plc", "http"), ("acme", "acme")])
def test_every_kind_of_carrier_and_station_works_in_one_site_also_with_a_third_partys_driver(
    tmp_path, drivers
):
    site, tasks = write_mixed(tmp_path, *drivers), write_tasks(tmp_path / "tasks.csv", ROWS)
    assert simulate(site, tasks) == simulate(site, tasks)


@pytest.mark.soak
@pytest.mark.parametrize("seed", range(4))
def test_vendor_sites_deliver_under_every_fault(tmp_path, seed):
    simulate(VENDORS / "site.toml", VENDORS / "head-on.csv", 20, Drill, seed=seed)
    rows = [{"task": f"T{n}", "pallet": f"P{n}", "from": a, "to": b} for n, (a, b) in enumerate(TRIPS * 8)]
    simulate(write_mixed(tmp_path), write_tasks(tmp_path / "tasks.csv", rows), None, Drill, seed=seed)


def serve(installation, *options):
    listeners = "--broker-port", 0, "--grpc", "127.0.0.1:0"
    return installation.start("serve", installation.site, *listeners, *options, kind=Server).ready()


def done(server, rows):
    return len(server.tasks(status="done")) == len(rows)


def test_a_real_fleet_hands_over_to_simulated_devices_in_one_server(tmp_path):
    site = write_mixed(tmp_path, marks="simulated = true\n")
    unsensed = "".join(f'[[station]]\nname = "{name}"\nsensing = "none"\n' for name in ("in", "down"))
    site.write_text(f'{site.read_text()}[[station]]\nname = "[ures][pnah]*"\nsimulated = true\n{unsensed}')
    with Installation(tmp_path) as installation:
        installation.site = site
        simulator = installation.start("simulator", site, "seer", "--speed", 20)
        server = serve(installation, "--speed", 20)
        assert server.post("tasks", order(ROWS[0])).status_code == 201
        server.post("arrivals", {"station": "in", "pallet": "P0"}).raise_for_status()
        simulator.wait_for(lambda: done(server, ROWS[:1]), "the delivery")
        assert [leg["carrier"] for leg in server.get("tasks/T0")["legs"]] == ["seer", "hoist", "upstairs"]
        server.post("lifts/hoist/call", {"station": "down"}).raise_for_status()


@pytest.mark.soak
def test_the_plant_serves_every_vendors_device_where_the_site_file_puts_it(tmp_path):
    site, rows = write_mixed(tmp_path, upstairs="hikrobot"), [ROWS[0], ROWS[2]]
    urls = (f'options.{key} = "http://127.0.0.1:{free_port()}"\n' for key in ("url", "status_url"))
    site.write_text(site.read_text().replace("travel_s = 40\n", f"travel_s = 40\n{''.join(urls)}"))
    links = ("--plc", f"127.0.0.1:{free_port()}", "--speed", 20)
    with Installation(tmp_path) as installation:
        installation.site = site
        plant = installation.start("plant", site, *links, "--tasks", write_tasks(installation.tasks, rows))
        server = serve(installation, *links)
        for row in rows:
            assert server.post("tasks", order(row)).status_code == 201
        plant.wait_for(lambda: done(server, rows), "both deliveries")
        assert (server.stop(), plant.stop()) == (0, 0)
        assert re.search("delivered=2 .*violations=0", plant.said())


@pytest.mark.soak
@pytest.mark.timeout(1200)
def test_three_hikrobot_fleets_and_three_http_hoists_as_processes_create_no_transport_twice(tmp_path):
    ports, rows = {}, read_tasks(VENDORS / "head-on.csv", 20)
    text = (VENDORS / "site.toml").read_text(encoding="utf-8")
    text = re.sub(r"(?<=127\.0\.0\.1:)\d+", lambda old: str(ports.setdefault(old[0], free_port())), text)
    (site := tmp_path / "site.toml").write_text(text, encoding="utf-8")
    share, speed = f"127.0.0.1:{free_port()}", ("--speed", 30)
    links = ("--plc", f"127.0.0.1:{free_port()}", *speed)
    with Installation(tmp_path) as installation:
        installation.site, start = site, installation.start
        tasks = write_tasks(installation.tasks, rows)
        plant = start(
            "plant", site, *links, "--share", share, "--tasks", tasks, "--trace", installation.trace
        )
        plant.wait_for(lambda: "is running" in plant.said(), "the plant")
        names = [f"{kind}-{building}" for kind in ("hik", "hoist") for building in (13, 14, 15)]
        trouble = ("--lose", 0.15, "--repeat", 0.15)
        simulators = {
            name: start("simulator", site, name, "--join", share, *trouble, *speed) for name in names
        }
        for simulator in simulators.values():
            simulator.wait_for(lambda one=simulator: "is running" in one.said(), "a simulator")
        server = serve(installation, *links)
        for row in rows:
            assert server.post("tasks", order(row)).status_code == 201
        server.wait_for(lambda: len(server.tasks(status="done")) >= 5, "the first deliveries", 500)
        server.kill()
        server = serve(installation, *links)
        server.wait_for(lambda: done(server, rows), "every delivery", 600)
        legs = [leg["carrier"] for task in server.tasks() for leg in task["legs"]]
        assert server.get("safety")["state"] == "open"
        assert (server.stop(), plant.stop()) == (0, 0)
        assert re.search(rf"delivered={len(rows)} .*violations=0", plant.said())
        for name, simulator in simulators.items():
            assert simulator.child.wait(60) == 0
            counts = json.loads(simulator.said().splitlines()[-1])
            print(name, counts)
            assert counts["request_lost"] and counts["reply_lost"] and counts["repeated"]
            assert (counts["transports"], counts["violations"]) == (
                legs.count(name) if "hik" in name else 0,
                0,
            )
    moves = [json.loads(line) for line in installation.trace.read_text().splitlines()]
    assert sum(str(move["on"]).startswith(("hik", "hoist")) for move in moves) == len(legs)
