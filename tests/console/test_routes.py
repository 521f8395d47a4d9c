"""What the server gives the console, without a browser."""

import base64
import csv
import io
import re

import pytest

from haulway.api import live
from haulway.api.http import console
from haulway.api.tokens import create_token, revoke_token
from haulway.api.usage import UsageMeter
from haulway.flow.stations import REMEDIES

NOBODY = {"authorization": ""}


def test_the_files_need_no_sign_in_and_all_data_does(api, plant):
    page = api.get(plant.url, headers=NOBODY)
    assert page.headers["content-type"].startswith("text/html")
    assert (
        "default-src 'none'; script-src 'self'; style-src 'self';" in page.headers["content-security-policy"]
    )
    assert api.get(plant.url, headers={"if-none-match": page.headers["etag"]}).status_code == 304
    for route in ("live", "layout", "floor-plan?map=L1", "task-export"):
        assert (api.get(route, headers=NOBODY).status_code, api.get(route).status_code) == (401, 200)


@pytest.mark.parametrize("file", ["%2e%2e/errors.py", "..%2fapi%2flive.py", "core", "vendor/README.md"])
def test_nothing_but_the_consoles_own_files_is_served(api, plant, file):
    assert api.get(f"{plant.url}/console/{file}").status_code == 404


def test_a_floor_plan_that_is_opened_by_itself_runs_no_script(api):
    plan = api.get("floor-plan", params={"map": "L1"})
    assert plan.headers["content-type"].startswith("image/svg+xml")
    [policy] = plan.headers.get_list("content-security-policy")
    assert policy.startswith("default-src 'none';") and policy.endswith("sandbox")
    assert api.get("floor-plan", params={"map": "L2"}).json()["reason"] == "PLAN_NOT_FOUND"


def test_the_feed_sends_only_what_the_console_lacks(api):
    first = api.get("live", params={"stations": "", "lanes": ""}).json()["parts"]
    assert first["stations"]["data"][0]["name"] == "B1_L1_01"
    again = api.get("live", params={"stations": "old", "lanes": first["lanes"]["tag"]}).json()["parts"]
    assert list(again) == ["stations"]
    assert api.get("live", params={"secrets": ""}).json()["reason"] == "UNKNOWN_TOPIC"


def test_a_topic_is_built_once_for_all_consoles_and_less_often_if_it_is_dear(plant, monkeypatch):
    class Clock:
        wall_s = cpu_s = cost_s = builds = 0

        def monotonic(self):
            return self.wall_s

        def thread_time(self):
            return self.cpu_s

        def report(self):
            self.builds += 1
            self.cpu_s += self.cost_s
            return []

    def builds_in_ten_seconds(cost_s):
        clock.builds, clock.cost_s = 0, cost_s
        feed = live.LiveFeed(plant.backend, UsageMeter(plant.backend))
        for _ in range(80):
            clock.wall_s += 1 / 8
            for _console in range(20):
                feed.frame({"vehicles": ""})
        return clock.builds

    clock = Clock()
    with monkeypatch.context() as patch:
        patch.setattr(live, "time", clock)
        patch.setattr(live.LiveFeed, "_vehicles", lambda feed: clock.report())
        counts = [
            plant.on_loop(lambda cost_s=cost_s: builds_in_ten_seconds(cost_s)) for cost_s in (0, 0.024, 1)
        ]
    assert counts == [40, 10, 5]


def test_a_revoked_token_loses_the_feed(api, plant):
    leaver = {"authorization": f"Bearer {create_token(plant.folder / 'tokens.json', 'leaver', 'observer')}"}
    assert api.get("live", headers=leaver).status_code == 200
    revoke_token(plant.folder / "tokens.json", "leaver")
    assert api.get("live", headers=leaver).status_code == 401


def test_an_export_runs_over_its_pages_and_can_be_imported_again(api, monkeypatch):
    monkeypatch.setattr(console, "EXPORT_PAGE", 2)
    names = [f"-X{number}" for number in range(5)]
    rest = {"from": "B1_L1_01", "to": "B1_L1_03", "priority": -3, "category": "later"}
    api.post("task-batches", json={"tasks": [{"id": name, "pallet": f"+{name}", **rest} for name in names]})
    export = api.get("task-export", params={"text": "-X"}).content
    rows = list(csv.DictReader(io.StringIO(export.decode("utf-8-sig"))))
    assert [(row["task"], row["priority"]) for row in rows] == [(f"'{name}", "-3") for name in names]
    again = api.post("task-files", json={"content": base64.b64encode(export).decode()}).json()
    assert again["items"] == [{"id": name, "status": "pending", "created": False} for name in names]
    for name in names:
        api.post(f"tasks/{name}/cancel").raise_for_status()


def test_every_text_has_its_chinese_with_the_same_blanks():
    scripts = {file: file.read_text("utf-8") for file in console.FOLDER.rglob("*.js")}
    own = "".join(text for file, text in scripts.items() if file.parent.name not in ("vendor", "zh"))

    def entries(*names):
        text = "".join(scripts[console.FOLDER / "zh" / f"{name}.js"] for name in names)
        return re.findall(r'^  "(.*)": "(.*)",$', text, re.MULTILINE)

    assert sorted(english for english, _ in entries("texts", "words")) == sorted(
        set(re.findall(r'\b(?:t|text)\(\s*"(.*?)"[,)]', own))
    )
    for english, chinese in entries("texts", "words"):
        assert set(re.findall(r"{\w+}", english)) == set(re.findall(r"{\w+}", chinese))
    for english, chinese in entries("sentences"):
        blanks = re.findall(r"{~?(\d)}", english)
        assert blanks == [str(at) for at in range(len(blanks))]
        assert set(re.findall(r"{~?\d}", chinese)) <= set(re.findall(r"{~?\d}", english))


def test_every_kind_of_alarm_has_a_title():
    source = "".join(file.read_text("utf-8") for file in console.FOLDER.parent.rglob("*.py"))
    kinds = set(re.findall(r'(?:\.sound|Trouble|_set_alarm)\(\s*(?:alarms, )?"(\w+)"', source)) | set(
        REMEDIES
    )
    titled = re.findall(
        r"^  (\w+): \[", (console.FOLDER / "actions/remedies.js").read_text("utf-8"), re.MULTILINE
    )
    assert len(kinds) > 20 and kinds <= set(titled)
