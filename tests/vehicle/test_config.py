"""What a config and a maker's parts bring to the assembled vehicle."""

from contextlib import AsyncExitStack

import pytest

from haulway.apps.vehicle import Assembly, VehicleFile
from haulway.errors import InputError
from haulway.sim.agv_drive import SimulatedDrive
from haulway.vehicle.ports import Certainty
from tests.vehicle.rig import V3, Rig, each_version, virtual
from tests.vehicle.test_docs import settings


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[motion]\ncontrol_period_s = 0.2", "twice control_period_s"),
        ("[motion]\nwatchdog_s = 0.05", "for the handle"),
        ("[motion]\non_lane_m = 0.5", "must rise"),
        ('interface = "plant/#"', "cannot be part of an MQTT topic"),
        ('[maps]\nfolder = "maps"\nhosts = ["https://maps.example"]', "hosts"),
    ],
)
@virtual
async def test_settings_that_could_never_work_are_refused_at_the_start(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        async with AsyncExitStack() as parts:
            Assembly(settings(tmp_path, text), tmp_path, True, Rig().link, parts)


@each_version
@virtual
async def test_fleet_control_is_told_how_certain_the_localization_is(tmp_path, monkeypatch, version):
    monkeypatch.setattr(SimulatedDrive, "certainty", lambda _: Certainty(0.8, 0.05), raising=False)
    r = Rig(version)
    async with AsyncExitStack() as parts:
        r.mount(Assembly(VehicleFile(vda=version), tmp_path, True, r.link, parts))
        await r.wait()
        position = r.state["mobileRobotPosition" if version == V3 else "agvPosition"]
        assert (position["localizationScore"], position["deviationRange"]) == (0.8, 0.05)
