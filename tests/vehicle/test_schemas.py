"""Every message of a day in which all sorts of things happen is valid under its version's official schema."""

import jsonschema
import pytest

from haulway.drivers.onboard.maps import MapFolder
from haulway.vehicle.modes import HandleMode
from haulway.vehicle.ports import Fault
from tests.vehicle import schemas
from tests.vehicle.rig import WheeledRig, action, each_version, order, virtual


@each_version
@virtual
async def test_all_that_it_sends_is_valid(outside_data, tmp_path, version):
    (tmp_path / "map-local").mkdir()
    (tmp_path / "map-local/1.map").touch()
    r = WheeledRig(version, real_link=True)
    r.hardware.maps = MapFolder(tmp_path, (), 1)
    await r.start()
    work = {1: [action("pick", loadId="P1"), action("rotate", angle=3.1416), action("drop", loadId="P2")]}
    await r.send(order([0, -2, (-2, -2), 9], base=2, actions=work))
    await r.until(lambda: r.leaf == "Loading")
    for kind in ("startPause", "fly", "stopPause"):
        await r.instant(kind)
    await r.until(lambda: r.state["lastNodeId"] == "n2")
    await r.raw("order", b"{")
    await r.handle(mode=HandleMode.OVERRIDE)
    await r.handle(emergency=True)
    await r.handle(emergency=False, mode=HandleMode.MAINTENANCE)
    r.plc.change(front_field=True)
    r.drive.localized = False
    r.vehicle.failed(Fault.DRIVER, "under test")
    r.link.cut()
    r.link.mend()
    await r.vehicle.shutdown()
    await r.wait()
    for topic, messages in r.sent.items():
        assert messages
        for message in messages:
            schemas.validator(version, topic).validate(message)
    for spoilt in ({"driving": None}, {"operatingMode": "ASLEEP"}, {"pausd": True}):
        with pytest.raises(jsonschema.ValidationError):
            schemas.validator(version, "state").validate(r.state | spoilt)
