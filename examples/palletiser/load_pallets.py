"""Has the arm load pallets, and the site take each of them upstairs. Start the site first:

haulway serve examples/palletiser/site.toml --speed 10
python examples/palletiser/load_pallets.py
"""

import argparse
import time
import uuid
from collections.abc import Callable

import httpx

from haulway.client import CellClient, CellError, MoveFingers, MoveLinear, Pose, PowerOn, Step

ARM, GRIPPER = "palletiser.arm", "palletiser.gripper"
FEEDER = Pose(1.0, -0.6, 0.3)
CARTON_PLACES = [Pose(x_m, y_m, 0.3) for x_m in (0.7, 1.1) for y_m in (0.4, 0.8)]
WAIT_LIMIT_S = 600
# Each of these means that nothing has moved, and that the cause passes by itself.
PASSING = ("INTERLOCKED", "SYSTEM_STARTING")


def loading() -> list[Step]:
    steps = [Step("power", ARM, PowerOn())]
    for carton, place in enumerate(CARTON_PLACES, 1):
        for job, pose, closure in (("take", FEEDER, 1.0), ("put", place, 0.0)):
            above = MoveLinear(pose._replace(z_m=0.7), speed_m_s=1.0)
            steps += [
                Step(f"{carton}-{job}-above", ARM, above),
                Step(f"{carton}-{job}-down", ARM, MoveLinear(pose, speed_m_s=0.5)),
                Step(f"{carton}-{job}", GRIPPER, MoveFingers([closure], speed_per_s=2.0)),
                Step(f"{carton}-{job}-up", ARM, above),
            ]
    return steps


def wait_for(condition: Callable[[], bool]) -> None:
    deadline_s = time.monotonic() + WAIT_LIMIT_S
    while not condition():
        if time.monotonic() > deadline_s:
            raise SystemExit(f"gave up after {WAIT_LIMIT_S} s")
        time.sleep(0.1)


def load(cell: CellClient) -> bool:
    """False if the arm may not begin yet, such as while a vehicle is at its station."""
    try:
        cell.run(loading())
    except CellError as error:
        if error.reason in PASSING and error.execution == "rejected_before_dispatch":
            return False
        raise
    return True


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--http", default="http://127.0.0.1:8080")
    parser.add_argument("--grpc", default="127.0.0.1:50051")
    parser.add_argument("--pallets", type=int, default=2)
    options = parser.parse_args()
    with (
        CellClient(options.grpc) as cell,
        httpx.Client(base_url=f"{options.http}/api/v1", trust_env=False) as site,
    ):

        def task(pallet: str) -> dict[str, object]:
            return dict(site.get(f"/tasks/{pallet}").raise_for_status().json())

        pallets = [f"P-{uuid.uuid4().hex[:6]}" for _ in range(options.pallets)]
        for pallet in pallets:
            wait_for(lambda: load(cell))
            print(f"{pallet}: loaded with {len(CARTON_PLACES)} cartons", flush=True)
            order = {"id": pallet, "pallet": pallet, "from": "PALLETISER", "to": "STORE"}
            site.post("/tasks", json=order).raise_for_status()
            wait_for(lambda pallet=pallet: task(pallet)["location"] not in (None, "PALLETISER"))
        for pallet in pallets:
            wait_for(lambda pallet=pallet: task(pallet)["status"] == "done")
            print(f"{pallet}: arrived at STORE, upstairs")


if __name__ == "__main__":
    main()
