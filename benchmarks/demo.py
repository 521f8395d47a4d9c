"""How soon `haulway demo` shows a moving pallet, and how much of a core it needs at ten times real time.

    python benchmarks/demo.py

The first start has no compiled searches yet, as on a fresh machine.
"""

import os
import signal
import time

import harness

from tests.apps.rig import Installation, Server

WATCH_S = 25


def watch(installation, label):
    start_s = time.perf_counter()
    demo = installation.start("demo", kind=Server).ready()
    ready_s = time.perf_counter() - start_s

    def pallet_aboard():
        time.sleep(0.1)
        return any(carrier["pallets"] for carrier in demo.get("carriers")["items"])

    demo.wait_for(pallet_aboard, "a pallet on its way")
    moving_s, used_s = time.perf_counter() - start_s, harness.cpu_s(demo.child.pid)
    time.sleep(WATCH_S)
    print(f"{label}: ready after {ready_s:.1f} s, a pallet on its way after {moving_s:.1f} s (target: 10 s)")
    print(
        f"{label}: {(harness.cpu_s(demo.child.pid) - used_s) / WATCH_S:.0%} of a core (it keeps up below 100%)"
    )
    demo.stop(signal.SIGINT)


def main():
    with harness.scratch() as folder, Installation(folder) as installation:
        os.environ["NUMBA_CACHE_DIR"] = f"{folder}/compiled"
        watch(installation, "first start")
        watch(installation, "second start")


if __name__ == "__main__":
    main()
