"""The pages on PLCs, vendors and plug-ins say what the code does, and their examples work."""

import json
import re
from pathlib import Path

import msgspec
import pytest

from haulway.clock import run_at_speed
from haulway.drivers.hikrobot.driver import HikrobotOptions
from haulway.drivers.seer.fleet import SeerOptions
from haulway.drivers.services import messages
from haulway.drivers.vendor.stage import check_options, vendor_devices
from haulway.site import plc_signals
from haulway.site.plc import Plc
from tests.vendors.rig import Rig, fleet_text, site_from

DOCS = Path(__file__).parents[2] / "docs"


def page(name):
    return (DOCS / name).read_text(encoding="utf-8")


def blocks(name, language):
    return re.findall(rf"```{language}\n(.*?)```", page(name), re.DOTALL)


@pytest.mark.parametrize("name", ["plcs.md", "vendors.md", "http-services.md"])
def test_each_example_is_a_sound_site(name):
    for text in blocks(name, "toml"):
        site = site_from(text + "".join(f'[[station]]\nname = "{one}"\n' for one in ("dock-1", "up")))
        assert site.signals or vendor_devices(site)
        for device in vendor_devices(site):
            check_options(site, device)


def test_every_setting_path_and_signal_is_described():
    for name, shape in (("plcs.md", Plc), ("vendors.md", HikrobotOptions), ("vendors.md", SeerOptions)):
        assert [key for key in shape.__struct_fields__ if f"`{key}`" not in page(name)] == []
    paths = [value for value in vars(messages).values() if str(value).startswith("/api/")]
    assert sorted(re.findall(r"^\| \**`(/api/.*?)`", page("http-services.md"), re.MULTILINE)) == sorted(paths)
    assert msgspec.convert(json.loads(blocks("http-services.md", "json")[0]), messages.Hoists).hoists
    table = page("plcs.md").partition("| Device | Inputs | Outputs |")[2].split("\n\n")[0].splitlines()[2:]
    kinds = ("PLC", "LIFT", "CONVEYOR", "DOOR", "STOP_INPUT", "SENSOR", "READER")
    for row, kind in zip(table, kinds, strict=True):
        assert re.findall(r"`(\w+)`", row) == [role.name for role in getattr(plc_signals, kind)]


def test_the_plug_in_is_found_through_its_entry_point_and_carries_a_pallet(tmp_path, monkeypatch):
    (tmp_path / "acme_haulway.py").write_text(blocks("plugins.md", "python")[0])
    (info := tmp_path / "acme-1.dist-info").mkdir()
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: acme\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[haulway.drivers]\nacme = acme_haulway:build\n")
    monkeypatch.syspath_prepend(tmp_path)

    async def main():
        rig = Rig(fleet_text("http", wired=True), wired=True)
        await rig.stage.serve()
        rig.device = msgspec.structs.replace(rig.device, driver="acme")
        try:
            await rig.start().online()
            assert type(rig.carrier._server).__name__ == "Acme"
            rig.carry(1)
            await rig.finished()
            assert (rig.plant.where, (await rig.gate.stop_all()).proved) == ({"P1": "B1"}, True)
        finally:
            rig.crash()
            rig.stage.close()

    run_at_speed(main(), 100)
