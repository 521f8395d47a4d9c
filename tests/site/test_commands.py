import json
import sys

import pytest

from haulway.cli.main import main
from haulway.site.load import load_site
from tests.site.test_opentcs import MODEL

pytestmark = pytest.mark.filterwarnings("ignore:Cyclopts application invoked without tokens")


@pytest.fixture
def haulway(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def run(line):
        monkeypatch.setattr(sys, "argv", ["haulway", *line.split()])
        with pytest.raises(SystemExit) as ended:
            main()
        printed = capsys.readouterr()
        return ended.value.code or 0, printed.out + printed.err

    return run


def test_init_writes_a_site_that_passes_the_check_and_is_never_overwritten(haulway, tmp_path):
    assert haulway("init plant --buildings 2 --floors 2 --hoists 2 --vehicles 1 --tasks 7 --tls")[0] == 0
    site = load_site("plant/site.toml")
    assert (len(site.lifts), site.access.login) == (4, ("tls", "token"))
    status, text = haulway("check plant/site.toml --tasks plant/timed.csv --plot")
    assert (status, "7 tasks, 0 errors, 0 warnings" in text) == (0, True)
    assert (tmp_path / "site.svg").read_text().startswith("<svg")
    assert haulway("check plant/layout.lif.json")[0] == 0
    status, text = haulway("init plant")
    assert (status, "exists already" in text) == (2, True)
    (tmp_path / "plant" / "server.key").chmod(0o644)
    assert "the server would not start here" in haulway("check plant/site.toml")[1]


def test_init_with_a_bad_host_writes_nothing(haulway, tmp_path):
    status, text = haulway("init plant --tls --host plant:8443")
    assert (status, "no scheme or port" in text, (tmp_path / "plant").exists()) == (2, True, False)


def test_init_asks_a_terminal(haulway, monkeypatch):
    answers = iter(["1", "many", "3", "", "4"])
    monkeypatch.setattr(sys.stdin, "isatty", lambda: True, raising=False)
    monkeypatch.setattr("builtins.input", lambda *_: next(answers))
    assert haulway("init plant")[0] == 0
    site = load_site("plant/site.toml")
    assert (len(site.maps), len(site.lifts), len(site.vehicles)) == (3, 1, 12)


def test_errors_end_the_check_with_status_two(haulway, tmp_path):
    haulway("init . --buildings 2 --floors 1")
    path = tmp_path / "site.toml"
    vendor = "[[fleet]]\nname = 'other'\ndriver = 'nobodys'\nstations = ['X', 'Y']\n"
    path.write_text(path.read_text().replace("pick_s", "dialect = 'vda5050-lib'\npick_s", 1) + vendor)
    (tmp_path / "list.csv").write_text("task,pallet,from,to\nT1,P1,X,B1_L1_01\n")
    status, text = haulway("check site.toml --tasks list.csv --json")
    errors = [each["text"] for each in json.loads(text)["problems"] if each["severity"] == "error"]
    assert status == 2
    for error, cause in zip(
        errors, ["task T1", "did you mean 'vda-5050-lib'", "'nobodys' is not installed"], strict=True
    ):
        assert cause in error
    assert haulway("check site.toml --plot site.toml")[0] == 2
    assert haulway("check nothing.toml") == (2, "haulway: nothing.toml: No such file or directory\n")


def test_an_imported_model_comes_with_tasks_that_it_can_carry_out(haulway, tmp_path):
    (tmp_path / "model.xml").write_text(MODEL)
    status, text = haulway("import opentcs model.xml out --vehicles 1")
    assert (status, "note: Blocks were left out" in text) == (0, True)
    status, text = haulway("check out/site.toml --tasks out/tasks.csv")
    assert (status, "200 tasks, 0 errors" in text) == (0, True)


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ("options = { horizon = 3 }", "the options are interface"),
        ("dialect = 'vda-5050-lib'\naction_parameters = { fork = { up = 1 } }", "fork is a table"),
        ("version = '2.1.7'", "version must be one of"),
    ],
)
def test_the_check_refuses_a_fleet_that_the_server_would(haulway, tmp_path, keys, cause):
    haulway("init . --buildings 1 --floors 1")
    path = tmp_path / "site.toml"
    path.write_text(path.read_text().replace("pick_s", f"{keys}\npick_s", 1))
    status, text = haulway("check site.toml")
    assert (status, cause in text) == (2, True)


@pytest.mark.parametrize(
    ("url", "secret_env", "cause"),
    [("https://me:hunter2/x@wms", "WMS_SECRET", "%2F"), ("https://wms", "hunter2=", "not the secret itself")],
)
def test_a_secret_in_a_faulty_webhook_is_not_repeated(haulway, tmp_path, url, secret_env, cause):
    haulway("init plant --buildings 1 --floors 2 --hoists 1 --vehicles 1 --tasks 1")
    with (tmp_path / "plant" / "site.toml").open("a") as file:
        file.write(f'[[webhook]]\nname = "wms"\nurl = "{url}"\nsecret_env = "{secret_env}"\n')
    status, text = haulway("check plant/site.toml")
    assert (status, cause in text, "hunter2" in text) == (2, True, False)
