"""The real clients against the wire-level simulators, on loopback, under a clock that runs 50 times faster."""

import asyncio
import struct

import pytest

from haulway.clock import run_at_speed
from haulway.drivers.plc.protocols import open_link
from haulway.errors import InputError
from haulway.safety import SystemState
from haulway.site.plc_map import plan_wiring
from haulway.site.plc_signals import LIFT
from tests.conftest import free_port
from tests.plc.rig import SITE, Rig, drop, on_the_wire, pick, write_site

SPEED = 50
LIBRARIES = {"modbus": "pymodbus", "opc.tcp": "asyncua", "s7": "snap7"}


@pytest.fixture(params=LIBRARIES)
def url(request):
    pytest.importorskip(LIBRARIES[request.param])
    return f"{request.param}://127.0.0.1:{free_port()}"


def signal(device, name, address, plc="line", **more):
    rest = "".join(f"{key} = {value}\n" for key, value in more.items())
    return f'[[signal]]\ndevice = "{device}"\nsignal = "{name}"\naddress = "{address}"\nplc = "{plc}"\n{rest}'


def test_the_same_hoist_scenario_passes_over_each_protocol(tmp_path, url):
    site = write_site(
        tmp_path,
        text=SITE.replace("transfer_s = 10", "transfer_s = 30").replace("floor_s = 5", "floor_s = 25"),
    )

    async def main():
        async with on_the_wire(site, url) as rig:
            await rig.online()
            rig.carry()

            await rig.until(lambda: rig.hoist.moving)
            assert (await rig.gate.stop_all()).proved
            assert not rig.hoist.moving
            await rig.gate.resume("tester")

            await rig.until(lambda: rig.hoist.transfer)
            rig.crash()
            rig.start()

            await rig.until(lambda: rig.hoist.loaded and rig.hoist.moving)
            await rig.servers[0].stop()
            rig.plc.restart()
            await rig.until(lambda: rig.desk.sensed["L1"] == (None, None))
            await rig.servers[0].start()

            await rig.until(lambda: rig.hoist.transfer)
            rig.hoist.break_down(7)
            await rig.until(lambda: rig.desk.reports["hoist"].why == "has fault 7")
            await rig.control.reset_fault("hoist", "tester")
            await rig.finished()
            assert rig.desk.sensed_then["drop"]["L3"] == (True, "P1")

            rig.desk.direct("belt", pick("L3", "in"), drop("end", "out"))
            await rig.finished()
            assert rig.places == ["hoist", "L3", "belt", "end"]
            assert {what for what, _ in rig.desk.news} == {"handled"}
            assert rig.gate.state is SystemState.OPEN

    run_at_speed(main(), SPEED)


def scattered_hoist(addresses, plc="line"):
    """Each signal somewhere else, bits sharing words, so that a scan takes many requests."""
    return "".join(
        signal(
            "hoist", role.name, addresses(role, index), plc, invert=str(role.name == "emergency_stop").lower()
        )
        for index, role in enumerate(LIFT)
    )


def modbus_address(role, index):
    if role.kind == "bit":
        return "coil:5" if role.output else f"di:{index}" if index % 2 else f"35001.{index}"
    return f"hr:{1000 - 50 * index}"


def s7_address(role, index):
    if role.kind == "bit":
        return "Q0.3" if role.output else f"%DB7.DBX{index // 8}.{index % 8}"
    return f"MW{4 * index}"


def test_several_plcs_with_their_own_addresses_and_orders_make_one_site(tmp_path):
    pytest.importorskip("snap7")
    site = write_site(
        tmp_path,
        f'[[plc]]\nname = "line"\nurl = "s7://127.0.0.1:{free_port()}"\n'
        f'[[plc]]\nname = "readers"\nurl = "127.0.0.1:{free_port()}"\n'
        'byte_order = "low-first"\nword_order = "low-first"\n'
        + scattered_hoist(s7_address)
        + signal("line", "heartbeat", "M100.0")
        + signal("line", "host_heartbeat", "Q0.4")
        + signal("L1", "occupied", "I0.0")
        + signal("L1", "tag", "DB8.DBX0.0", type='"s7string"', length=12)
        + signal("L2", "occupied", "10001", "readers", invert="true")
        + signal("L2", "tag", "ir:10", "readers", type='"u32"')
        + signal("L3", "occupied", "hr:0.9", "readers")
        + signal("L3", "tag", "40011", "readers", length=7),
    )

    async def main():
        async with on_the_wire(site, f"127.0.0.1:{free_port()}") as rig:
            assert [plc.name for plc in rig.control.plcs()] == ["line", "readers", "plc"]
            await rig.online()
            rig.plant.put_by_hand("托盘-007", "L1")
            rig.plant.put_by_hand("70000", "L2")
            await rig.until(lambda: rig.desk.sensed["L2"][0] and rig.desk.sensed["L1"][0])
            assert (rig.desk.sensed["L1"], rig.desk.sensed["L2"]) == ((True, "托盘-007"), (True, "70000"))
            rig.desk.direct("hoist", pick("L2"), drop("L3"))
            await rig.finished()
            assert rig.desk.sensed_then["pick"]["L2"] == (False, None)
            assert rig.desk.sensed_then["drop"]["L3"] == (True, "70000")
            view = {(one.signal, one.address): one.value for one in rig.control.signals("L3")}
            assert view == {("occupied", "hr:0.9"): True, ("tag", "40011"): "70000"}

    run_at_speed(main(), SPEED)


def test_a_hoist_runs_on_coils_and_scattered_registers(tmp_path):
    site = write_site(tmp_path, '[[plc]]\nname = "line"\n' + scattered_hoist(modbus_address))

    async def main():
        async with on_the_wire(site, f"127.0.0.1:{free_port()}") as rig:
            rig.carry()
            await rig.finished()
            assert rig.places == ["hoist", "L3"]

    with pytest.raises(InputError, match="share memory"):  # these lie within the default map's registers
        plan_wiring(write_site(tmp_path, signal("L1", "occupied", "hr:3", "plc")), "127.0.0.1:1")
    run_at_speed(main(), SPEED)


def test_a_plc_that_answers_with_frozen_values_counts_as_offline(tmp_path):
    site = write_site(tmp_path, '[[plc]]\nname = "line"\ntimeout_s = 0.6\n')

    async def main():
        async with on_the_wire(site, f"127.0.0.1:{free_port()}") as rig:
            await rig.online()
            rig.servers[0].halted = True
            await rig.until(lambda: "heartbeat stands still" in rig.desk.reports["hoist"].why)
            assert rig.desk.sensed["L1"] == (None, None)
            assert rig.desk.alarm_kinds == {"plc_offline"}
            assert {one.value for one in rig.control.signals()} == {None}
            rig.servers[0].halted = False
            await rig.until(lambda: rig.desk.reports["hoist"].available and not rig.desk.alarm_kinds)

    run_at_speed(main(), SPEED)


def test_a_plc_set_up_from_another_site_file_is_neither_read_nor_written(site, tmp_path):
    other, url = write_site(tmp_path, text=SITE.replace('"L1"', '"L0"')), f"127.0.0.1:{free_port()}"

    async def main():
        async with on_the_wire(other, url) as rig:
            rig.crash()
            link = open_link(plan_wiring(site, url)[0])
            link.start()
            await rig.until(lambda: "another site file" in link.why)
            assert not link.online
            assert not rig.plc.hears_host()
            link.close()

    run_at_speed(main(), SPEED)


def test_an_address_that_the_plc_does_not_have_is_named(site, tmp_path, url):
    address = {"modbus": "ir:9999", "opc.tcp": "ns=2;s=Nowhere", "s7": "DB99.DBW0"}[url.partition(":")[0]]
    wrong = write_site(tmp_path, signal("end", "occupied", address, "plc"))

    async def main():
        async with on_the_wire(site, url) as rig:
            [wiring] = plan_wiring(wrong, url)
            rig.plc.memory.publish("plc", {"map_id": wiring.map_id})  # or that would be named first
            link = open_link(wiring)
            link.start()
            await rig.until(lambda: address in link.why)
            link.close()

    run_at_speed(main(), SPEED)


@pytest.mark.parametrize("reply", [b"", b"\x00" * 40, b"HTTP/1.1 400 Bad Request\r\n\r\n", None])
def test_a_server_that_is_no_plc_is_reported_and_tried_again(tmp_path, url, reply):
    site, calls = write_site(tmp_path, '[[plc]]\nname = "line"\ntimeout_s = 0.1\n'), []

    async def answer(reader, writer):
        calls.append(writer)
        if reply is None:
            writer.close()
        else:
            writer.write(reply)

    async def main():
        link = open_link(plan_wiring(site, url)[0])
        async with (
            await asyncio.start_server(answer, "127.0.0.1", int(url.rpartition(":")[2])),
            asyncio.timeout(60),
        ):
            link.start()
            while link.why == "has not answered yet":
                await asyncio.sleep(0.01)
            assert not link.online
            assert "see the log" not in link.why
            link.close()
            for writer in calls:
                writer.close()

    asyncio.run(main())


def test_the_modbus_simulator_answers_frames_built_by_hand_from_the_specification(site):
    port = free_port()

    async def main():
        async with on_the_wire(site, f"127.0.0.1:{port}") as rig:
            rig.plant.put_by_hand("AB1", next(iter(site.stations)))
            reader, writer = await asyncio.open_connection("127.0.0.1", port)

            async def ask(function, address, count):
                writer.write(struct.pack(">HHHBBHH", 7, 0, 6, 1, function, address, count))
                return await reader.readexactly(struct.unpack(">HHHB", await reader.readexactly(7))[2] - 1)

            assert await ask(4, 0, 2) == b"\x04\x04AB1\x00"
            assert await ask(3, 12, 1) == b"\x03\x02\x00\x01"  # the hoist's floor
            assert await ask(3, 65000, 1) == b"\x83\x02"
            writer.close()

    asyncio.run(main())


def test_a_port_that_is_taken_is_a_clear_error(site):
    url = f"127.0.0.1:{free_port()}"

    async def main():
        async with on_the_wire(site, url), on_the_wire(site, url):
            pass

    with pytest.raises(InputError, match="cannot serve the PLC"):
        asyncio.run(main())


def test_an_opc_ua_plc_with_certificates_and_a_password_lets_only_those_in(tmp_path, monkeypatch):
    pytest.importorskip("asyncua")
    from asyncua import ua
    from asyncua.crypto.cert_gen import setup_self_signed_certificate
    from asyncua.crypto.permission_rules import User, UserRole
    from cryptography.x509.oid import ExtendedKeyUsageOID

    class Users:
        def get_user(self, iserver, username=None, password=None, certificate=None):
            return User(role=UserRole.User) if (username, password) == ("wcs", "right") else None

    async def main():
        for name in ("ours", "theirs", "other"):
            files = tmp_path / f"{name}.pem", tmp_path / f"{name}.der"
            uses = [ExtendedKeyUsageOID.CLIENT_AUTH, ExtendedKeyUsageOID.SERVER_AUTH]
            await setup_self_signed_certificate(*files, f"urn:{name}", "localhost", uses, {})
        plc = f'[[plc]]\nname = "line"\nurl = "opc.tcp://127.0.0.1:{free_port()}"\ndefault_map = true\n'
        plc += 'user = "wcs"\npassword_env = "PLC_PASSWORD"\ncertificate = "ours.der"\nprivate_key = "ours.pem"\n'
        sites = {
            name: write_site(tmp_path, f'{plc}server_certificate = "{name}.der"\n')
            for name in ("theirs", "other")
        }
        rig = Rig(sites["theirs"], plan_wiring(sites["theirs"], None))
        server = rig.servers[0]._simulator.server
        server.set_security_policy([ua.SecurityPolicyType.Basic256Sha256_SignAndEncrypt])
        server.iserver.set_user_manager(Users())
        await server.load_certificate(tmp_path / "theirs.der")
        await server.load_private_key(tmp_path / "theirs.pem")
        await rig.servers[0].start()
        outcomes = []
        for trusted, password in (("theirs", "wrong"), ("other", "right"), ("theirs", "right")):
            monkeypatch.setenv("PLC_PASSWORD", password)
            link = open_link(plan_wiring(sites[trusted], None)[0])
            link.start()
            await rig.until(lambda link=link: link.why != "has not answered yet")
            assert "see the log" not in link.why
            outcomes.append(link.online)
            link.close()
        await rig.servers[0].stop()
        assert outcomes == [False, False, True]

    asyncio.run(main())
