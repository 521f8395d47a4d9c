"""The on-board controller beside npm's vda-5050-lib: answering an order, decoding, stopping and idling.

Run `python benchmarks/vehicle.py`. It needs Mosquitto. The peer's figures also need node, the library under
NODE_PATH, and its driver `peers/vehicles.js` under HAULWAY_TEST_DATA.

Both vehicles are processes of their own on one broker, and get the same orders in turn from one client. A third
process only echoes each order, which shows how much of the time no vehicle can save.
"""

import asyncio
import json
import os
import random
import select
import socket
import statistics
import subprocess
import sys
import time
import timeit
from contextlib import AsyncExitStack, ExitStack
from datetime import UTC, datetime
from itertools import count
from pathlib import Path

import harness
import structlog
from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion

from haulway.apps.vehicle import Assembly, VehicleFile
from haulway.drivers.mqtt.memory import MemoryBroker
from haulway.drivers.onboard.register_map import PlcConfig
from haulway.drivers.onboard.simulator import PlcSimulator
from haulway.vda5050.codec import Codec
from haulway.vda5050.model import Order, State
from tests.conftest import free_port

ORDERS = 300
WARM_UP = 20
NODES = 8
DECODES = 20_000
STOPS = 40
IDLE_S = 8
OURS, PEER = "haulway", "vda-5050-lib"
PEER_DRIVER = Path(os.environ.get("HAULWAY_TEST_DATA", "")) / "peers/vehicles.js"
HAS_PEER = PEER_DRIVER.is_file() and (Path(os.environ.get("NODE_PATH", "")) / PEER).is_dir()
# What the library does with each message that it receives.
PEER_DECODE = """
const [validator, text, times] = process.argv.slice(1), bytes = Buffer.from(text);
const valid = require("vda-5050-lib/common/vda-5050-validators-2.0")[validator];
let best = Infinity;
for (let round = 0; round < 5; round++) {
  const began = performance.now();
  for (let i = 0; i < times; i++) if (!valid(JSON.parse(bytes.toString()))) throw new Error("invalid");
  best = Math.min(best, performance.now() - began);
}
console.log(best * 1000 / times);
"""
# The floor: the broker, the sockets and our MQTT link, with no vehicle behind them.
ECHO = """
import asyncio, sys
from haulway.drivers.mqtt.network import NetworkLink
async def main():
    link = NetworkLink(sys.argv[1], "echo")
    link.subscribe("uagv/v2/bench/echo/order", lambda _, order: link.publish("uagv/v2/bench/echo/state", order))
    link.start()
    await asyncio.Event().wait()
asyncio.run(main())
"""
ids = count()


def spawn(stack, *command):
    process = stack.enter_context(
        subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    )
    stack.callback(process.terminate)
    return process.pid


def stamped(serial, message):
    now = datetime.now(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
    header = {"headerId": next(ids), "timestamp": now, "version": "2.0.0", "manufacturer": "bench"}
    return json.dumps(header | {"serialNumber": serial} | message, separators=(",", ":")).encode()


def action(kind, blocking, **parameters):
    listed = [{"key": key, "value": value} for key, value in parameters.items()]
    return {
        "actionId": f"a{next(ids)}",
        "actionType": kind,
        "blockingType": blocking,
        "actionParameters": listed,
    }


def order(x, step_m=2, length=NODES):
    """A base of four nodes, and a horizon that ends in a pick."""
    nodes, edges = [], []
    for index in range(length):
        common = {"released": index < 4, "actions": []}
        position = {"x": x + step_m * index, "y": 0, "mapId": "local"}
        nodes.append({"nodeId": f"n{index}", "sequenceId": 2 * index, "nodePosition": position} | common)
        ends = {"startNodeId": f"n{index - 1}", "endNodeId": f"n{index}"}
        edges.append({"edgeId": f"e{index}", "sequenceId": 2 * index - 1} | ends | common)
    nodes[-1]["actions"] = [action("pick", "HARD", stationType="floor", loadType="EPAL")]
    return {"orderId": f"order-{next(ids)}", "orderUpdateId": 0, "nodes": nodes, "edges": edges[1:]}


class Master:
    def __init__(self, port):
        self.client, self.heard = Client(CallbackAPIVersion.VERSION2), []
        self.client.on_message = lambda _client, _data, message: self.heard.append(message.payload)
        self.client.connect("127.0.0.1", port, keepalive=0)
        self.client.socket().setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.client.subscribe("uagv/v2/bench/+/state")

    def ask(self, serial, topic, message, answers, limit_s=10):
        """The milliseconds until the first state that `answers`, and that state."""
        payload, began_s = stamped(serial, message), time.perf_counter()
        self.client.publish(f"uagv/v2/bench/{serial}/{topic}", payload)
        while time.perf_counter() < began_s + limit_s:
            select.select([self.client.socket()], [], [], 0.1)
            heard_s = time.perf_counter()  # on arrival: this client's own parsing is no vehicle's time
            self.client.loop_read()
            while self.heard:
                answer = self.heard.pop(0)
                if answers(json.loads(answer)):
                    return (heard_s - began_s) * 1000, answer
        raise TimeoutError(f"{serial} did not answer")

    def instant(self, serial, kind, limit_s=10):
        sent = action(kind, "NONE")

        def ended(state):
            return (sent["actionId"], "FINISHED") in [
                (a["actionId"], a["actionStatus"]) for a in state["actionStates"]
            ]

        message = {"actions": [sent], "instantActions": [sent]}  # the second is the library's name
        return json.loads(self.ask(serial, "instantActions", message, ended, limit_s)[1])

    def greet(self, serial):
        for _ in range(60):
            try:
                return self.instant(serial, "stateRequest", 0.5)
            except TimeoutError:
                pass
        raise TimeoutError(f"{serial} did not start")


def time_orders(master, serials):
    times_ms, states = (
        {serial: [] for serial in serials},
        {serial: master.greet(serial) for serial in serials},
    )
    answers, times_ms["echo"] = {}, []
    for _ in range(WARM_UP + ORDERS):
        for serial in serials:
            sent = order(states[serial]["agvPosition"]["x"])
            time.sleep(0.005)  # so that the other vehicle is done
            took_ms, answers[serial] = master.ask(
                serial, "order", sent, lambda s, o=sent: s["orderId"] == o["orderId"]
            )
            times_ms[serial].append(took_ms)
            states[serial] = master.instant(serial, "cancelOrder")
        time.sleep(0.005)
        times_ms["echo"].append(master.ask("echo", "order", order(0), lambda state: "nodes" in state)[0])
    figures = {}
    for serial in times_ms:
        figures[serial] = median, p99 = [
            harness.percentile(times_ms[serial][WARM_UP:], at) for at in (50, 99)
        ]
        print(f"order to first state, {serial:<13} median {median:.2f} ms   p99 {p99:.2f} ms")
    if PEER in figures:
        median, p99 = (ours / theirs for ours, theirs in zip(figures[OURS], figures[PEER], strict=True))
        print(f"  ours / theirs: median {median:.2f} (target 0.5 at most), p99 {p99:.2f} (target below 1)")
    return answers[OURS]


def time_decoding(kind, payload):
    decode = Codec("2.0.0", "bench", OURS).decode
    ours_us = min(timeit.repeat(lambda: decode(kind, payload), number=DECODES, repeat=5)) / DECODES * 1e6
    line = f"decode and validate, {kind.__name__.lower()} of {len(payload)} bytes: {ours_us:.1f} µs"
    if HAS_PEER:
        command = ["node", "-e", PEER_DECODE, f"validate{kind.__name__}", payload, str(DECODES)]
        theirs_us = float(subprocess.check_output(command))
        line += f"; {PEER} {theirs_us:.1f} µs; ours / theirs {ours_us / theirs_us:.2f} (target 0.5 at most)"
    print(line)


async def measure_idling(processes):
    before = {name: harness.cpu_s(pid) for name, pid in processes.items()}
    await asyncio.sleep(IDLE_S)
    for name, pid in processes.items():
        share = (harness.cpu_s(pid) - before[name]) / IDLE_S
        target = "" if name == PEER else "   (target under 80 MiB and 2%)"
        print(f"idle, {name:<28} {harness.resident_mib(pid):.0f} MiB   {share:.1%} of a core{target}")


async def until(condition):
    async with asyncio.timeout(30):
        while not condition():
            await asyncio.sleep(0.005)


async def time_stops(plc, config):
    """From the bumper's bit changing in the PLC, at a random moment of a drive, to the wheels' zero."""
    async with AsyncExitStack() as parts:
        broker = MemoryBroker()
        settings = VehicleFile(manufacturer="bench", serial=OURS, vda="2.0.0", plc=config)
        assembly = Assembly(settings, Path(), True, broker.link("vehicle"), parts)
        assembly.start(keyboard=False)
        vehicle, wheels, zeros_s, times_ms = assembly.controller, assembly.controller.hardware.power, [], []
        assembly.drive.set_velocity = watched(assembly.drive.set_velocity, zeros_s)
        await until(lambda: vehicle.chart.leaf == "Stop")
        plc.change(start_button=True)
        await until(lambda: vehicle.chart.leaf == "Idle")
        broker.publish(f"uagv/v2/bench/{OURS}/order", stamped(OURS, order(0, step_m=100)))
        for _ in range(STOPS):
            await until(lambda: wheels.commanded.moves)
            plc.change(start_button=False)
            await asyncio.sleep(random.uniform(0.05, 0.1))
            zeros_s.clear()
            began_s = time.perf_counter()
            plc.change(bumper=True)
            await until(lambda: zeros_s)
            times_ms.append((zeros_s[0] - began_s) * 1000)
            plc.change(bumper=False)
            await until(lambda: not vehicle.modes.hazards)
            plc.change(start_button=True)
    print(
        f"PLC stop input to zero velocity: median {statistics.median(times_ms):.1f} ms   "
        f"worst of {STOPS} {max(times_ms):.1f} ms   (target {config.scan_ms} ms poll period + 5)"
    )


def watched(set_velocity, zeros_s):
    def watching(velocity):
        if not any(velocity):
            zeros_s.append(time.perf_counter())
        set_velocity(velocity)

    return watching


async def with_a_plc(folder, command, processes):
    config = PlcConfig(url=f"modbus://127.0.0.1:{free_port()}")
    plc = PlcSimulator(config)
    await plc.start()
    await time_stops(plc, config)
    plc.change(start_button=False, system_state=0)
    (folder / "vehicle.toml").write_text(f'[plc]\nurl = "{config.url}"\n')
    with ExitStack() as stack:
        polling = spawn(stack, *command, folder / "vehicle.toml")
        await until(lambda: plc.values["system_state"])
        await asyncio.sleep(1)
        await measure_idling({"haulway, polling a Modbus PLC": polling} | processes)
    await plc.stop()


def main():
    structlog.configure(wrapper_class=structlog.make_filtering_bound_logger("warning"))
    random.seed(1)
    with ExitStack() as stack:
        folder = stack.enter_context(harness.scratch())
        broker = stack.enter_context(harness.mosquitto(folder))
        url, port = broker.url, broker.port
        command = [
            sys.executable,
            "-m",
            "haulway",
            "vehicle",
            "--simulate",
            "--vda",
            "2.0.0",
            "--broker",
            url,
        ]
        spawn(stack, sys.executable, "-c", ECHO, url)
        processes = {OURS: spawn(stack, *command, "--manufacturer", "bench", "--serial", OURS)}
        if HAS_PEER:
            settings = {"broker": url, "manufacturer": "bench", "vehicles": [{"serial": PEER}]}
            processes[PEER] = spawn(stack, "node", PEER_DRIVER, json.dumps(settings))
        else:
            print(f"{PEER} or its driver is missing, so only Haulway is measured")
        time_decoding(State, time_orders(Master(port), list(processes)))
        time_decoding(Order, stamped(OURS, order(0)))
        asyncio.run(with_a_plc(folder, command, processes))


if __name__ == "__main__":
    main()
