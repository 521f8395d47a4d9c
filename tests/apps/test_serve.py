"""`haulway serve` as a process of its own."""

import contextlib
import resource
import shutil
import signal
import socket

import httpx
import pytest

from haulway.apps.serve import Options, Server
from haulway.clock import run_at_speed
from haulway.errors import InputError
from haulway.site.load import load_site
from tests.apps.rig import CAMPUS, DRILL, audit, order, run

TRIP = {"task": "T1", "pallet": "P1", "from": "13#_L1_02", "to": "15#_L4_05"}
FIRST = {"id": "T1", "pallet": "P1", "from": "B1_L1_01", "to": "B3_L1_02"}
SECOND = {"id": "T2", "pallet": "P2", "from": "B2_L1_01", "to": "B1_L2_02"}


def status(server, task_id):
    return server.get(f"tasks/{task_id}")["status"]


def reason(reply):
    assert reply.headers["content-type"] == "application/problem+json"
    return reply.status_code, reply.json()["reason"]


def test_a_pallet_crosses_three_buildings_through_a_stop_and_a_kill(installation, outside_data):
    plant = installation.plant([TRIP], speed=40)
    server = installation.serve().ready()
    assert server.post("tasks", order(TRIP)).status_code == 201
    server.wait_for(lambda: server.get("tasks/T1")["location"] == "hoist-13", "the first hoist")
    server.wait_for(
        lambda: any(vehicle["driving"] for vehicle in server.get("vehicles")["items"]), "a vehicle"
    )
    assert server.post("safety/stop-all", {}).json()["proved"]
    poses = [(vehicle["x"], vehicle["y"]) for vehicle in server.get("vehicles")["items"]]

    server.kill()
    server = installation.serve().ready()
    server.wait_for(
        lambda: all(vehicle["x"] is not None for vehicle in server.get("vehicles")["items"]), "reports"
    )
    assert server.get("safety")["dispatch_held"]
    assert [(vehicle["x"], vehicle["y"]) for vehicle in server.get("vehicles")["items"]] == poses
    assert server.post("tasks", order(TRIP)).status_code == 200

    assert server.post("dispatch/resume", {}).is_success
    server.wait_for(lambda: status(server, "T1") == "done", "the delivery")
    assert (server.stop(), plant.stop()) == (0, 0)
    assert "Traceback" not in server.said() + plant.said()
    assert audit(outside_data, CAMPUS, installation.tasks, installation.trace)["delivered"] == 1


def test_bad_requests_get_clear_errors_and_store_nothing(installation, warehouse, tmp_path):
    one_way, _ = DRILL.read_text().rsplit("[[conveyor]]", 1)  # nothing leads back from the third hall
    url = f"http://127.0.0.1:{warehouse.server_port}/hook"
    installation.site = tmp_path / "site.toml"
    installation.site.write_text(
        f'{one_way}[[webhook]]\nname = "wms"\nurl = "{url}"\nsecret_env = "WMS_SECRET"\n'
    )
    shutil.copy(DRILL.with_name("layout.lif.json"), tmp_path)
    server = installation.serve().ready()
    assert server.post("tasks", FIRST).status_code == 201
    assert server.post("tasks", FIRST).status_code == 200
    assert reason(server.post("tasks", {**SECOND, "to": "B9_L1_01"})) == (422, "UNKNOWN_STATION")
    assert reason(server.post("tasks", {**SECOND, "from": "B3_L1_01"})) == (422, "NO_ROUTE")
    assert reason(server.post("tasks", {**SECOND, "pallet": "P1"})) == (409, "PALLET_IN_OPEN_TASK")
    assert reason(server.post("tasks", {**SECOND, "id": "T1"})) == (409, "TASK_ID_CONFLICT")
    assert reason(server.http.post("/api/v1/tasks", content=b'{"id": ')) == (422, "MALFORMED_JSON")
    assert reason(server.post("task-batches", {"tasks": [SECOND, {**FIRST, "id": "T3"}]}))[0] == 409
    assert [event["subject"] for event in server.get("events")["items"] if "task" in event["kind"]] == ["T1"]
    assert [task["id"] for task in server.tasks()] == ["T1"]
    server.wait_for(lambda: warehouse.accepted("T1") == ["task.created"], "the webhook")
    assert server.answers("/api/v1/demo") == 404

    rival = run("serve", DRILL, "--http", "127.0.0.1:0", cwd=tmp_path)
    assert (rival.returncode, "in use by another Haulway server" in rival.stderr) == (2, True)


@contextlib.contextmanager
def full_disk(server):
    limits = resource.prlimit(server.child.pid, resource.RLIMIT_FSIZE)
    resource.prlimit(server.child.pid, resource.RLIMIT_FSIZE, (0, limits[1]))
    yield
    if server.child.poll() is None:
        resource.prlimit(server.child.pid, resource.RLIMIT_FSIZE, limits)


def test_a_full_disk_and_a_restore_lose_no_task_and_no_stop(installation, tmp_path):
    installation.site = DRILL
    installation.plant([], speed=10)
    server = installation.serve().ready().with_all_devices()
    assert server.post("tasks", FIRST).status_code == 201
    with full_disk(server):
        assert server.post("safety/stop-all", {}).json()["proved"]
        server.wait_for(lambda: server.answers("/readyz") == 503, "the disk to be noticed")
        assert reason(server.post("tasks", SECOND)) == (503, "STORE_UNAVAILABLE")
        assert status(server, "T1") == "pending"
        assert "database" in [alarm["kind"] for alarm in server.get("alarms")["items"]]
    assert server.ready().post("tasks", SECOND).status_code == 201
    assert server.post("dispatch/resume", {}).is_success
    assert not list(tmp_path.glob("*.hold"))
    assert run("backup", "copy", cwd=tmp_path).returncode == 0

    with full_disk(server):
        assert server.post("safety/stop-all", {}).json()["proved"]
        server.kill()
    server = installation.serve().ready()
    assert server.get("safety")["dispatch_held"]
    assert server.stop(signal.SIGINT) == 0
    assert "Traceback" not in server.said()

    assert "Restored 2 tasks" in run("restore", "copy", "--db", "sqlite:///new.db", cwd=tmp_path).stdout
    server = installation.serve("--db", "sqlite:///new.db").ready()
    assert [task["id"] for task in server.tasks()] == ["T1", "T2"]
    assert "restored from a backup" in server.get("safety")["holds"][0]["reason"]


def start(site, speed=1, **options):
    async def briefly():
        async with Server(
            site, Options(**{"http": "127.0.0.1:0", "grpc": "127.0.0.1:0", **options})
        ).running():
            pass

    run_at_speed(briefly(), speed)


def test_a_start_that_cannot_work_says_why(tmp_path):
    site, db = load_site(CAMPUS), f"sqlite:///{tmp_path}/site.db"
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        for options, message in (
            ({"http": f"127.0.0.1:{port}"}, f"cannot serve HTTP on 127.0.0.1:{port}: Address already in use"),
            ({"grpc": f"127.0.0.1:{port}"}, f"gRPC on 127.0.0.1:{port}"),
            ({"broker_port": port}, f"the embedded broker cannot listen on 127.0.0.1:{port}"),
            ({"db": f"sqlite:///{tmp_path}/missing/site.db"}, "its folder is missing or cannot be written"),
        ):
            with pytest.raises(InputError, match=message):
                start(site, **{"db": db, "broker_port": 0, **options})


def test_a_fast_clock_is_refused_beyond_loopback():
    async def build():  # building only judges the addresses; nothing is dialled before `running`
        Server(load_site(CAMPUS), Options(db="", http="", broker="mqtt://broker.invalid"))

    with pytest.raises(InputError, match="--speed is for tests"):
        run_at_speed(build(), 10)


def test_a_client_that_never_closes_its_connections_shuts_nobody_out(installation):
    installation.site = DRILL
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (256, limits[1]))  # which the server inherits
    try:
        server = installation.serve()
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
    server.ready()
    with contextlib.ExitStack() as stack:
        for _ in range(300):
            stack.enter_context(socket.create_connection(("127.0.0.1", server.port)))
        assert httpx.get(server.http.base_url.join("/readyz"), trust_env=False, timeout=60).is_success
