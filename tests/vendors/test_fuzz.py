"""Damaged messages, both ways through every wire codec. None may crash or hang its reader."""

import asyncio
import random

import pytest
from structlog.testing import capture_logs

from haulway.drivers.hikrobot.driver import Callbacks, HikrobotOptions
from haulway.drivers.plc.blocks import decode, encode
from haulway.drivers.seer.wire import frame, read_frame
from haulway.sim.clock import run_virtual
from haulway.site.plc import Plc
from haulway.site.plc_addresses import Signal, locate, parse_endpoint
from tests.plc.rig import drop, pick
from tests.site.test_fuzz import damaged
from tests.vendors.rig import FLEETS, Rig, fleet_text, hoist_text

ROUNDS = [4, pytest.param(200, marks=pytest.mark.soak)]


def mangled(message, dice):
    if dice.random() < 0.05:
        return b"[" * 100_000
    return damaged(message if len(message) > 2 else b'{"id": "x"}', dice)


@pytest.mark.parametrize("rounds", ROUNDS)
@pytest.mark.parametrize("victim", ["driver", "simulator"])
@pytest.mark.parametrize("driver", [*FLEETS, "hoist"])
def test_damaged_replies_and_requests_crash_neither_side(driver, victim, rounds):
    async def main(dice):
        rig = Rig(hoist_text() if driver == "hoist" else fleet_text(driver, robots=1))
        answer, damages = rig.simulator.answer, []

        def garble(topic, body):
            if dice.random() < 0.7:
                return answer(topic, body)
            damages.append(topic)
            if victim == "simulator":
                answer(topic, mangled(body, dice))
                return answer(topic, body)
            return mangled(answer(topic, body), dice)

        await rig.start().online()
        rig.simulator.answer = garble
        if driver == "hoist":
            rig.plant.put_by_hand("P1", "L2")
            rig.desk.direct("hoist", pick("L2"), drop("L3"))
        else:
            rig.carry(2)
        for _ in range(100):
            await asyncio.sleep(1)
            rig.simulator.changed()
        assert damages

    with capture_logs() as logs:
        for seed in range(rounds):
            run_virtual(main(random.Random(seed)))
    assert [entry for entry in logs if entry["log_level"] == "error"] == []


@pytest.mark.parametrize("rounds", ROUNDS)
def test_damaged_callbacks_and_frames_are_answered_or_refused(rounds):
    async def main():
        rig, callbacks, dice = Rig(fleet_text("hikrobot")).start(), Callbacks(), random.Random(0)
        callbacks.fleets.append((rig.carrier, HikrobotOptions(url="http://127.0.0.1")))
        statuses, refusals = set(), 0
        for _ in range(100 * rounds):
            body = mangled(b'{"reqCode": "r", "method": "outbin", "taskCode": "1p", "cooX": 1}', dice)
            statuses.add((await callbacks.handle("127.0.0.1", "/", body))[0])
            data, reader = bytearray(frame(1, 1004, b"{}")), asyncio.StreamReader()
            data[dice.randrange(len(data))] = dice.randrange(256)
            reader.feed_data(data)
            reader.feed_eof()
            try:
                await read_frame(reader)
            except (ValueError, EOFError):
                refusals += 1
        assert statuses == {200, 400}
        assert refusals

    run_virtual(main())


@pytest.mark.parametrize("rounds", ROUNDS)
def test_any_plc_address_is_refused_or_holds_any_bytes_and_gives_back_what_was_written(rounds):
    dice, located = random.Random(0), 0
    samples = {"modbus": ["hr:100.3", "400001", "coil:7"], "s7": ["DB10.DBX0.1", "MW4", "DB1.DBD8", "QB2"]}
    for _ in range(1000 * rounds):
        protocol, kind = dice.choice([*samples]), dice.choice(["bit", "number", "text"])
        address = list(dice.choice(samples[protocol]))
        address[dice.randrange(len(address))] = dice.choice(["", "9" * 6, *"0179.,:%BWDX -²٣"])
        try:
            parse_endpoint(f"{protocol}://{''.join(address)}" if dice.random() < 0.1 else "plc:502")
            wire = dice.choice([None, "bit", "u8", "u16", "i16", "u32", "text", "s7string"])
            at = locate(protocol, "".join(address), kind, wire, dice.choice([None, 3, 240]))
        except ValueError:
            continue
        located += 1
        orders = {key: dice.choice(["high-first", "low-first"]) for key in ("word_order", "byte_order")}
        plc, before = Plc(name="plc", **orders), dice.randbytes(at.size)
        signal = Signal("device", "signal", kind, True, "", at, kind == "bit" and dice.random() < 0.5)
        decode(plc, signal, before)
        value = {
            "bit": dice.random() < 0.5,
            "number": dice.randrange(128),
            "text": str(dice.randrange(1, 128)),
        }[kind]
        assert decode(plc, signal, encode(plc, signal, value, before)) == value
    assert located
