"""The manual's diagram and tables are the code's, and its examples run."""

import math
import re
import sys
import tomllib
from contextlib import AsyncExitStack

import pytest
from msgspec import inspect

from haulway.apps.vehicle import Assembly, VehicleFile
from haulway.drivers.onboard.register_map import read_map
from haulway.site.site_file import read_settings
from haulway.vehicle.ports import STILL, Fault
from tests.vehicle.generated import PAGE, current
from tests.vehicle.rig import Rig, action, order, rig, virtual
from tests.vehicle.test_motion import QUARTER_CIRCLE

TEXT = PAGE.read_text(encoding="utf-8")
WHOLE_CONFIG, ENTRY_POINTS, NAVIGATION_CONFIG = re.findall(r"```toml\n(.*?)```", TEXT, re.S)


def settings(folder, text):
    (folder / "vehicle.toml").write_text(text)
    return read_settings(folder / "vehicle.toml", VehicleFile)


def test_the_diagram_and_the_tables_are_current():
    assert current(TEXT) == TEXT, "run: python -m tests.vehicle.generated"


def test_every_key_and_fault_is_described():
    names = [*Fault]
    for field in inspect.type_info(VehicleFile).fields:
        kind = field.type.types[0] if isinstance(field.type, inspect.UnionType) else field.type
        names += [field.name, *(inner.name for inner in getattr(kind, "fields", ()))]
    assert [name for name in names if not re.search(rf"`\[?{name}\]?`", TEXT)] == []


@virtual
async def test_the_example_config_is_valid_and_its_script_runs(tmp_path):
    config = settings(tmp_path, WHOLE_CONFIG)
    assert read_map(config.plc)[1] == {"front_tim_field": False}
    r = await rig(scripts=config.scripts, timeouts_s=config.timeouts_s)
    assert await r.outcome(await r.instant("script", name="turn_load")) == "FINISHED"


@pytest.fixture
def installed(tmp_path, monkeypatch):
    (tmp_path / "acme.py").write_text(re.search(r"```python\n(.*?)```", TEXT, re.S)[1])
    groups = tomllib.loads(ENTRY_POINTS)["project"]["entry-points"]
    info = tmp_path / "acme-1.dist-info"
    info.mkdir()
    (info / "METADATA").write_text("Name: acme\nVersion: 1\n")
    lines = [
        f"[{group}]\n{name} = {target}\n" for group, named in groups.items() for name, target in named.items()
    ]
    (info / "entry_points.txt").write_text("".join(lines))
    monkeypatch.syspath_prepend(tmp_path)
    yield
    sys.modules.pop("acme", None)


@virtual
async def test_the_worked_navigation_drives_an_order_through_a_stop_a_pause_and_a_cancel(installed, tmp_path):
    r = Rig()
    async with AsyncExitStack() as parts:
        r.mount(Assembly(settings(tmp_path, NAVIGATION_CONFIG), tmp_path, True, r.link, parts))
        r.plc = r.hardware.plc
        assert type(r.navigation).__name__ == "TurnAndGo"
        await r.wait()
        pick, rest = action("pick"), action("rest", duration=2)
        shape = {"edges": {2: {"trajectory": QUARTER_CIRCLE}}, "nodes": {2: {"theta": 0}}}
        await r.send(order([0, 2, (5, 3), (9, 3)], base=2, actions={1: [pick], 2: [rest]}, **shape))
        await r.wait(3)
        r.plc.press("bumper")
        await r.wait(3)
        assert r.drive.velocity() == STILL and r.pose.x < 1
        await r.release_stop()
        await r.until(lambda: r.pose.y > 1)
        assert await r.outcome(await r.instant("startPause")) == "FINISHED"
        assert math.hypot(r.pose.x - 2, r.pose.y - 3) == pytest.approx(3, abs=0.03)
        await r.instant("stopPause")
        await r.outcome(rest)
        await r.wait(10)
        assert r.is_at(5, 3) and r.pose.theta == pytest.approx(0, abs=0.02)
        assert (r.status(pick), r.result(rest), r.errors) == ("FINISHED", "rested", [])
        await r.send(order([(5, 3), (9, 3)], first=2, update=1))
        await r.wait(3)
        assert await r.outcome(await r.instant("cancelOrder")) == "FINISHED"
        assert 5.5 < r.pose.x < 6.5 and r.leaf == "Idle"
