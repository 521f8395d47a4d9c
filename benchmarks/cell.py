"""A 500 Hz stream of setpoints beside a camera stream, and what the guard adds to each setpoint.

The cell, the teleoperator and the viewer are three processes, joined by gRPC on loopback. The arm and the camera
(640 x 480 raw RGB, 30 frames/s) are simulated within the cell's process. The guard's time is taken there, in the
same run: all from the decoded setpoint to the driver, which is limits, sequence, validity, watchdog and admission.

    python benchmarks/cell.py [SECONDS]
"""

import asyncio
import gc
import logging
import math
import multiprocessing
import sys
import time
from itertools import pairwise

import harness

from haulway.apps.cell import Options, running
from haulway.apps.process import log_to_stderr
from haulway.cell.streams import Stream
from haulway.client import ArmState, CellClient, CellError, PowerOn

RATE_HZ = 500
TARGET_US = 50


async def serve(pipe):
    guard_us, arrivals_s, driver_s = [], [], [0.0]
    send = Stream.send

    def timed_send(*arguments):
        start_s, driver_s[0] = time.perf_counter(), 0.0
        refusal = send(*arguments)
        guard_us.append((time.perf_counter() - start_s - driver_s[0]) * 1e6)
        return refusal

    def timed_servo(joints_rad):
        arrivals_s.append(time.perf_counter())
        servo(joints_rad)
        driver_s[0] = time.perf_counter() - arrivals_s[-1]

    async with running(Options(simulate=True, grpc="127.0.0.1:0")) as (cell, address, _):
        arm = cell.units["arm"].hardware
        servo, arm.servo, Stream.send = arm.servo, timed_servo, timed_send
        gc.freeze()  # as `haulway cell` does
        pipe.send(address)
        await asyncio.to_thread(pipe.recv)
        cpu_s = time.process_time()
        await asyncio.to_thread(pipe.recv)
        cpu_s = time.process_time() - cpu_s
    pipe.send((guard_us, arrivals_s, cpu_s))


def run_server(pipe):
    log_to_stderr(logging.WARNING)
    asyncio.run(serve(pipe))


def run_viewer(address, pipe):
    """Until the cell shuts down."""
    seen = []
    with CellClient(address) as cell:
        try:
            for capture in cell.watch("camera"):
                seen.append((capture.sequence, time.perf_counter()))
                if len(seen) == 1:
                    pipe.send("watching")
        except CellError:
            pipe.send(seen)


def steer(cell, seconds):
    """With the default watchdog of 0.2 s. Raises if the session ends early."""
    home_rad = cell.state("arm", ArmState).joints_rad
    with cell.teleoperate("arm") as session:
        start_s = time.perf_counter()
        for tick in range(round(seconds * RATE_HZ)):
            time.sleep(max(start_s + tick / RATE_HZ - time.perf_counter(), 0))
            session.send([angle + 0.4 * math.sin(tick / RATE_HZ) for angle in home_rad])
    return session.feedback


def main():
    seconds = float(sys.argv[1]) if len(sys.argv) > 1 else 60
    processes = multiprocessing.get_context("spawn")
    (server, server_end), (viewer, viewer_end) = processes.Pipe(), processes.Pipe()
    processes.Process(target=run_server, args=(server_end,), daemon=True).start()
    address = server.recv()
    processes.Process(target=run_viewer, args=(address, viewer_end), daemon=True).start()
    viewer.recv()
    with CellClient(address) as cell:
        cell.do("arm", PowerOn())
        gc.freeze()
        server.send("begin")
        end = steer(cell, seconds)
    server.send("end")
    (guard_us, arrivals_s, cpu_s), seen = server.recv(), viewer.recv()

    sent, rate_hz = round(seconds * RATE_HZ), (len(arrivals_s) - 1) / (arrivals_s[-1] - arrivals_s[0])
    print(f"setpoints          {len(arrivals_s)} of {sent} reached the arm in {seconds:g} s, in one session")
    print(f"rate at the arm    {rate_hz:.1f} Hz (target {RATE_HZ})")
    print(f"gaps between them  {harness.spread([(b - a) * 1e3 for a, b in pairwise(arrivals_s)], 'ms')}")
    print(f"guard              {harness.spread(guard_us, 'µs')} (target: under {TARGET_US} µs)")
    frames_per_s = (len(seen) - 1) / (seen[-1][1] - seen[0][1])
    print(
        f"camera             {frames_per_s:.1f} frames/s, {seen[-1][0] - seen[0][0] + 1 - len(seen)} missed"
    )
    print(f"the cell's CPU     {cpu_s / seconds:.0%} of one core, with the simulated devices")
    print(f"stop at the end    {'proved' if end.quiescent else 'NOT proved'}")


if __name__ == "__main__":
    main()
