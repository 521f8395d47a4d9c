"""What a PLC's OPC UA server, unlike the library's own, is short of."""

import asyncio

import pytest

from haulway.drivers.plc.protocols import open_link
from haulway.site.plc_map import plan_wiring
from tests.conftest import free_port
from tests.plc.rig import Rig, write_site

ua = pytest.importorskip("asyncua").ua


def test_reads_fit_its_limit_sessions_are_given_back_and_no_password_goes_in_plain(tmp_path, monkeypatch):
    from asyncua.server.uaprocessor import UaProcessor

    plc = f'[[plc]]\nname = "line"\nurl = "opc.tcp://127.0.0.1:{free_port()}"\ndefault_map = true\n'
    site = write_site(tmp_path, plc)
    with_login = write_site(tmp_path, f'{plc}user = "wcs"\npassword_env = "PLC_PASSWORD"\n')
    monkeypatch.setenv("PLC_PASSWORD", "hunter2")
    requests, process = [], UaProcessor._process_message

    def overhear(self, kind, header, sequence, body):
        requests.append((ua.ObjectIdNames[kind.Identifier].partition("_")[0], bytes(body.copy())))
        return process(self, kind, header, sequence, body)

    def bodies(kind):
        return [body for each, body in requests if each == kind]

    monkeypatch.setattr(UaProcessor, "_process_message", overhear)

    async def tried(site):
        link = open_link(plan_wiring(site, None)[0])
        link.start()
        while link.why == "has not answered yet":
            await asyncio.sleep(0.01)
        if not link.online:
            await asyncio.sleep(0.1)
        link.close()
        await asyncio.wait([link._task])
        return link.why

    async def main():
        plc = Rig(site, plan_wiring(site, None)).servers[0]
        await plc.start()
        limit = ua.NodeId(ua.ObjectIds.Server_ServerCapabilities_OperationLimits_MaxNodesPerRead)
        seven = ua.DataValue(ua.Variant(7, ua.VariantType.UInt32))
        await plc._simulator.server.write_attribute_value(limit, seven)
        whys = [await tried(site)]
        await plc._simulator.server.delete_nodes([plc._simulator.server.get_node("ns=2;s=line.heartbeat")])
        closed = len(bodies("CloseSessionRequest"))
        whys.append(await tried(site))
        closed = len(bodies("CloseSessionRequest")) - closed
        whys.append(await tried(with_login))
        await plc.stop()
        return whys, closed

    (working, misaddressed, login), closed = asyncio.run(main())
    longest = max(int.from_bytes(body[12:16], "little") for body in bodies("ReadRequest"))
    leaked = any(b"hunter2" in body for _, body in requests)
    assert (working, longest, bool(closed), leaked) == ("", 7, True, False)
    assert "BadNodeIdUnknown" in misaddressed
    assert "in plain text" in login
