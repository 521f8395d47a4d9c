"""The radio handle, and the keyboard that stands in for it."""

import asyncio
import math
import os

import pytest

from haulway.drivers.onboard.keyboard import KeyboardHandle
from haulway.vehicle.modes import HandleMode
from haulway.vehicle.ports import STILL
from tests.vehicle.rig import V3, each_version, order, virtual, wheeled


async def by_hand(mode=HandleMode.MAINTENANCE):
    r = await wheeled()
    await r.handle(mode=mode)
    return r


@virtual
async def test_its_state_follows_receiver_signal_emergency_and_mode_in_that_rank():
    r = await wheeled()
    assert r.manual.state == "Active"
    for keys, state in (
        ({"mode": HandleMode.MAINTENANCE}, "Maintenance"),
        ({"mode": HandleMode.OVERRIDE}, "Override"),
        ({"emergency": True}, "SafeStop"),
        ({"signal": False}, "Disabled"),
    ):
        await r.handle(0.051, **keys)
        assert r.manual.state == state
    r.radio.reading = None
    await r.wait(0.051)
    assert r.manual.state == "Initialization"


@virtual
async def test_the_mode_button_steps_once_for_each_hold_of_two_seconds():
    r = await wheeled()
    await r.handle(1.9, mode_button=True)
    await r.handle(mode_button=False)
    assert r.leaf == "Idle"
    for leaf in ("Service", "Remote_Override", "Idle"):
        await r.handle(2.2, mode_button=True)
        assert r.leaf == leaf
        await r.wait(5)
        await r.handle(mode_button=False)
        assert r.leaf == leaf


@each_version
@virtual
async def test_it_outranks_the_switch_and_the_vehicle_never_reports_automatic_under_it(version):
    r = await wheeled(version)
    await r.send(order([0, 20]))
    await r.handle(0.051, mode=HandleMode.OVERRIDE)
    since = len(r.states) - 1
    for position in ("service", "automatic", "manual"):
        r.plc.switch(position)
        await r.wait(1)
        assert r.leaf == "Remote_Override"
    modes = {state["operatingMode"] for state in r.states[since:]}
    assert modes == {"INTERVENED" if version == V3 else "MANUAL"}
    await r.handle(mode=HandleMode.DEFAULT)
    assert r.leaf == "Manual"


@pytest.mark.parametrize(
    ("mode", "keys", "forward_m_s", "turn_deg_s"),
    [
        (HandleMode.MAINTENANCE, {"forward": True}, 0.3, 0),
        (HandleMode.MAINTENANCE, {"backward": True, "speed_percent": 50}, -0.15, 0),
        (HandleMode.MAINTENANCE, {"forward": True, "backward": True, "left": True}, 0, 30),
        (HandleMode.OVERRIDE, {"forward": True, "right": True, "speed_percent": 900}, 0.8, -30),
        (HandleMode.DEFAULT, {"forward": True}, 0, 0),
    ],
)
@virtual
async def test_keys_and_dial_set_the_velocity(mode, keys, forward_m_s, turn_deg_s):
    r = await by_hand(mode)
    await r.handle(3, **keys)
    assert r.drive.velocity() == pytest.approx((forward_m_s, math.radians(turn_deg_s)), abs=0.001)
    assert r.state["driving"] == bool(forward_m_s or turn_deg_s)
    await r.handle(3, forward=False, backward=False, left=False, right=False)
    assert r.drive.velocity() == STILL


@virtual
async def test_the_lift_runs_while_its_key_is_held_and_the_table_turns_by_quarters():
    r = await by_hand()
    await r.handle(0.5, lift_up=True)
    await r.handle(2, lift_up=False)
    assert not r.forks.raised
    await r.handle(2, lift_up=True)
    assert r.forks.raised
    await r.handle(5, lift_up=False, rotate_left=True)
    assert r.forks.table_rad == pytest.approx(math.pi / 2)
    await r.handle(5, rotate_left=False, rotate_right=True)
    assert r.forks.table_rad == pytest.approx(0, abs=1e-6)


@virtual
async def test_its_emergency_stop_halts_and_keeps_the_mode():
    r = await by_hand(HandleMode.OVERRIDE)
    await r.handle(2, forward=True)
    await r.handle(0.051, emergency=True, mode=HandleMode.DEFAULT)
    assert (r.leaf, r.drive.velocity(), r.state["safetyState"]["eStop"]) == (
        "Remote_Override",
        STILL,
        "REMOTE",
    )
    await r.handle(2, emergency=False, mode=HandleMode.OVERRIDE)
    assert (r.manual.state, r.drive.velocity()) == ("Override", STILL)  # the key was never let go
    await r.handle(forward=False)
    await r.handle(1, forward=True)
    assert r.drive.velocity().moves


@virtual
async def test_its_emergency_stop_also_stops_an_automatic_drive():
    r = await wheeled()
    await r.send(order([0, 20]))
    await r.wait(2)
    await r.handle(0.051, emergency=True)
    await r.handle(2, emergency=False)
    assert (r.leaf, r.drive.velocity()) == ("Stop", STILL)


@virtual
async def test_after_a_lost_signal_a_kept_order_goes_on_only_on_start():
    r = await wheeled(V3)
    await r.send(order([0, 5]))
    await r.handle(2, mode=HandleMode.OVERRIDE)
    await r.handle(2, forward=True)
    await r.handle(0.051, signal=False)
    assert r.drive.velocity() == STILL
    await r.wait(5)
    assert (r.leaf, r.drive.velocity()) == ("Stop", STILL)
    await r.release_stop()
    await r.finish()
    assert r.is_at(5)


@virtual
async def test_safety_overrides_it():
    r = await by_hand(HandleMode.OVERRIDE)
    r.plc.change(safety_speed=0)
    await r.handle(3, forward=True, lift_up=False)
    assert r.drive.velocity().forward_m_s == pytest.approx(0.24, abs=0.001)
    r.plc.change(bumper=True)
    await r.handle(3, lift_up=True)
    assert (r.leaf, r.drive.velocity(), r.forks.raised) == ("Stop", STILL, False)
    r.plc.change(bumper=False)
    await r.release_stop()
    await r.wait(3)
    assert (r.leaf, r.drive.velocity(), r.forks.raised) == ("Remote_Override", STILL, False)


def test_a_terminal_is_a_handle_until_it_goes():
    async def main():
        keys, terminal = os.openpty()
        pressed = asyncio.Event()
        handle = KeyboardHandle(terminal, {"g": pressed.set})
        os.write(keys, b"R+ g")
        await pressed.wait()
        reading = handle.read()
        assert (reading.lift_up, reading.emergency, reading.speed_percent) == (True, True, 60)
        os.close(keys)
        while handle.read().signal:
            await asyncio.sleep(0.01)
        handle.close()
        os.close(terminal)

    asyncio.run(main())
