"""The page on the drivers tells the truth about their options."""

import asyncio
import re
import tomllib
from pathlib import Path

import msgspec
import pytest

from haulway.cell.cell import Cell
from haulway.cell.config import CellFile
from haulway.drivers.aubo import arm as aubo
from haulway.drivers.cell_drivers import find_driver
from haulway.drivers.cia402 import motor
from haulway.drivers.huayan import arm as huayan
from haulway.drivers.media.source import CameraOptions, MicrophoneOptions
from haulway.drivers.mujoco import arm as mujoco
from haulway.drivers.onvif import ptz
from haulway.drivers.seer import agv
from haulway.safety import SafetyGate

PAGE = (Path(__file__).parents[2] / "docs" / "cell-drivers.md").read_text("utf-8")
SECTIONS = {
    "Aubo": [aubo.Options],
    "Huayan": [huayan.Options],
    "MuJoCo": [mujoco.Options],
    "CiA 402": [motor.Options],
    "SEER": [agv.Options],
    "ONVIF": [ptz.Options],
    "Camera and microphone": [CameraOptions, MicrophoneOptions],
}


@pytest.mark.parametrize("title", SECTIONS)
def test_a_section_lists_exactly_its_drivers_options(title):
    section = PAGE.partition(f"\n## {title}\n")[2].partition("\n## ")[0]
    listed = re.findall(r"`(\w+)`", " ".join(re.findall(r"^\| (.*?) \|", section, re.MULTILINE)))
    assert set(listed) == {name for shape in SECTIONS[title] for name in shape.__struct_fields__}


def test_the_example_builds_its_devices():
    """The cell is not started, so no link is opened."""

    async def main():
        file = msgspec.convert(tomllib.loads(PAGE.split("```")[1].removeprefix("toml")), CellFile)
        gate = SafetyGate()
        return list(Cell(gate, file, lambda kind, driver, mount: find_driver(kind, driver, "")(mount)).units)

    assert asyncio.run(main()) == ["stacker", "turntable", "overview"]
