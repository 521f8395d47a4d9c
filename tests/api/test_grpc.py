import asyncio
import json
import socket
import subprocess
import sys
from contextlib import asynccontextmanager
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace

import grpc
import pytest
from cryptography.hazmat.primitives.asymmetric import ec
from google.protobuf import descriptor_pb2
from grpc_health.v1 import health_pb2

from haulway.api import v1
from haulway.api.gateway import Gateway
from haulway.api.policy import OBSERVE
from haulway.api.rpc import service as service_module
from haulway.api.rpc.client import stub
from haulway.api.rpc.server import serve_grpc
from haulway.api.rpc.service import Service
from haulway.api.rpc.system import SYSTEM_SERVICE, system_service
from haulway.api.tokens import revoke_token
from haulway.api.v1 import common_pb2 as common
from haulway.api.v1 import safety_command_pb2 as safety
from haulway.api.v1 import system_command_pb2 as system
from haulway.errors import InputError
from haulway.safety import (
    IDLE,
    MOVING,
    BlockerScope,
    Condition,
    DeviceState,
    Health,
    Lifecycle,
    MemoryAudit,
    Phase,
    RecoveryResult,
    Remedy,
    SafetyGate,
    SystemState,
)
from haulway.site.access import Access
from tests.api.keys import Keys
from tests.api.probe import PROBE_SERVICE, Probe, probe_service, wire
from tests.conftest import program

Recover = safety.RecoverSafetyStateCommand
STATE = safety.GetSafetyStateCommand.Request()
STOP = safety.StopAllCommand.Request()


@asynccontextmanager
async def cell(access=None, address="127.0.0.1:0"):
    audit = MemoryAudit()
    gate = SafetyGate(audit=audit)
    probes = {"arm": Probe(gate, "arm")}
    gate.start()
    gateway = Gateway(access or Access(recovery="local"), audit)
    services = [system_service("cell", gate, gateway), probe_service(gate, probes)]
    async with serve_grpc(gateway, address, services) as bound, grpc.aio.insecure_channel(bound) as channel:
        yield SimpleNamespace(
            gate=gate,
            audit=audit,
            arm=probes["arm"],
            address=bound,
            channel=channel,
            system=stub(channel, SYSTEM_SERVICE),
            probe=stub(channel, PROBE_SERVICE),
        )
    gate.close()


async def refusal(call):
    with pytest.raises(grpc.aio.AioRpcError) as caught:
        await call
    return caught.value.code().name, caught.value.trailing_metadata().get("haulway-reason")


def recovery(epoch, name="r1", mode=Recover.CLEAR_SOFTWARE_LATCH, **fields):
    fields = {"scope": {"all_devices": True}, "reason": "looked at it"} | fields
    return Recover.Request(recovery_id=name, expected_safety_epoch=epoch, mode=mode, **fields)


def move(server, command_id, *joints_rad, **header):
    header = {"device_id": "arm", "expected_service_instance_id": server.gate.instance} | header
    return wire.Move(header={"command_id": command_id, **header}, joints_rad=joints_rad)


def secure_channel(keys, address, name, issuer=None):
    if keys.authentication == "certificate":
        pem = name and keys.client_pem(name, issuer).read_bytes()
        credentials = grpc.ssl_channel_credentials(keys.ca.read_bytes(), pem, pem)
    else:
        credentials = grpc.ssl_channel_credentials(keys.ca.read_bytes())
        if name:
            bearer = grpc.access_token_call_credentials(keys.bearer[name])
            credentials = grpc.composite_channel_credentials(credentials, bearer)
    return grpc.aio.secure_channel(address, credentials)


def test_the_generated_code_matches_the_proto_files(tmp_path):
    folder = Path(v1.__file__).parent
    protos = sorted(folder.glob("*.proto"))
    command = [
        sys.executable,
        "-m",
        "grpc_tools.protoc",
        f"-I{folder.parents[2]}",
        f"-o{tmp_path}/set",
        *protos,
    ]
    subprocess.run(command, check=True)
    compiled = descriptor_pb2.FileDescriptorSet.FromString((tmp_path / "set").read_bytes()).file
    assert len(compiled) == len(list(folder.glob("*_pb2.py")))

    def without_json_names(messages):
        for message in messages:
            without_json_names(message.nested_type)
            for field in message.field:
                field.ClearField("json_name")

    for file in compiled:
        generated = import_module(f"{v1.__name__}.{Path(file.name).stem}_pb2").DESCRIPTOR.serialized_pb
        without_json_names(file.message_type)
        assert descriptor_pb2.FileDescriptorProto.FromString(generated) == file
        assert file.package == "haulway.v1"


def test_the_published_field_numbers_never_change():
    def fields(message):
        return " ".join(f"{field.name}={field.number}" for field in message.DESCRIPTOR.fields)

    assert fields(common.CommandHeader.Request) == (
        "device_id=1 timestamp=2 command_id=3 expected_service_instance_id=4 expected_device_generation=5 "
        "valid_for_ms=6"
    )
    assert fields(common.CommandHeader.Feedback) == (
        "success=1 error_message=2 timestamp=3 reason_code=4 command_id=5 service_instance_id=6 "
        "safety_epoch=7 device_generation=8 execution_state=9"
    )
    assert fields(safety.SafetyScope) == "all_devices=1 devices=2"
    assert (
        fields(Recover.Request)
        == "recovery_id=1 scope=2 expected_safety_epoch=3 mode=4 reason=5 timeout_ms=6"
    )
    assert fields(Recover.Feedback) == (
        "header=1 result=2 previous_safety_epoch=3 current_safety_epoch=4 system_state=5 targets=6"
    )


@pytest.mark.parametrize(
    ("ours", "on_the_wire", "prefix"),
    [
        (SystemState, safety.SystemAdmissionState, "SYSTEM_STATE_"),
        (DeviceState, safety.DeviceAdmissionState, "DEVICE_STATE_"),
        (Lifecycle, safety.DeviceLifecycle, "LIFECYCLE_"),
        (Health, safety.DeviceHealth, "HEALTH_"),
        (Condition, safety.SafetyCondition, "CONDITION_"),
        (BlockerScope, safety.BlockerScope, "BLOCKER_SCOPE_"),
        (Remedy, safety.RecoveryRequirement, "REQUIREMENT_"),
        (Phase, safety.StopPhase, "PHASE_"),
        (RecoveryResult, safety.RecoveryResult, ""),
    ],
)
def test_every_value_of_the_gate_has_a_name_on_the_wire(ours, on_the_wire, prefix):
    assert {prefix + member.name for member in ours} <= set(on_the_wire.keys())


def test_a_service_with_a_method_that_has_no_policy_is_not_served():
    service = Service(PROBE_SERVICE)
    service.add("Go", OBSERVE, print)
    with pytest.raises(LookupError, match="Halt has no access policy"):
        service.bind(Gateway(Access(), MemoryAudit()))


def test_system_info_tells_what_is_in_force_and_what_is_installed():
    async def main():
        async with cell() as server:
            info = await server.system.GetSystemInfo(system.GetSystemInfoCommand.Request())
            assert info.service_instance_id == server.gate.instance
            assert (info.security.authentication, info.security.recovery_exposure) == ("none", "local")
            assert info.security.listeners[0].address == server.address
            assert info.capabilities.extras["postgresql"]
            assert "test" not in info.capabilities.extras
            listed = await server.system.GetDeviceList(system.GetDeviceListCommand.Request())
            assert [(each.device_id, each.policy_family) for each in listed.devices] == [("arm", "control")]

    asyncio.run(main())


def test_an_unproved_stop_latches_and_is_recovered_by_verify_then_clear():
    async def main():
        async with cell() as server:
            server.arm.facts = MOVING
            stopped = await server.system.StopAll(STOP)
            assert (stopped.header.success, stopped.header.reason_code) == (False, common.STOP_UNCONFIRMED)
            state = await server.system.GetSafetyState(STATE)
            assert state.system_state == safety.SYSTEM_STATE_LATCHED
            assert state.devices[0].motion_active == safety.TRI_STATE_TRUE
            assert state.blockers[0].source_id == "arm"
            health = stub(server.channel, health_pb2.DESCRIPTOR.services_by_name["Health"])
            assert (await health.Check(health_pb2.HealthCheckRequest())).status == 1
            unknown = health_pb2.HealthCheckRequest(service="other")
            assert await health.Check(unknown).code() == grpc.StatusCode.NOT_FOUND
            assert (await health.Watch(unknown).read()).status == 3

            stale = await server.system.RecoverSafetyState(recovery(1, "stale"))
            assert (stale.result, stale.header.success) == (safety.EPOCH_MISMATCH, False)
            moving = await server.system.RecoverSafetyState(
                recovery(server.gate.epoch, "moving", timeout_ms=200)
            )
            assert (moving.result, moving.header.success) == (safety.BLOCKER_REMAINS, False)

            server.arm.facts = IDLE
            verified = await server.system.RecoverSafetyState(
                recovery(server.gate.epoch, "v", Recover.VERIFY_ONLY)
            )
            assert verified.system_state == safety.SYSTEM_STATE_LATCHED
            cleared = await server.system.RecoverSafetyState(recovery(verified.current_safety_epoch, "c"))
            assert (cleared.result, cleared.system_state) == (safety.RECOVERED, safety.SYSTEM_STATE_OPEN)
            restore = safety.RestoreOperationalStateCommand.Request(recovery_id="all", reason="new shift")
            assert (await server.system.RestoreOperationalState(restore)).header.success

    asyncio.run(main())


def test_a_recovery_must_be_explicit_and_exposed(tmp_path):
    async def main():
        async with cell() as server:
            for bad in ({"mode": 0}, {"scope": {}}, {"scope": {"all_devices": False}}, {"reason": ""}):
                call = server.system.RecoverSafetyState(recovery(server.gate.epoch, **bad))
                assert await refusal(call) == ("INVALID_ARGUMENT", "INVALID_ARGUMENT")
            proxied = server.system.RecoverSafetyState(
                recovery(1), metadata=[("x-forwarded-for", "127.0.0.1")]
            )
            assert await refusal(proxied) == ("PERMISSION_DENIED", "PERMISSION_DENIED")
        async with cell(Access()) as server:
            call = server.system.RecoverSafetyState(recovery(1), metadata=[("role", "safety-admin")])
            assert await refusal(call) == ("FAILED_PRECONDITION", "RECOVERY_RPC_DISABLED")
        async with cell(address=f"unix:{tmp_path}/s") as server:
            report = await server.system.RecoverSafetyState(recovery(server.gate.epoch))
            assert report.result == safety.NOTHING_TO_RECOVER

    asyncio.run(main())


def test_a_command_reaches_its_device_once_however_often_it_is_sent():
    async def main():
        async with cell() as server:
            first = await server.probe.Go(move(server, "c1", 0.5))
            again = await server.probe.Go(move(server, "c1", 0.5, timestamp={"seconds": 9}, valid_for_ms=900))
            assert (first.moves, again.moves, server.arm.moves) == (1, 1, 1)
            assert again.header.execution_state == common.EXECUTION_COMPLETED
            assert await refusal(server.probe.Go(move(server, "c1", 0.6))) == (
                "ALREADY_EXISTS",
                "COMMAND_ID_CONFLICT",
            )
            assert (await refusal(server.probe.Go(move(server, "c2", device_id="leg"))))[0] == "NOT_FOUND"
            old = move(server, "c3", expected_service_instance_id="before a restart")
            assert await refusal(server.probe.Go(old)) == ("ABORTED", "SERVICE_INSTANCE_MISMATCH")
            reconnected = await server.probe.Go(move(server, "c4", expected_device_generation=99))
            assert reconnected.header.reason_code == common.GENERATION_MISMATCH
            assert (await server.probe.Halt(wire.Move(header={"device_id": "arm"}))).header.success
            assert server.arm.moves == 1
            noted = [
                (each["command_id"], each["outcome"]) for each in server.audit.entries if "command_id" in each
            ]
            assert noted[1:3] == [("c1", "OK"), ("c1", "COMMAND_ID_CONFLICT")]
            assert ("c4", "GENERATION_MISMATCH") in noted

    asyncio.run(main())


@pytest.mark.parametrize("authentication", ["token", "jwt", "certificate"])
def test_each_role_may_do_its_own_and_no_more(tmp_path, authentication):
    keys = Keys(tmp_path, authentication)

    async def main():
        async with cell(keys.access) as server:
            for name, allowed in (("watcher", 1), ("shift", 2), ("admin", 3)):
                async with secure_channel(keys, server.address, name) as channel:
                    calls = stub(channel, SYSTEM_SERVICE)
                    ladder = [
                        (calls.GetSafetyState, STATE),
                        (calls.StopAll, STOP),
                        (calls.RecoverSafetyState, recovery(1)),
                    ]
                    for call, request in ladder[:allowed]:
                        assert (await call(request)).header.service_instance_id == server.gate.instance
                    for call, request in ladder[allowed:]:
                        assert (await refusal(call(request)))[0] == "PERMISSION_DENIED"
            async with secure_channel(keys, server.address, None) as channel:
                status, _ = await refusal(stub(channel, SYSTEM_SERVICE).GetSafetyState(STATE))
                assert status == ("UNAVAILABLE" if authentication == "certificate" else "UNAUTHENTICATED")
            assert (await refusal(server.system.GetSafetyState(STATE)))[0] == "UNAVAILABLE"  # without TLS
            log = json.dumps(list(server.audit.entries))
            assert '"principal": "shift"' in log
            assert not any(secret in log for secret in keys.bearer.values())

    asyncio.run(main())


def test_a_client_certificate_needs_our_issuer_and_a_listed_name(tmp_path):
    keys = Keys(tmp_path, "certificate")

    async def main():
        async with cell(keys.access) as server:
            stranger = ec.generate_private_key(ec.SECP256R1())
            for name, issuer, status in (
                ("admin", stranger, "UNAVAILABLE"),
                ("printer", None, "PERMISSION_DENIED"),
            ):
                async with secure_channel(keys, server.address, name, issuer) as channel:
                    assert (await refusal(stub(channel, SYSTEM_SERVICE).GetSafetyState(STATE)))[0] == status

    asyncio.run(main())


def test_revoking_a_token_ends_its_streams(tmp_path, monkeypatch):
    monkeypatch.setattr(service_module, "STREAM_RECHECK_S", 0)
    keys = Keys(tmp_path, "token")

    async def main():
        async with cell(keys.access) as server, secure_channel(keys, server.address, "shift") as channel:
            stream = stub(channel, PROBE_SERVICE).Follow()
            await stream.write(wire.Move(joints_rad=[1, 2]))
            assert (await stream.read()).moves == 2
            revoke_token(keys.token_file, "shift")
            await stream.write(wire.Move())
            assert (await refusal(stream.read()))[0] == "UNAUTHENTICATED"

    asyncio.run(main())


@pytest.mark.parametrize("address", ["127.0.0.1:0", "unix:grpc.sock"])
def test_a_second_server_cannot_share_the_address(address, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with socket.socket(socket.AF_UNIX) as left_by_a_crash:
        left_by_a_crash.bind("grpc.sock")

    async def main():
        async with cell(address=address) as server:
            with pytest.raises(InputError, match="in use"):
                async with cell(address=server.address):
                    pass
            assert (await server.system.StopAll(STOP)).header.success

    asyncio.run(main())


def test_key_files_may_be_saved_by_a_windows_editor(tmp_path):
    keys = Keys(tmp_path, "certificate")
    trusted = tmp_path / "trusted.crt"
    trusted.write_bytes(keys.ca.read_bytes())
    keys.ca = trusted
    for name in ("server.crt", "server.key", "clients.crt"):
        (tmp_path / name).write_text((tmp_path / name).read_text(), "utf-8-sig", newline="\r\n")

    async def main():
        async with cell(keys.access) as server, secure_channel(keys, server.address, "shift") as channel:
            assert (await stub(channel, SYSTEM_SERVICE).StopAll(STOP)).header.success

    asyncio.run(main())


def test_grpcurl_works_through_reflection_which_sign_in_turns_off(tmp_path):
    def grpcurl(*arguments):
        run = subprocess.run([program("grpcurl"), *arguments], capture_output=True, text=True, timeout=60)
        return run.stdout + run.stderr

    async def ask(*arguments):
        return await asyncio.to_thread(grpcurl, *arguments)

    async def main():
        async with cell() as server:
            assert "haulway.v1.SystemService" in await ask("-plaintext", server.address, "list")
            stopped = await ask(
                "-plaintext", "-d", '{"reason": "drill"}', server.address, "haulway.v1.SystemService/StopAll"
            )
            assert json.loads(stopped)["header"]["success"]
            assert server.gate.held
        for reflection, name, listed in (
            (None, "admin", False),
            (True, "shift", False),
            (True, "admin", True),
        ):
            (folder := tmp_path / f"{reflection}-{name}").mkdir()
            keys = Keys(folder, "token", reflection=reflection)
            async with cell(keys.access) as server:
                header = f"authorization: Bearer {keys.bearer[name]}"
                answer = await ask("-cacert", keys.ca, "-H", header, server.address, "list")
                assert ("SystemService" in answer) is listed, answer

    asyncio.run(main())
