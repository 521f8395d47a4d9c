"""The gateway's rules, with no socket: callers here are descriptions of peers, remote ones too."""

import json
import os
import time
from concurrent.futures import ThreadPoolExecutor

import jwt
import msgspec
import pytest
from cryptography.hazmat.primitives.asymmetric import ec

from haulway.addresses import is_loopback
from haulway.api import gateway as gateway_module
from haulway.api.gateway import Gateway, Listener
from haulway.api.identity import Caller
from haulway.api.policy import ACTUATE, OBSERVE, PUBLIC, RECOVER, STOP, Role
from haulway.api.provision import secure_site
from haulway.api.rpc.service import _peer_of
from haulway.api.tokens import create_token, revoke_token
from haulway.errors import InputError, RefusedError
from haulway.safety import MemoryAudit
from haulway.sim.clock import run_virtual
from haulway.site.access import Access, read_tokens
from tests.api.keys import Keys, certificate, private_pem

TLS = {"certificate_file": "c", "private_key_file": "k"}
TRUSTED = {"profile": "trusted-network", "allow_anonymous_non_loopback": True}


def admit(gateway, policy, *, local=True, **credentials):
    """The request's context, or the reason for its refusal."""

    async def main():
        caller = Caller("http", "127.0.0.1" if local else "far", local, True, **credentials)
        try:
            return gateway.admit("method", policy, caller)
        except RefusedError as error:
            return error.reason

    return run_virtual(main())


def metric(gateway, name):
    return next(each.samples for each in gateway.metrics() if each.name == name)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"recovery": "authorized"}, "allows recovery"),
        ({"authentication": "token", "token_file": "t"}, "does not allow authentication"),
        ({"allow_anonymous_non_loopback": True}, "go together"),
        ({"profile": "trusted-network"}, "go together"),
        ({**TRUSTED, "recovery": "local"}, "allows recovery"),
        ({"profile": "lightweight", "transport": "plain", "token_file": "t"}, 'over transport "plain"'),
        ({"profile": "lightweight", "token_file": "t"}, "needs certificate_file"),
        ({"profile": "lightweight", **TLS}, "needs token_file"),
        ({"profile": "production", "transport": "mutual-tls", "authentication": "none"}, "does not allow"),
        ({"profile": "production", "authentication": "certificate", **TLS}, "needs client_ca_file"),
        ({"profile": "production", "authentication": "jwt", "jwt_key_file": "j", **TLS}, "needs jwt_issuer"),
        ({"token_file": "t"}, "token_file is set"),
        (TLS, "certificate_file is set"),
        ({"max_body_bytes": 0}, ">= 1024"),
        ({"max_requests_per_s": 0}, ">= 1"),
    ],
)
def test_an_illegal_combination_is_refused_with_its_cause(settings, cause):
    with pytest.raises(msgspec.ValidationError, match=cause):
        msgspec.convert(settings, Access)


def test_a_caller_without_sign_in_is_anonymous_whatever_it_sends():
    context = admit(Gateway(Access(), MemoryAudit()), ACTUATE, bearer="admin", certificate_name="admin")
    assert (context.principal.id, context.principal.role) == ("anonymous", Role.NONE)
    assert not context.principal.authenticated


@pytest.mark.parametrize(
    ("settings", "local", "reason"),
    [
        ({}, True, "RECOVERY_RPC_DISABLED"),
        (TRUSTED, True, "RECOVERY_RPC_DISABLED"),
        (TRUSTED, False, "RECOVERY_RPC_DISABLED"),
        ({"recovery": "local"}, False, "PERMISSION_DENIED"),
    ],
)
def test_invariant_13_an_anonymous_network_caller_cannot_recover(settings, local, reason):
    gateway = Gateway(Access(**settings), MemoryAudit())
    assert admit(gateway, RECOVER, local=local) == reason
    assert admit(gateway, STOP, local=local).policy is STOP
    denied = next(each for each in gateway.metrics() if "recovery" in each.name)
    assert denied.samples == {(gateway.exposure, "local" if local else "remote", reason): 1}


def test_local_recovery_with_sign_in_needs_both_the_host_and_the_role(tmp_path):
    keys = Keys(tmp_path, "token", recovery="local")
    gateway = Gateway(keys.access, MemoryAudit())
    assert admit(gateway, RECOVER, bearer=keys.bearer["admin"]).principal.id == "admin"
    assert admit(gateway, RECOVER, bearer=keys.bearer["admin"], local=False) == "PERMISSION_DENIED"
    assert admit(gateway, RECOVER, bearer=keys.bearer["shift"]) == "PERMISSION_DENIED"


@pytest.mark.parametrize(
    ("peer", "local"),
    [
        ("ipv4:127.0.0.1:4711", True),
        ("ipv6:%5B::1%5D:4711", True),
        ("ipv6:[::ffff:127.0.0.1]:4711", True),
        ("unix:", True),
        ("ipv4:192.0.2.7:4711", False),
        ("ipv6:%5B2001:db8::1%5D:4711", False),
        ("ipv6:[::ffff:192.0.2.7]:4711", False),
        ("unknown", False),
    ],
)
def test_a_grpc_peer_is_local_only_on_loopback_or_a_unix_socket(peer, local):
    assert _peer_of(peer)[1] is local


def test_the_local_profile_refuses_any_address_but_loopback():
    gateway = Gateway(Access(), MemoryAudit())
    for host in ("0.0.0.0", "::", "192.0.2.7", "localhost.example"):
        with pytest.raises(InputError, match="allow_anonymous_non_loopback"):
            gateway.check_listener(host, is_loopback(host))


def test_anonymous_access_beyond_loopback_stays_visible():
    gateway = Gateway(Access(**TRUSTED), MemoryAudit())
    with gateway.listening(Listener("http", "http://192.0.2.7:8080", loopback=False)):
        assert "anyone who reaches http://192.0.2.7:8080" in gateway.describe().warnings[0]
        assert metric(gateway, "haulway_insecure_listener") == {("http", "true"): 1}


def test_tokens_are_stored_hashed_and_created_and_revoked_without_a_restart(tmp_path):
    keys = Keys(tmp_path, "token")
    gateway = Gateway(keys.access, MemoryAudit())
    secret = create_token(keys.token_file, "wms", "operator")
    assert secret not in keys.token_file.read_text()
    assert keys.token_file.stat().st_mode & 0o077 == 0
    assert admit(gateway, ACTUATE, bearer=secret).principal.id == "wms"
    stored_hash = json.loads(keys.token_file.read_text())["wms"]["sha256"]
    assert admit(gateway, ACTUATE, bearer=stored_hash) == "UNAUTHENTICATED"
    revoke_token(keys.token_file, "wms")
    assert admit(gateway, ACTUATE, bearer=secret) == "UNAUTHENTICATED"


def test_an_expired_token_is_refused(tmp_path, monkeypatch):
    keys = Keys(tmp_path, "token")
    secret = create_token(keys.token_file, "visitor", "observer", valid_days=1)
    gateway = Gateway(keys.access, MemoryAudit())
    assert admit(gateway, OBSERVE, bearer=secret).principal.id == "visitor"
    tomorrow_s = time.time() + 86_402
    monkeypatch.setattr(time, "time", lambda: tomorrow_s)
    assert admit(gateway, OBSERVE, bearer=secret) == "UNAUTHENTICATED"


def test_a_token_file_that_breaks_admits_nobody_until_it_is_mended(tmp_path):
    keys = Keys(tmp_path, "token")
    gateway = Gateway(keys.access, MemoryAudit())
    good = keys.token_file.read_bytes()
    keys.token_file.write_text("{")
    assert admit(gateway, OBSERVE, bearer=keys.bearer["admin"]) == "UNAUTHENTICATED"
    keys.token_file.write_bytes(good)
    assert admit(gateway, OBSERVE, bearer=keys.bearer["admin"]).principal.id == "admin"


def test_a_jwt_must_be_signed_for_us_by_the_issuer_and_still_valid(tmp_path):
    keys = Keys(tmp_path, "jwt")
    gateway = Gateway(keys.access, MemoryAudit())
    claims = {"iss": "plant-id", "aud": "haulway", "exp": time.time() + 60, "sub": "x", "roles": "operator"}
    assert admit(gateway, ACTUATE, bearer=keys.jwt(**claims)).principal.id == "x"
    for token in (
        keys.jwt(**claims | {"exp": time.time() - 120}),
        keys.jwt(**claims | {"exp": None}),
        keys.jwt(**claims | {"sub": None}),
        keys.jwt(**claims | {"sub": ""}),
        keys.jwt(**claims | {"sub": "(server)"}),
        keys.jwt(**claims | {"aud": "payroll"}),
        keys.jwt(**claims | {"iss": "elsewhere"}),
        keys.jwt(ec.generate_private_key(ec.SECP256R1()), **claims),
        jwt.encode(claims, None, "none"),
        jwt.encode(claims, jwt.Key.load("a shared secret of enough length!", "HS256")),
        "not.a.token",
        "\xe9",
    ):
        assert admit(gateway, ACTUATE, bearer=token) == "UNAUTHENTICATED"
    assert admit(gateway, OBSERVE, bearer=keys.jwt(roles=["staff"])) == "PERMISSION_DENIED"


def test_jwt_keys_rotate_through_a_key_set_and_roles_may_be_nested(tmp_path):
    keys = Keys(tmp_path, "jwt", jwt_roles_claim="realm_access.roles")
    gateway = Gateway(keys.access, MemoryAudit())
    new = ec.generate_private_key(ec.SECP256R1())
    token = keys.jwt(new, {"kid": "new"}, realm_access={"roles": ["safety-admin"]})
    assert admit(gateway, RECOVER, bearer=token) == "UNAUTHENTICATED"
    key_set = [
        jwt.algorithms.ECAlgorithm.to_jwk(key.public_key(), as_dict=True) | {"kid": name}
        for name, key in (("old", keys.issuer), ("new", new))
    ]
    (tmp_path / "issuer.pem").write_text(json.dumps({"keys": key_set}))
    assert admit(gateway, RECOVER, bearer=token).principal.role is Role.SAFETY_ADMIN
    assert admit(gateway, OBSERVE, bearer=keys.jwt(new, {"kid": "other"})) == "UNAUTHENTICATED"


def _expired(folder):
    key = ec.generate_private_key(ec.SECP256R1())
    (folder / "server.key").write_bytes(private_pem(key))
    (folder / "server.crt").write_bytes(certificate("old", key, "old", key, days=(-9, -2)))


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda folder: (folder / "server.key").chmod(0o644), "every user may use this private key"),
        (lambda folder: (folder / "tokens.json").chmod(0o666), "every user may write it"),
        (lambda folder: (folder / "tokens.json").unlink(), "tokens.json: No such file"),
        (lambda folder: (folder / "server.crt").write_text("hello"), "must be a certificate and its key"),
        (
            lambda folder: (folder / "server.key").write_bytes(
                private_pem(ec.generate_private_key(ec.SECP256R1()))
            ),
            "must be a certificate and its key",
        ),
        (_expired, "is valid only from"),
    ],
)
def test_unfit_secrets_refuse_the_start_and_never_fall_back_to_no_sign_in(tmp_path, spoil, cause):
    keys = Keys(tmp_path, "token")
    spoil(tmp_path)
    with pytest.raises(InputError, match=cause):
        Gateway(keys.access, MemoryAudit())


def test_a_caller_over_its_rate_is_refused_but_may_still_stop(monkeypatch):
    monkeypatch.setattr(gateway_module, "monotonic", lambda: 7.0)
    audit = MemoryAudit()
    gateway = Gateway(Access(max_requests_per_s=3), audit)
    results = [admit(gateway, OBSERVE) for _ in range(50)]
    assert [each == "RATE_LIMITED" for each in results] == [False] * 3 + [True] * 47
    assert len(audit.entries) == gateway_module.AUDITED_REFUSALS_PER_S
    assert admit(gateway, STOP).policy is STOP
    assert admit(gateway, PUBLIC, local=False).peer == "far"
    monkeypatch.setattr(gateway_module, "monotonic", lambda: 8.0)
    assert admit(gateway, OBSERVE).policy is OBSERVE


def test_a_changed_token_file_is_still_the_one_that_the_server_may_read(tmp_path):
    path, link = tmp_path / "tokens.json", tmp_path / "link.json"
    create_token(path, "old", "operator")
    assert path.stat().st_mode & 0o777 == 0o600
    group = 4711 if os.geteuid() == 0 else max([os.getegid(), *os.getgroups()])
    os.chown(path, -1, group)
    path.chmod(0o640)
    link.symlink_to(path)
    revoke_token(link, "old")
    assert (read_tokens(path), path.stat().st_gid, path.stat().st_mode & 0o777) == ({}, group, 0o640)
    assert sorted(tmp_path.iterdir()) == [link, path]


def test_token_commands_at_the_same_time_lose_no_change(tmp_path):
    path = tmp_path / "tokens.json"
    create_token(path, "leaver", "operator")
    with ThreadPoolExecutor(8) as pool:
        jobs = [pool.submit(create_token, path, f"new{n}", "observer") for n in range(7)]
        revoke_token(path, "leaver")
    assert all(job.result() for job in jobs)
    assert set(read_tokens(path)) == {f"new{n}" for n in range(7)}


@pytest.mark.parametrize(
    "names", [{"hosts": ["a..b"]}, {"hosts": ["plant:8443"]}, {"hosts": ["https://plant"]}, {"admin": "a/b"}]
)
def test_a_first_set_up_with_a_bad_name_writes_nothing(tmp_path, names):
    with pytest.raises(InputError):
        secure_site(tmp_path, **names)
    assert not list(tmp_path.iterdir())


def test_the_end_of_the_certificate_is_a_metric(tmp_path):
    gateway = Gateway(Keys(tmp_path, "token").access, MemoryAudit())
    left_s = metric(gateway, "haulway_certificate_expiry_timestamp_seconds")[()] - time.time()
    assert round(left_s / 86_400) == 824
