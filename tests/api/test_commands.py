"""The operations commands, run as a person would against a real server."""

import json
import os
import subprocess
import sys

import pytest

from haulway.cli.main import main
from haulway.safety import IDLE, MOVING
from tests.api.keys import Keys
from tests.api.site_server import SiteServer
from tests.conftest import free_port

pytestmark = pytest.mark.filterwarnings("ignore:Cyclopts application invoked without tokens")

SOURCE, DESTINATION = "13#_L1_02", "15#_L4_05"


@pytest.fixture
def haulway(monkeypatch, capsys):
    """Returns what the command printed, after checking its exit status."""

    def run(*arguments, status=0):
        monkeypatch.setattr(sys, "argv", ["haulway", *map(str, arguments)])
        code = 0
        try:
            main()
        except SystemExit as leaving:
            code = leaving.code or 0
        printed = capsys.readouterr()
        assert (1 if isinstance(code, str) else code) == status, (code, printed)
        return code if isinstance(code, str) else printed.err if status == 2 else printed.out

    return run


@pytest.fixture
def server(tmp_path, monkeypatch, capsys):
    with SiteServer(tmp_path) as running:
        monkeypatch.setenv("HAULWAY_SERVER", running.url)
        capsys.readouterr()
        yield running


def test_a_task_is_created_changed_and_cancelled(server, haulway, tmp_path):
    assert "waits for pallet 007" in haulway("task", "create", "PO/1", "007", SOURCE, DESTINATION)
    assert json.loads(haulway("task", "priority", "PO/1", "-5", "--json"))["priority"] == -5
    assert "held until a person releases it (customs)" in haulway(
        "task", "hold", "PO/1", "--reason", "customs"
    )
    assert "pending" in haulway("task", "release", "PO/1")
    assert "TASK_NOT_HELD" in haulway("task", "release", "PO/1", status=1)
    assert "did you mean" in haulway("task", "redirect", "PO/1", "14#_L3_2", status=2).lower()
    assert "14#_L3_02" in haulway("task", "redirect", "PO/1", "14#_L3_02")
    assert "007" in haulway("station", "arrival", SOURCE, "007")
    assert json.loads(haulway("task", "locate", "PO/1", "13#_L2_02", "--json"))["location"] == "13#_L2_02"
    assert "lost at 13#_L2_02" in haulway("task", "lost", "PO/1")

    (tmp_path / "day.csv").write_text(f"task,pallet,from,to\n...,[red]8,{SOURCE},{DESTINATION}\n")
    assert "Created 1 task." in haulway("task", "import", tmp_path / "day.csv")
    assert "[red]8" in haulway("task", "show", "...")
    assert "TASK_NOT_FOUND" in haulway("task", "show", ".", status=1)  # and not the list, one step up
    assert "cancelled" in haulway("task", "cancel", "...")
    assert [line.split()[0] for line in haulway("task", "list").splitlines()] == ["ID", "...", "PO/1"]
    assert haulway("task", "list", "--status", "running") == "none\n"


def test_an_unknown_pallet_raises_an_alarm_and_is_sent_away(server, haulway):
    server.on_loop(lambda: server.dispatcher.alarms.sound("test", SOURCE, "A bell\x1b[2J rang.", "Listen."))
    listed = haulway("alarm", "list")
    assert "A bell\\x1b[2J rang." in listed
    assert "Acknowledged by anonymous" in haulway("alarm", "acknowledge", listed.splitlines()[1].split()[0])

    haulway("station", "arrival", SOURCE, "stray")
    assert "NO_READER" in haulway("station", "read-again", SOURCE, status=1)
    assert (
        json.loads(haulway("station", "reject", SOURCE, "--to", DESTINATION, "--json"))["pallet"] == "stray"
    )
    assert "draining" in haulway("station", "out-of-service", DESTINATION, "--drain")
    assert "draining" not in haulway("station", "in-service", DESTINATION)
    haulway("station", "arrival", "13#_L3_02", "other")
    haulway("station", "removal", "13#_L3_02")
    stations = haulway("station", "list")
    assert "stray" in stations
    assert "other" not in stations


def test_the_runbook_leads_from_an_unproved_stop_back_to_work(server, haulway):
    name, hoist = next(iter(server.probes.items()))
    hoist.facts = MOVING
    assert name in haulway("safety", "stop", "--reason", "smoke", status=1)
    state = haulway("safety", "state")
    assert all(word in state for word in ("latched", "STOP_UNCONFIRMED", "smoke"))
    assert "SAFETY_LATCHED" in haulway("safety", "resume", status=1)

    def recover(*options, status=0):
        epoch = json.loads(haulway("safety", "state", "--json"))["epoch"]
        return haulway("safety", "recover", "--epoch", epoch, "--reason", "looked", *options, status=status)

    hoist.facts = IDLE
    assert "epoch_mismatch" in haulway(
        "safety", "recover", "--epoch", 1, "--reason", "x", "--clear", status=1
    )
    assert "latched" in recover()
    assert "recovered. The gate is open" in recover("--clear")
    assert "The gate is open" in haulway("safety", "restore", "--reason", "new shift")
    assert haulway("safety", "resume") == "Resumed.\n"
    assert server.on_loop(lambda: server.gate.dispatching)
    assert "system.latched" in haulway("safety", "events")
    assert "stop_all" in haulway("safety", "audit", "--limit", 200)


def test_a_part_of_the_site_is_stopped_locked_and_taken_out_of_service(server, haulway):
    name = next(iter(server.probes))
    assert f"The hold is named {name!r}" in haulway("safety", "stop", "--device", name)
    assert [each.name for each in server.on_loop(server.gate.status).devices if each.held] == [name]
    haulway("safety", "resume", name)
    haulway("safety", "lock", "WO 17", "--device", name, "--reason", "new ropes")
    assert "new ropes" in haulway("device", "list")
    haulway("safety", "unlock", "WO 17")
    assert "open" in haulway("device", "out-of-service", name, "--reason", "service", "--drain")
    assert "draining" in haulway("device", "carriers")
    assert "removed" in haulway("device", "out-of-service", name, "--reason", "service")
    assert "open" in haulway("device", "in-service", name)
    assert "out_of_service" not in haulway("device", "carriers")
    assert "DEVICE_NOT_FOUND" in haulway("device", "in-service", "nothing", status=1)


def test_a_token_made_by_the_command_opens_a_tls_server_until_it_is_revoked(
    tmp_path, haulway, monkeypatch, capsys
):
    keys = Keys(tmp_path, "token")
    settings = tmp_path / "site.toml"
    settings.write_text('[access]\ntoken_file = "tokens.json"\n')
    with SiteServer(tmp_path, keys.access) as server:
        capsys.readouterr()
        remote = ("--server", server.url, "--ca", keys.ca)
        assert "UNAUTHENTICATED" in haulway("safety", "state", *remote, status=1)
        assert "certificate verify failed" in haulway("safety", "state", "--server", server.url, status=1)
        (tmp_path / "mine").write_text(haulway("token", "create", settings, "wms", "--role", "operator"))
        assert "exists" in haulway("token", "create", settings, "wms", "--role", "observer", status=2)
        assert "wms" in haulway("token", "list", settings)
        assert "open" in haulway("safety", "state", *remote, "--token-file", tmp_path / "mine")
        monkeypatch.setenv("HAULWAY_TOKEN", (tmp_path / "mine").read_text())
        assert "PERMISSION_DENIED" in haulway("safety", "restore", "--reason", "x", *remote, status=1)
        haulway("token", "revoke", settings, "wms")
        assert "revoked" in haulway("safety", "state", *remote, status=1)


def test_a_server_that_is_not_there_is_named_without_a_traceback():
    address = f"http://127.0.0.1:{free_port()}"
    run = subprocess.run(
        [sys.executable, "-m", "haulway", "safety", "stop"],
        env=os.environ | {"HAULWAY_SERVER": address},
        capture_output=True,
        text=True,
    )
    assert run.returncode == 1
    assert run.stderr.startswith(f"haulway: cannot reach {address}")


def test_input_that_would_reach_something_else_is_refused_before_it_is_sent(server, haulway, tmp_path):
    assert "is empty" in haulway("task", "show", "", status=2)
    assert "is empty" in haulway("device", "in-service", "", status=2)
    host, _, port = server.url.rpartition(":")
    for address in (f"{host}:{int(port) + 65536}", f"{host}:x", "http://", server.url.replace("http", "ftp")):
        assert "expected http://HOST:PORT" in haulway("task", "list", "--server", address, status=2)
    assert haulway("task", "list", "--server", f"{server.url}/api/v1/") == "none\n"
    assert "--limit" in haulway("task", "list", "--limit", "0", status=2)
    assert "1000" in haulway("task", "priority", "T1", "5000", status=2)
    assert "no such file" in haulway("token", "list", tmp_path / "tokkens.json", status=2)


def test_a_terminal_in_another_encoding_still_stops_and_names_nothing_wrongly(server, haulway):
    typed = os.fsdecode("火".encode("gbk"))
    haulway("safety", "stop", "--reason", typed)
    assert server.gate.held
    assert "not UTF-8" in haulway("task", "show", typed, status=2)
    assert "not UTF-8" in haulway("task", "create", "T", typed, SOURCE, DESTINATION, status=2)


def test_the_address_of_a_console_page_will_do_and_a_password_in_it_is_not_repeated(server, haulway):
    assert haulway("task", "list", "--server", f"{server.url}/#/tasks") == "none\n"
    refused = haulway("task", "list", "--server", server.url.replace("//", "//me:hunter2@"), status=2)
    assert "--token-file" in refused
    assert "hunter2" not in refused
