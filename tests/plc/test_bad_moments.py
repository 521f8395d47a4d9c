"""What happens between two requests, or behind a connection that stays up. Over the wire, at 50 times speed."""

import asyncio
import socket
from dataclasses import replace

import pytest

from haulway.clock import run_at_speed
from haulway.drivers.plc.protocols import open_link
from haulway.drivers.plc.scan import RETRY_S
from haulway.drivers.sockets import RESET_ON_CLOSE
from haulway.site.model import Door
from haulway.site.plc_map import plan_wiring
from tests.conftest import free_port
from tests.plc.rig import SITE, on_the_wire, write_site
from tests.plc.test_protocols import LIBRARIES, SPEED, modbus_address, s7_address, scattered_hoist, signal

LINE = '[[plc]]\nname = "line"\n'
OPC_UA = pytest.param("opc.tcp", marks=pytest.mark.soak)  # its server is slow to start


def url_of(scheme):
    pytest.importorskip(LIBRARIES[scheme])
    return f"{scheme}://127.0.0.1:{free_port()}"


async def scans(rig, count):
    link = rig.control.carriers["hoist"].link
    wanted = link.scans + count
    await rig.until(lambda: link.scans >= wanted)


@pytest.mark.parametrize(
    ("scheme", "event"), [("modbus", "stop"), ("modbus", "lead lost"), ("opc.tcp", "stop"), ("s7", "stop")]
)
def test_a_frame_of_several_requests_is_not_finished_after(tmp_path, scheme, event):
    addresses = {"modbus": modbus_address, "s7": s7_address}.get(scheme)
    site = write_site(tmp_path, LINE + (scattered_hoist(addresses) if addresses else ""))

    async def main():
        async with on_the_wire(site, url_of(scheme)) as rig:
            await rig.online()
            receive, stops, moved = rig.plc.memory.receive, [], []
            rig.hoist.on_change.append(lambda: moved.append(rig.hoist.moving))

            def meanwhile(device, outputs):
                receive(device, outputs)
                if outputs.get("run") and not stops:
                    stops.append(rig.gate.stop_all() if event == "stop" else rig.journal.set_writable(False))

            rig.plc.memory.receive = meanwhile
            rig.carry()
            await rig.until(lambda: stops)
            await scans(rig, 3)
            assert event != "stop" or (await stops[0]).proved
            assert not any(moved)

    run_at_speed(main(), SPEED)


def test_frozen_values_prove_no_stop(tmp_path):
    site = write_site(tmp_path, LINE + "timeout_s = 0.6\n")

    async def main():
        async with on_the_wire(site, url_of("modbus")) as rig:
            await rig.online()
            rig.servers[0].halted = True
            stop = rig.gate.stop_all()
            await rig.until(lambda: stop.done() or not rig.control.plcs()[0].online)
            assert not stop.done()
            rig.servers[0].halted = False
            assert (await stop).proved

    run_at_speed(main(), SPEED)


@pytest.mark.parametrize("cause", ["heartbeat", "illegal address", "another site file"])
def test_a_stop_reaches_a_plc_that_answers_but_is_not_trusted_unless_its_map_is_another(tmp_path, cause):
    site = write_site(tmp_path, LINE + "timeout_s = 0.6\n", SITE.replace("floor_s = 5", "floor_s = 5000"))

    async def main():
        async with on_the_wire(site, url_of("modbus")) as rig:
            rig.carry()
            await rig.until(lambda: rig.hoist.moving)
            if cause == "heartbeat":
                rig.servers[0].halted = True
            elif cause == "illegal address":
                del rig.servers[0]._simulator._image.areas["ir"][2:]
                rig.plc.memory.publish("L1", {"reads": 7})
            else:
                rig.plc.memory.publish("line", {"map_id": 0})
            await rig.until(lambda: cause in rig.control.plcs()[0].why)
            stop, link = rig.gate.stop_all(), rig.control.carriers["hoist"].link
            if cause == "another site file":
                await asyncio.sleep(2 * RETRY_S * SPEED)
                assert rig.hoist.moving
            else:
                await rig.until(lambda: not rig.hoist.moving)
            assert not link.online
            assert not (stop.done() and stop.result().proved)

    run_at_speed(main(), SPEED)


@pytest.mark.parametrize("scheme", ["modbus", OPC_UA])
def test_a_door_whose_request_the_plc_has_dropped_is_not_open_and_is_asked_again(site, scheme):
    async def main():
        doors = {"gate": Door(name="gate", edges=(), open_s=1)}
        async with on_the_wire(replace(site, doors=doors), url_of(scheme)) as rig:
            await rig.online()
            door, body = rig.control.doors["gate"], rig.hardware.doors["gate"]
            door.request(True)
            await rig.until(lambda: door.is_open)
            rig.plc.memory.publish("gate", {"open": False})  # as in a warm restart; it has not begun to close
            await rig.until(lambda: not door.is_open)
            body.request(False)
            await rig.until(lambda: door.is_open)
            assert body.is_open

    run_at_speed(main(), SPEED)


@pytest.mark.parametrize("scheme", ["modbus", OPC_UA, "s7"])
def test_a_connection_dies_with_the_process_so_that_the_kernel_sends_nothing_late(site, scheme, monkeypatch):
    sockets, connect = [], socket.socket.connect
    monkeypatch.setattr(socket.socket, "connect", lambda one, to: (sockets.append(one), connect(one, to)))

    async def main():
        async with on_the_wire(site, url_of(scheme)) as rig:
            await rig.until(lambda: rig.control.plcs()[0].online)
            level, option, value = RESET_ON_CLOSE
            assert sockets[-1].getsockopt(level, option, len(value)) == value

    run_at_speed(main(), SPEED)


def test_a_tag_that_is_longer_than_its_address_says_is_not_cut_to_another_pallets(tmp_path):
    def reader(length):
        tag = signal("L1", "tag", "DB8.DBX0.0", type='"s7string"', length=length)
        return write_site(tmp_path, LINE + signal("L1", "occupied", "I0.0") + tag)

    async def main():
        url = url_of("s7")
        async with on_the_wire(reader(20), url) as rig:
            rig.plant.put_by_hand("PAL-1234", "L1")
            link = open_link(plan_wiring(reader(7), url)[0])
            link.start()
            await rig.until(lambda: link.online)
            link.close()
            assert link.values["L1"] == {"occupied": True, "tag": ""}

    run_at_speed(main(), SPEED)


def test_an_opc_ua_variable_that_cannot_hold_its_count_is_named_at_once(site):
    async def main():
        url = url_of("opc.tcp")
        from asyncua import ua

        async with on_the_wire(site, url) as rig:
            rig.crash()
            server = rig.servers[0]._simulator.server
            for name, value in (
                ("hoist.seq", ua.Variant(0, ua.VariantType.Byte)),
                ("plc.host_heartbeat", ua.Variant(False)),
            ):
                node = ua.NodeId(name, 2)
                server.set_attribute_value_callback(node, lambda *_, value=value: ua.DataValue(value))
                link = open_link(plan_wiring(site, url)[0])
                link.start()
                await rig.until(lambda link=link: link.why != "has not answered yet")
                link.close()
                await asyncio.wait([link._task])
                assert f"{value.VariantType.name} in ns=2;s={name}" in link.why
                server.set_attribute_value_callback(node, lambda *_: ua.DataValue(ua.Variant(0)))

    run_at_speed(main(), SPEED)
