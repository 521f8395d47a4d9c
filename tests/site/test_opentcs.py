import math

import pytest

from haulway.errors import InputError
from haulway.site.check import check_site
from haulway.site.load import load_site
from haulway.site.opentcs import import_opentcs
from haulway.site.writing import site_texts, write_new

MODEL = """<?xml version="1.0" encoding="UTF-8"?>
<model version="0.0.4" name="Hall">
  <point name="a" xPosition="0" yPosition="0" vehicleOrientationAngle="NaN" type="PARK_POSITION"/>
  <point name="b" xPosition="4000" yPosition="0" vehicleOrientationAngle="NaN" type="HALT_POSITION"/>
  <point name="c" xPosition="4000" yPosition="3000" vehicleOrientationAngle="90" type="HALT_POSITION"/>
  <point name="d" xPosition="8000" yPosition="0" vehicleOrientationAngle="NaN" type="REPORT_POSITION"/>
  <path name="ab" sourcePoint="a" destinationPoint="b" maxVelocity="800" maxReverseVelocity="300"/>
  <path name="bc" sourcePoint="b" destinationPoint="c" maxVelocity="800" maxReverseVelocity="300"/>
  <path name="bd" sourcePoint="b" destinationPoint="d" maxVelocity="800" maxReverseVelocity="0"/>
  <path name="db" sourcePoint="d" destinationPoint="b" maxVelocity="800" locked="true"/>
  <vehicle name="Fork 1" length="1500" maxVelocity="900" energyLevelCritical="20"/>
  <locationType name="Rack"><allowedOperation name="Load"/></locationType>
  <locationType name="Plug"><allowedOperation name="CHARGE"/><allowedOperation name="NOP"/></locationType>
  <location name="In" type="Rack"><link point="b"/></location>
  <location name="Out" type="Rack"><link point="c"/></location>
  <location name="Lost" type="Rack"><link point="d"/></location>
  <location name="Power" type="Plug"><link point="a"/></location>
  <block name="Aisle"><member name="bc"/></block>
</model>
"""


def imported(folder, model, vehicles=None):
    if isinstance(model, str):
        (folder / "model.xml").write_text(model)
        model = folder / "model.xml"
    result = import_opentcs(model, vehicles)
    write_new(folder, site_texts(result.document, result.roadmap))
    return load_site(folder / "site.toml"), "\n".join(result.notes)


def test_a_model_is_carried_over_and_the_rest_is_reported(tmp_path):
    site, notes = imported(tmp_path, MODEL)
    back, fleet = site.roadmap.edges["ab (reverse)"], site.fleets["agv"]
    assert (back.start, back.uses["agv"].orientation, back.uses["agv"].max_speed_m_s) == ("b", math.pi, 0.3)
    assert (site.roadmap.nodes["c"].y, site.roadmap.nodes["c"].uses["agv"].theta) == (3, math.pi / 2)
    assert (list(site.stations), site.chargers["agv"], site.parking["agv"]) == (["In", "Out"], ("a",), ("a",))
    assert (fleet.length_m, fleet.speed_m_s, fleet.battery.low_percent) == (1.5, 0.9, 20)
    assert site.vehicles["Fork_1"].start == "a"
    for note in (
        "no speed were left out: db",
        "back from were left out: Lost",
        "outlines: Aisle",
        "width_m = 1.05",
    ):
        assert note in notes


@pytest.mark.parametrize(
    ("name", "vehicles", "counts"),
    [("opentcs_Demo-01.xml", 4, (59, 75, 11)), ("touchmii_kernel_model.xml", 10, (263, 519, 39))],
)
def test_the_public_models_give_sites_without_errors(outside_data, tmp_path, name, vehicles, counts):
    site, _ = imported(tmp_path, outside_data / "data" / "opentcs" / name, vehicles)
    assert (len(site.roadmap.nodes), len(site.roadmap.edges), len(site.stations)) == counts
    assert len(site.vehicles) == vehicles
    assert [problem.text for problem in check_site(site) if problem.severity == "error"] == []


@pytest.mark.parametrize(
    ("model", "vehicles", "cause"),
    [
        (MODEL[:300], None, "cannot be read as XML"),
        ('<!DOCTYPE m [<!ENTITY a "b">]><model>&a;</model>', None, "cannot be read as XML"),
        ("<html/>", None, "not an openTCS plant model"),
        (MODEL.replace('"4000"', '"4 m"', 1), None, "point b: positionX is '4 m', not a number"),
        (MODEL.replace('point="c"', 'point="x"'), None, "location Out: unknown node 'x'"),
        (MODEL.replace('"300"', '"0"'), None, "no circuit"),
        (MODEL, 9, "room for 3 vehicles, not for 9"),
    ],
    ids=lambda value: str(value)[:12],
)
def test_a_faulty_model_is_refused(tmp_path, model, vehicles, cause):
    with pytest.raises(InputError, match=cause):
        imported(tmp_path, model, vehicles)
