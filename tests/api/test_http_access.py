"""Who gets in over HTTP: roles, browsers, and the standby."""

import asyncio
import re
import ssl

import httpx
import pytest
from cryptography.hazmat.primitives.asymmetric import ec
from litestar import get

from haulway.api.backend import SafetyPlane
from haulway.api.gateway import Gateway
from haulway.api.http import app as app_module
from haulway.api.http.server import serve_http, serve_standby
from haulway.api.operations.table import OPERATIONS
from haulway.api.policy import Kind, Policy, Role
from haulway.api.tokens import revoke_token
from haulway.errors import InputError
from haulway.safety import MemoryAudit, SafetyGate
from haulway.site.access import Access
from tests.api.keys import Keys, certificate
from tests.api.probe import Probe
from tests.api.site_server import PLAIN, SiteServer

RECOVER = {"recovery_id": "r1", "expected_epoch": 1, "mode": "verify", "reason": "drill"}


@pytest.fixture(scope="module")
def anonymous(tmp_path_factory):
    with SiteServer(
        tmp_path_factory.mktemp("anonymous"), Access(recovery="local", hosts=("Haulway.plant",))
    ) as server:
        yield server


def client(server, keys, name=None):
    context = ssl.create_default_context(cafile=keys.ca)
    if name and keys.authentication == "certificate":
        context.load_cert_chain(keys.client_pem(name))
    headers = {"authorization": f"Bearer {keys.bearer[name]}"} if name in keys.bearer else {}
    return httpx.Client(
        base_url=f"{server.url}/api/v1", verify=context, headers=headers, trust_env=False, timeout=60
    )


def test_every_route_has_a_policy_and_only_harmless_ones_are_public(anonymous):
    app = app_module.build_app(anonymous.backend, anonymous.gateway)
    handlers = [
        each for route in app.routes for each in route.route_handlers if each.http_methods != {"OPTIONS"}
    ]
    assert len(handlers) > len(OPERATIONS)
    assert all(isinstance(each.opt.get("policy"), Policy) for each in handlers)
    assert all(each.policy.role >= Role.OPERATOR for each in OPERATIONS if each.policy.kind is not Kind.READ)
    public = {each.name for each in OPERATIONS if each.policy.role is Role.NONE}
    assert public == {"check_liveness", "check_readiness"}


def test_a_route_without_a_policy_is_refused_to_everyone():
    @get("/forgotten")
    async def forgotten() -> str:
        return "secret"

    async def main():
        app = app_module._behind_guard(Gateway(Access(), MemoryAudit()), forgotten)
        async with httpx.AsyncClient(transport=httpx.ASGITransport(app)) as http:
            return await http.get("http://localhost/forgotten")

    assert asyncio.run(main()).json()["reason"] == "PERMISSION_DENIED"


@pytest.mark.parametrize(
    ("headers", "reason"),
    [
        ({"origin": "https://elsewhere.example"}, "FOREIGN_ORIGIN"),
        ({"origin": "http://127.0.0.1:1"}, "FOREIGN_ORIGIN"),
        ({"origin": "null"}, "FOREIGN_ORIGIN"),
        ({"host": "rebound.example:8080", "origin": "http://rebound.example:8080"}, "FOREIGN_HOST"),
        ({"host": "127.0.0.1.example"}, "FOREIGN_HOST"),
    ],
)
def test_a_page_on_another_origin_cannot_command_an_anonymous_server(anonymous, headers, reason):
    response = anonymous.http.post("safety/stop-all", content="{}", headers=headers)
    assert (response.status_code, response.json()["reason"]) == (403, reason)
    assert not anonymous.gate.held
    assert "access-control-allow-origin" not in anonymous.http.options("tasks", headers=headers).headers


@pytest.mark.parametrize("host", ["localhost:8080", "[::1]:8080", "127.0.0.1", "haulway.PLANT:80"])
def test_our_own_page_can_and_nobody_may_frame_it(anonymous, host):
    response = anonymous.http.post("dispatch/resume", headers={"host": host, "origin": f"http://{host}"})
    assert response.status_code == 200
    assert "frame-ancestors 'none'" in response.headers["content-security-policy"]


def test_a_call_through_a_proxy_is_not_local(anonymous):
    assert anonymous.http.post("safety/recover", json=RECOVER).status_code == 200
    proxied = anonymous.http.post("safety/recover", json=RECOVER, headers={"x-forwarded-for": "127.0.0.1"})
    assert (proxied.status_code, proxied.json()["reason"]) == (403, "PERMISSION_DENIED")


@pytest.mark.parametrize("authentication", ["token", "jwt", "certificate"])
def test_each_role_is_refused_exactly_the_operations_above_it(tmp_path, authentication):
    keys = Keys(tmp_path, authentication)
    with SiteServer(tmp_path, keys.access) as server:
        for name, role in {
            None: Role.NONE,
            "watcher": Role.OBSERVER,
            "shift": Role.OPERATOR,
            "admin": Role.SAFETY_ADMIN,
        }.items():
            with client(server, keys, name) as http:
                if name is None and authentication == "certificate":
                    with pytest.raises(httpx.TransportError):
                        http.get("safety")
                    continue
                for each in OPERATIONS:
                    # A query that nothing takes, so that no call that gets in does anything but stop.
                    status = http.request(
                        each.verb, server.url + re.sub("{.*}", "x", each.path) + "?x=x"
                    ).status_code
                    expected = None if role >= each.policy.role else 403 if name else 401
                    assert (status if status in (401, 403, 500) else None) == expected, (name, each.name)
                if name:
                    session = http.get("session").json()
                    assert (session["principal"], session["may_recover"]) == (name, name == "admin")


def test_a_browser_signs_in_with_a_token_and_is_signed_out_by_its_revocation(tmp_path):
    keys = Keys(tmp_path, "token")
    with SiteServer(tmp_path, keys.access) as server, client(server, keys) as browser:

        def sign_in(token):
            return browser.post("sign-in", headers={"authorization": f"Bearer {token}"})

        assert sign_in("guessed").status_code == 401
        cookie = sign_in(keys.bearer["shift"]).headers["set-cookie"].lower()
        assert all(flag in cookie for flag in ("httponly", "secure", "samesite=strict"))
        assert browser.get("session").json()["roles"] == ["observer", "operator"]
        assert browser.post("dispatch/resume", headers={"origin": "https://127.0.0.1:1"}).status_code == 403
        browser.post("sign-out")
        assert browser.get("session").status_code == 401
        sign_in(keys.bearer["shift"])
        revoke_token(keys.token_file, "shift")
        assert browser.get("session").status_code == 401


def test_only_its_holder_or_an_administrator_releases_a_lock_or_vouches_for_a_device(tmp_path):
    keys = Keys(tmp_path, "token")
    with (
        SiteServer(tmp_path, keys.access) as server,
        client(server, keys, "shift") as shift,
        client(server, keys, "admin") as admin,
    ):
        hoist = next(iter(server.probes))
        for holder, name in ((shift, "WO-1"), (shift, "WO-2"), (admin, "WO-3")):
            assert holder.post(
                "safety/locks", json={"name": name, "reason": "ropes", "devices": [hoist]}
            ).is_success
        assert shift.post("safety/locks/WO-3/release").status_code == 403
        assert shift.post("safety/locks/WO-1/release").is_success
        assert admin.post("safety/locks/WO-2/release").is_success
        assert [each["name"] for each in shift.get("safety").json()["locks"]] == ["WO-3"]
        path, body = (
            f"devices/{hoist.replace('#', '%23')}/out-of-service",
            {"reason": "chained", "secured": True},
        )
        assert shift.post(path, json=body).status_code == 403
        assert admin.post(path, json=body).json()["state"] == "removed"


def test_a_standby_is_alive_and_refuses_all_else_and_holds_its_port():
    async def main():
        gateway = Gateway(Access(), MemoryAudit())
        async with serve_standby(gateway, "127.0.0.1:0", lambda: "server A leads") as url:
            async with httpx.AsyncClient(base_url=url, verify=PLAIN, trust_env=False) as http:
                assert (await http.get("/healthz")).status_code == 200
                for verb, path in (
                    ("GET", "/"),
                    ("OPTIONS", "/readyz"),
                    ("GET", "/readyz"),
                    ("POST", "/api/v1/safety/stop-all"),
                ):
                    response = await http.request(verb, path)
                    assert (response.status_code, response.json()["detail"]) == (503, "server A leads")
            with pytest.raises(InputError, match="in use"):
                async with serve_standby(gateway, url.removeprefix("http://"), str):
                    pass
        assert not gateway.describe().listeners

    asyncio.run(main())


def test_a_safety_plane_alone_serves_the_safety_operations_and_no_others():
    async def main():
        audit = MemoryAudit()
        gate = SafetyGate(audit=audit)
        Probe(gate, "arm")
        gate.start()
        serving = serve_http(SafetyPlane(name="cell", gate=gate), Gateway(Access(), audit), "127.0.0.1:0")
        async with serving as url, httpx.AsyncClient(base_url=url, verify=PLAIN, trust_env=False) as http:
            assert (await http.post("/api/v1/safety/stop-all")).json()["proved"]
            taken_out = await http.post("/api/v1/devices/arm/out-of-service", json={"reason": "new gripper"})
            assert taken_out.json()["state"] == "removed"
            assert (await http.post("/api/v1/devices/arm/in-service")).json()["state"] == "open"
            assert 'device="arm"' in (await http.get("/metrics")).text
            assert (await http.get("/api/v1/tasks")).status_code == 404
        gate.close()

    asyncio.run(main())


def test_the_issuer_of_client_certificates_need_not_be_a_root(tmp_path):
    keys, root = Keys(tmp_path, "certificate"), ec.generate_private_key(ec.SECP256R1())
    (tmp_path / "clients.crt").write_bytes(certificate("clients", keys.issuer, "root", root, ca=True))
    with SiteServer(tmp_path, keys.access) as server:
        with client(server, keys, "shift") as http:
            assert http.get("session").json()["principal"] == "shift"
        keys.issuer = root
        with client(server, keys, "shift") as http, pytest.raises(httpx.TransportError):
            http.get("session")
