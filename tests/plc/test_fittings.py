"""Doors, stop inputs and station sensors, and the lists of signals."""

import csv
import io
from contextlib import nullcontext
from dataclasses import replace

import pytest

from haulway.errors import InputError
from haulway.sim.clock import run_virtual
from haulway.site.model import Door
from haulway.site.plc_map import io_rows, plan_wiring
from haulway.site.table import csv_text
from tests.plc.rig import SITE, Rig, at, virtual, write_site

FIRE = '[[area]]\nname = "shaft"\ndevices = ["hoist"]\n[[stop_input]]\nname = "fire"\narea = "shaft"\n'


def test_a_door_is_open_only_on_its_own_word_and_stays_open_through_a_stop_and_a_restart(site):
    async def main():
        rig = Rig(replace(site, doors={"gate": Door(name="gate", edges=(), open_s=5)})).start()
        body = rig.hardware.doors["gate"]
        await rig.online()
        rig.control.doors["gate"].request(True)
        await at(4)
        assert not rig.control.doors["gate"].is_open
        await at(2)
        assert rig.control.doors["gate"].is_open
        assert (await rig.gate.stop_all()).proved
        rig.plc.cut_link(10)
        await at(1)
        assert (rig.control.doors["gate"].is_open, body.is_open) == (False, True)
        rig.crash()
        await rig.start().until(lambda: rig.control.doors["gate"].is_open)
        await rig.gate.resume("tester")
        rig.control.doors["gate"].request(False)
        await at(1)
        assert not body.is_open
        body.set_stuck(True)
        rig.control.doors["gate"].request(True)
        await at(60)
        assert (rig.control.doors["gate"].is_open, rig.desk.alarm_kinds) == (False, {"door_fault"})

    run_virtual(main())


def test_a_stop_input_holds_its_area_until_it_is_closed_and_someone_resumes(tmp_path):
    async def main():
        rig = Rig(write_site(tmp_path, FIRE)).start()
        rig.carry()
        await at(5)
        rig.hardware.stop_contacts["fire"].set_tripped(True)
        await at(1)
        assert not rig.hoist.moving
        assert rig.gate.device("belt").why_not() is None
        rig.plant.checks.stop_confirmed(["hoist"])
        await rig.gate.resume("tester", "shaft")
        await at(60)
        rig.hardware.stop_contacts["fire"].set_tripped(False)
        await at(60)
        rig.plant.checks.resumed()
        await rig.gate.resume("tester", "shaft")
        await rig.finished()
        assert rig.places == ["hoist", "L3"]

    run_virtual(main())


@virtual
async def test_a_tag_that_a_reader_has_kept_is_not_given_to_the_next_pallet(rig):
    for inputs in ({"occupied": True, "tag": "A", "reads": 1}, {"occupied": False}, {"occupied": True}):
        rig.plc.memory.publish("L1", inputs)
        await at(5)
    assert rig.desk.sensed["L1"] == (True, None)
    rig.plant.put_by_hand("B", "L2")
    rig.hardware.sensors["L2"].misread("#?!")
    for tag in ("#?!", "B"):
        rig.control.read_again("L2")
        await at(1)
        assert rig.desk.sensed["L2"] == (True, tag)


HERE, GONE = {"occupied": True}, {"occupied": False}


@pytest.mark.parametrize(
    ("steps", "tag"),
    [
        ([GONE, "server restart", HERE], None),
        ([GONE, {"reads": 2}, HERE], None),  # read once more as it left
        ([GONE, {"reads": 0}, HERE], None),  # the PLC has restarted, and the reader has not
        ([GONE, {"tag": "B", "reads": 2}, HERE], "B"),  # read as it came
        ([GONE, HERE, {"reads": 2}], "A"),  # the same pallet is back
        (["server restart"], "A"),
    ],
)
@virtual
async def test_a_pallet_has_only_a_tag_that_was_read_for_it(rig, steps, tag):
    for step in [{**HERE, "tag": "A", "reads": 1}, *steps]:
        if step == "server restart":
            rig.crash()
            rig.start()
        else:
            rig.plc.memory.publish("L1", step)
        await at(5)
    assert rig.desk.sensed["L1"] == (True, tag)


def test_a_stop_is_not_proved_while_a_door_may_still_be_closing(site):
    async def main():
        rig = Rig(replace(site, doors={"gate": Door(name="gate", edges=(), open_s=5)})).start()
        door = rig.control.doors["gate"]
        door.request(True)
        await rig.until(lambda: door.is_open)
        door.request(False)
        await at(1)
        began_s = rig.loop.time()
        assert (await rig.gate.stop_all()).proved
        assert rig.loop.time() - began_s == pytest.approx(4)

    run_virtual(main())


@pytest.mark.parametrize(("address", "needed"), [("hr:7.0", True), ("coil:3", True), ("di:3", False)])
def test_a_stop_input_in_a_programs_memory_needs_that_programs_heartbeat(tmp_path, address, needed):
    more = FIRE + '[[plc]]\nname = "panel"\nurl = "modbus://panel.example"\n'
    more += f'[[signal]]\ndevice = "fire"\nsignal = "all_clear"\naddress = "{address}"\nplc = "panel"\n'
    with pytest.raises(InputError, match=r"panel .* heartbeat") if needed else nullcontext():
        write_site(tmp_path, more)


def test_stations_with_a_reader_a_sensor_and_neither_have_only_their_own_signals(tmp_path):
    more = '[[station]]\nname = "L1"\nsensing = "none"\n[[station]]\nname = "L2"\nsensing = "sensor"\n'
    signals = plan_wiring(write_site(tmp_path, more), "127.0.0.1:502")[0].signals
    names = {
        station: [one.name for one in signals if one.device == station] for station in ("L1", "L2", "L3")
    }
    assert names == {"L1": [], "L2": ["occupied"], "L3": ["occupied", "reads", "tag", "read_again"]}


@pytest.mark.parametrize("url", ["modbus://127.0.0.1", "s7://127.0.0.1", "opc.tcp://127.0.0.1"])
def test_the_io_list_reads_back_as_the_table_of_signals(site, tmp_path, url):
    (tmp_path / "io.csv").write_text(csv_text(io_rows(site, url)), encoding="utf-8-sig")
    listed = write_site(tmp_path, f'[tables]\nsignals = "io.csv"\n[[plc]]\nname = "plc"\nurl = "{url}"\n')
    default, typed = plan_wiring(site, url)[0], plan_wiring(listed, None)[0]
    assert [(one.device, one.name, one.at) for one in typed.signals] == [
        (one.device, one.name, one.at) for one in default.signals
    ]
    assert len(list(csv.reader(io.StringIO(csv_text(io_rows(listed, None)))))) == len(default.signals) + 1


def test_a_table_of_signals_is_read_as_typed_and_its_faults_name_their_columns(tmp_path):
    text = (
        SITE.partition("[[lift]]")[0]
        + '[tables]\nsignals = "io.csv"\n[[plc]]\nname = "p"\nurl = "127.0.0.1"\n'
    )
    (tmp_path / "io.csv").write_text(
        "deviceCode;paramName;Address\r\n l1 ;接驳位状态;10001\r\n", encoding="utf-8"
    )
    site = write_site(tmp_path, '[[station]]\nname = "*"\nsensing = "sensor"\n', text)
    assert ("L1", "occupied", "10001") in {
        (s.device, s.name, s.address) for s in plan_wiring(site, "127.0.0.1:1")[0].signals
    }
    (tmp_path / "io.csv").write_text(
        "device,signal,address\nL9,occupied,10001\nL1,full,10002\nL2,occupied,x\n"
    )
    with pytest.raises(InputError) as caught:
        write_site(tmp_path, text=text)
    for place in ("row 2, column device", "row 3, column signal", "row 4, column address"):
        assert place in str(caught.value)


def test_the_default_map_is_not_written_to_a_plc_elsewhere_unless_the_site_asks_for_it(site, tmp_path):
    with pytest.raises(InputError, match="default_map = true"):
        plan_wiring(site, "plc.example:502")
    assert plan_wiring(write_site(tmp_path, '[[plc]]\nname = "p"\ndefault_map = true\n'), "plc.example:502")
