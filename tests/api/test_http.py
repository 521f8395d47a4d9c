"""The HTTP API as a warehouse system meets it."""

import base64
import json
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.client import HTTPConnection, HTTPResponse
from urllib.parse import quote

import httpx
import jsonschema
import pytest

from haulway.api.operations.table import OPERATIONS
from haulway.api.operations.tasks import MAX_BATCH
from tests.api.site_server import CAMPUS, SiteServer, task


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with SiteServer(tmp_path_factory.mktemp("http")) as running:
        yield running


@pytest.fixture
def http(server):
    return server.http


def refusal(response):
    assert response.headers["content-type"] == "application/problem+json"
    assert response.json()["status"] == response.status_code
    return response.status_code, response.json()["reason"]


def test_a_task_is_created_once_and_its_id_cannot_be_reused(http):
    first, again = http.post("tasks", json=task("once")), http.post("tasks", json=task("once"))
    assert (first.status_code, again.status_code) == (201, 200)
    assert refusal(http.post("tasks", json=task("once", priority=3))) == (409, "TASK_ID_CONFLICT")
    stored = http.get("tasks/once").json()
    assert stored.items() >= task("once", status="pending").items()
    assert (stored["legs"][0]["from"], stored["legs"][-1]["to"]) == ("13#_L1_02", "15#_L4_05")
    assert "P-once to be put on 13#_L1_02" in stored["waiting_for"]
    assert refusal(http.post("tasks", json=task("twice", pallet="P-once"))) == (409, "PALLET_IN_OPEN_TASK")


@pytest.mark.parametrize(
    ("body", "reason", "cause"),
    [
        (task("bad", to="16#_L1_01"), "UNKNOWN_STATION", "16#_L1_01"),
        (task("bad", to="13#_L1_02"), "SAME_STATION", "13#_L1_02"),
        (task("bad", pallet=17), "INVALID_ARGUMENT", "$.pallet"),
        (task("bad", pallet=" P1"), "INVALID_ARGUMENT", "no space at either end"),
        (task("bad", priority="high"), "INVALID_ARGUMENT", "$.priority"),
        (task("bad", priorty=1), "INVALID_ARGUMENT", "priorty"),
        ({"id": "bad"}, "INVALID_ARGUMENT", "pallet"),
        (b'{"id": "bad", ', "MALFORMED_JSON", "truncated"),
        (json.dumps(task("bad", pallet="托盘"), ensure_ascii=False).encode("gbk"), "MALFORMED_JSON", "UTF-8"),
        (json.dumps(task("bad", pallet="\ud800")).encode(), "MALFORMED_JSON", "surrogate"),
        (b"[" * 1_000_000, "INVALID_ARGUMENT", "Expected `object`"),
        (b'{"material": ' + b'{"a":' * 100_000, "INVALID_ARGUMENT", "$.material"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_bad_content_is_refused_with_its_cause_and_stores_nothing(http, body, reason, cause):
    response = http.post("tasks", content=body if isinstance(body, bytes) else json.dumps(body))
    assert refusal(response) == (422, reason)
    assert cause in response.json()["detail"]
    assert refusal(http.get("tasks/bad")) == (404, "TASK_NOT_FOUND")


def test_json_with_a_byte_order_mark_and_no_content_type_is_taken(http):
    assert http.post("tasks", content=json.dumps(task("bom")).encode("utf-8-sig")).status_code == 201


@pytest.mark.parametrize("name", ["PO/17/2", "a#b?c=d", "100%25", "任务 1", "x/cancel", "a+b"])
def test_an_id_may_hold_any_printable_character(http, name):
    assert http.post("tasks", json=task(name)).status_code == 201
    assert http.get(f"tasks/{quote(name, safe='')}").json()["id"] == name
    assert http.post(f"tasks/{quote(name, safe='')}/hold").json()["status"] == "held"
    after_a_slash = f"{http.base_url.copy_with(path='/')}/api/v1/tasks/{quote(name, safe='')}"
    assert http.get(after_a_slash).json()["id"] == name
    assert [each["id"] for each in http.get("tasks", params={"text": name}).json()["items"]] == [name]


def test_a_batch_is_all_or_nothing_and_its_tasks_come_back_in_pages(http):
    tasks = [task(f"batch-{n:02}") for n in range(25)]
    spoilt = http.post("task-batches", json={"tasks": [*tasks, task("batch-x", to="nowhere")]})
    assert refusal(spoilt) == (422, "UNKNOWN_STATION")
    assert "batch-x" in spoilt.json()["detail"]
    assert http.get("tasks?text=batch").json() == {"items": [], "next": None}
    assert http.post("task-batches", json={"tasks": tasks[:5]}).status_code == 201
    entered = http.post("task-batches", json={"tasks": tasks}).json()["items"]
    assert [each["created"] for each in entered] == [False] * 5 + [True] * 20
    assert http.post("task-batches", json={"tasks": tasks}).status_code == 200

    seen, after = [], ""
    while after is not None:
        page = http.get(
            "tasks", params={"status": "pending", "text": "batch", "limit": 10, "after": after}
        ).json()
        seen, after = seen + [each["id"] for each in page["items"]], page["next"]
    assert seen == [each["id"] for each in tasks]


def test_a_file_of_tasks_is_refused_with_every_faulty_row(http):
    def upload(text):
        return http.post("task-files", json={"name": "day.csv", "content": base64.b64encode(text).decode()})

    head = "\ufefftask;pallet;from;to\r\nfile-1;007;13#_L1_02;15#_L4_05\r\n".encode()
    refused = upload(head + b"file-2;8;13#_L1_0;15#_L4_05\r\nfile-3;;13#_L1_02;15#_L4_05\r\n")
    assert refusal(refused) == (422, "INVALID_ARGUMENT")
    assert all(word in refused.json()["detail"] for word in ("day.csv", "row 3", "row 4"))
    assert upload(head).status_code == 201
    assert http.get("tasks/file-1").json()["pallet"] == "007"
    assert upload((CAMPUS / "one-way.csv").read_bytes()).json()["items"][299]["created"]


@pytest.mark.parametrize(
    ("verb", "path", "expected"),
    [
        ("GET", "tasks?status=finished", (422, "INVALID_ARGUMENT")),
        ("GET", "tasks?limit=0", (422, "INVALID_ARGUMENT")),
        ("GET", "tasks?state=done", (422, "INVALID_ARGUMENT")),
        ("GET", "tasks?pallet=%CD%D0%C5%CC", (422, "INVALID_ARGUMENT")),
        ("GET", "tasks?status=pending&status=done", (422, "INVALID_ARGUMENT")),
        ("GET", "tasks?after=x", (422, "BAD_CURSOR")),
        ("GET", "tasks/%00", (404, "TASK_NOT_FOUND")),
        ("GET", "events?wait_s=nan", (422, "INVALID_ARGUMENT")),
        ("GET", "alarms?kind=webhook", (422, "INVALID_ARGUMENT")),
        ("GET", f"safety/events?after={10**30}", (422, "INVALID_ARGUMENT")),
        ("GET", "pallets", (404, "NOT_FOUND")),
        ("DELETE", "tasks/once", (405, "METHOD_NOT_ALLOWED")),
        ("GET", "safety/stop-all", (405, "METHOD_NOT_ALLOWED")),
        ("POST", "dispatch/resume?scope=13", (422, "INVALID_ARGUMENT")),
        ("POST", "stations/13%23_L9_01/in-service", (404, "STATION_NOT_FOUND")),
    ],
)
def test_a_wrong_path_or_query_gets_a_problem_document(http, verb, path, expected):
    assert refusal(http.request(verb, path)) == expected


def test_what_is_too_large_is_refused_before_it_is_read(server, http):
    def raw(*chunks):
        with socket.create_connection(("127.0.0.1", httpx.URL(server.url).port), timeout=60) as connection:
            for chunk in chunks:
                connection.sendall(chunk)
            return connection.recv(4096)

    start = b"POST /api/v1/tasks HTTP/1.1\r\nhost: localhost\r\n"
    assert b" 413 " in raw(start + b"content-length: 9000000\r\n\r\n")
    assert b" 400 " in raw(start + b"x-filler: " + b"x" * 70_000)
    assert refusal(http.post("tasks", content=(b" " * 65536 for _ in range(140)))) == (413, "BODY_TOO_LARGE")
    too_many = {"tasks": [task(str(n)) for n in range(MAX_BATCH + 1)]}
    assert refusal(http.post("task-batches", json=too_many)) == (422, "INVALID_ARGUMENT")


def test_the_feed_resumes_from_its_cursor_and_waits_for_news(http):
    cursor = http.get("events?after=latest").json()["next"]
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(http.get, "events", params={"after": cursor, "wait_s": 50, "limit": 1})
        http.post("tasks", json=task("fed"))
        first = waiting.result().json()
    http.post("tasks/fed/cancel", json={"reason": "order withdrawn"})
    rest = http.get("events", params={"after": first["next"]}).json()
    told = [(each["kind"], each["subject"]) for each in first["items"] + rest["items"]]
    assert told == [("task.created", "fed"), ("task.cancelled", "fed")]
    assert http.get("figures").json()["cancelled"] == 1
    assert http.post("tasks/fed/cancel").status_code == 200
    assert refusal(http.post("tasks/fed/hold")) == (409, "TASK_ENDED")


def test_a_change_is_audited_under_its_request_id_and_a_read_is_not(http):
    http.post("tasks", json=task("audited"))
    changed = http.post("tasks/audited/priority", json={"priority": 9}, headers={"x-request-id": "wms-4711"})
    assert changed.headers["x-request-id"] == "wms-4711"
    http.post("tasks/audited/redirect", json={"to": "nowhere"})
    http.get("tasks/audited")
    refused, done = http.get("audit?limit=2").json()["items"]
    assert (refused["method"], refused["outcome"]) == ("redirect_task", "UNKNOWN_STATION")
    expected = {"principal": "anonymous", "subject": "audited", "request": {"priority": 9}, "outcome": "OK"}
    assert done.items() >= (expected | {"correlation_id": "wms-4711", "peer": "127.0.0.1"}).items()


def test_probes_and_metrics_answer(server, http):
    assert (
        http.get(f"{server.url}/healthz").status_code == http.get(f"{server.url}/readyz").status_code == 200
    )
    server.not_ready = "the broker is away"
    assert refusal(http.get(f"{server.url}/readyz")) == (503, "NOT_READY")
    server.not_ready = None
    metrics = http.get(f"{server.url}/metrics")
    assert metrics.headers["content-type"].startswith("text/plain")
    for line in (
        'haulway_safety_global_state{state="open"} 1.0',
        "haulway_requests_total{",
        "haulway_open_tasks{",
    ):
        assert line in metrics.text


def test_every_answer_fits_the_openapi_document(server, http):
    document = http.get(f"{server.url}/openapi.json").json()
    assert sum(map(len, document["paths"].values())) == len(OPERATIONS)
    assert "http" not in json.dumps(document["components"]["schemas"])
    http.post("tasks", json=task("described"))
    for path, verbs in document["paths"].items():
        assert all(described["summary"] for described in verbs.values())
        if "get" in verbs and "{name}" not in path:
            response = http.get(server.url + path.format(id="described"))
            schema = verbs["get"]["responses"][str(response.status_code)]["content"]["application/json"][
                "schema"
            ]
            jsonschema.Draft202012Validator(schema | {"components": document["components"]}).validate(
                response.json()
            )


@pytest.mark.parametrize("apart", [False, True])
def test_a_body_is_read_although_the_client_offers_http_2(server, http, apart):
    """Java's own client makes that offer by default."""
    body = json.dumps(task(f"h2c-{apart}")).encode()
    connection = HTTPConnection("127.0.0.1", httpx.URL(server.url).port, timeout=60)
    head = b"POST /api/v1/tasks HTTP/1.1\r\nhost: localhost\r\nConnection: Upgrade, HTTP2-Settings\r\n"
    head += b"Upgrade: h2c\r\nHTTP2-Settings: AAMAAABk\r\ncontent-length: %d\r\n\r\n" % len(body)
    with closing(connection):
        for status in (201, 200):
            connection.send(head if apart else head + body)
            if apart:
                http.get("tasks?limit=1")  # by now the head has been read
                connection.send(body)
            response = HTTPResponse(connection.sock)
            response.begin()
            assert (response.status, json.loads(response.read()).get("id")) == (status, f"h2c-{apart}")


@pytest.mark.parametrize("verb", ["HEAD", "OPTIONS"])
def test_a_load_balancer_may_probe_with_head_or_options(server, http, verb):
    assert http.request(verb, f"{server.url}/readyz?at=1").status_code == 200
    server.not_ready = "the broker is away"
    assert http.request(verb, f"{server.url}/readyz").status_code == 503
    server.not_ready = None


def test_head_and_options_answer_and_change_nothing(server, http):
    head, whole = http.head("stations"), http.get("stations")
    assert (head.content, head.headers["content-length"]) == (b"", str(len(whole.content)))
    assert http.head("safety/stop-all").status_code == 405
    assert "POST" in http.options("safety/stop-all").headers["allow"]
    assert not server.gate.held


@pytest.mark.parametrize(
    "body", [b'{"reason": null}', b"'{}'", '{"reason": "火"}'.encode("gbk"), b'{"why": 1}']
)
def test_a_stop_of_everything_goes_ahead_whatever_its_body(server, http, body):
    assert http.post("safety/stop-all", content=body).json()["proved"]
    assert http.get("safety").json()["holds"][0]["reason"].startswith("not understood: the body")
    assert refusal(http.post("dispatch/resume", content=body))[0] == 422
    assert not http.post("dispatch/resume").json()["dispatch_held"]


def test_a_change_that_is_refused_unread_is_audited_too(tmp_path):
    with SiteServer(tmp_path) as server:
        unread = server.http.post("tasks", json=task("x", pallet=17))
        foreign = server.http.post("tasks", json=task("x"), headers={"origin": "https://elsewhere.example"})
        entries = server.http.get("audit?limit=2").json()["items"]
    assert {each["correlation_id"]: each["outcome"] for each in entries} == {
        unread.headers["x-request-id"]: "INVALID_ARGUMENT",
        foreign.headers["x-request-id"]: "FOREIGN_ORIGIN",
    }


def test_a_url_that_is_not_escaped_gets_a_problem_document(server):
    with socket.create_connection(("127.0.0.1", httpx.URL(server.url).port), timeout=60) as connection:
        connection.sendall("GET /api/v1/tasks?pallet=托盘 HTTP/1.1\r\nhost: localhost\r\n\r\n".encode())
        with HTTPResponse(connection) as response:
            response.begin()
            assert (response.status, response.getheader("content-type")) == (400, "application/problem+json")
            assert "percent-encode" in json.load(response)["detail"]


@pytest.mark.parametrize("name", [".", ".."])
def test_nothing_gets_a_name_that_no_url_can_hold(server, http, name):
    for path, body in {
        "tasks": task(name),
        "task-batches": {"tasks": [task(name)]},
        "closures": {"name": name, "area": "13"},
        "safety/locks": {"name": name, "reason": "ropes", "devices": list(server.probes)},
    }.items():
        assert "no URL can hold it" in http.post(path, json=body).json()["detail"]


def test_an_epoch_beyond_any_count_is_bad_input(http):
    body = {"recovery_id": "r", "reason": "drill", "mode": "verify", "expected_epoch": 10**30}
    assert refusal(http.post("safety/recover", json=body)) == (422, "INVALID_ARGUMENT")
