"""The manual's tables are the code's, and its example runs."""

import re
from pathlib import Path
from types import SimpleNamespace

import pytest

from haulway.safety import DeviceSettings, Reason, Settings
from haulway.safety.states import SYSTEM_MOVES
from tests.safety.rig import new_gate, turns, virtual

DOCS = Path(__file__).parents[2] / "docs"


def moves():
    lines = [f"    {state} --> {after}" for state, afters in SYSTEM_MOVES.items() for after in afters]
    return "\n".join(["    [*] --> starting", *lines])


def reason_codes():
    rows = [f"| `{reason}` | {reason.grpc_status} | {reason.advice} |" for reason in Reason]
    return "\n".join(["| Reason | gRPC status | What to do |", "|---|---|---|", *rows])


def metrics():
    rows = [f"| `{one.name}` | {', '.join(one.labels)} | {one.help} |" for one in new_gate().metrics()]
    return "\n".join(["| Metric | Labels | Meaning |", "|---|---|---|", *rows])


@pytest.mark.parametrize("table", [moves, reason_codes, metrics])
@virtual
async def test_the_tables_are_up_to_date(table):
    assert table() in (DOCS / "safety.md").read_text(), f"docs/safety.md should hold:\n{table()}"


def test_every_setting_is_described():
    text = (DOCS / "safety.md").read_text()
    names = {*Settings.__struct_fields__, *DeviceSettings.__struct_fields__} - {"devices"}
    assert [name for name in names if f"`{name}`" not in text] == []


@virtual
async def test_the_example_driver_waits_out_a_hold_and_proves_its_stop():
    example, turned = {}, []
    exec(re.search(r"```python\n(.*?)```", (DOCS / "drivers.md").read_text(), re.DOTALL)[1], example)
    report = SimpleNamespace(turning=False, idle=True, fault=False)
    link = SimpleNamespace(guard_open=False, turn=turned.append, halt=turns)
    link.ask_for_report = lambda: driver.on_report(report)
    gate = new_gate()
    driver = example["Turntable"](gate, link)
    gate.start()
    assert (await gate.stop_all()).proved
    driver.wanted = 90
    driver.advance()
    assert turned == []
    await gate.resume("ann")
    await turns()
    assert turned == [90]
