"""The example with single-lane aisles through `haulway sim`, judged by a referee that shares no code with it."""

import json
import re
import subprocess
import sys

import pytest

from tests.site.sketch import EXAMPLES

AISLES = EXAMPLES / "aisles"


def deliver(folder, referee, tasks, dead_ends=False, vehicles=None):
    site, layout = (AISLES / "site.toml").read_text(), json.loads((AISLES / "layout.lif.json").read_text())
    if dead_ends:  # without the lane along their far ends
        for level in layout["layouts"]:
            level["nodes"] = [node for node in level["nodes"] if not node["nodeId"].endswith("y7")]
            level["edges"] = [e for e in level["edges"] if "y7" not in e["startNodeId"] + e["endNodeId"]]
    if vehicles:
        listed = ", ".join(f'{{ serial = "v{at}", start = "p{at}" }}' for at in range(vehicles))
        site = re.sub(r"vehicles = \[.*\]", f"vehicles = [{listed}]", site, flags=re.DOTALL)
    (folder / "site.toml").write_text(site)
    (folder / "layout.lif.json").write_text(json.dumps(layout))
    (folder / "tasks.csv").write_text(
        "".join((AISLES / "mixed.csv").read_text().splitlines(True)[: tasks + 1])
    )
    for command in (
        ["-m", "haulway", "sim", "site.toml", "tasks.csv", "--trace", "trace.jsonl"],
        [referee / "tools" / "audit.py", "site.toml", "tasks.csv", "trace.jsonl"],
    ):
        run = subprocess.run([sys.executable, *command], cwd=folder, capture_output=True, text=True)
        assert run.returncode == 0, run.stdout + run.stderr
    verdict = json.loads(run.stdout)
    assert (verdict["delivered"], verdict["violations"]) == (tasks, 0)
    return verdict["pallets_per_hour"]


def test_twice_the_vehicles_in_dead_end_aisles(tmp_path, outside_data):
    deliver(tmp_path, outside_data, 30, dead_ends=True, vehicles=24)


@pytest.mark.soak
@pytest.mark.timeout(1200)
@pytest.mark.parametrize(
    ("variant", "least_per_h"), [({}, 400), ({"dead_ends": True}, 0), ({"vehicles": 24}, 0)], ids=str
)
def test_all_are_delivered(tmp_path, outside_data, variant, least_per_h):
    assert deliver(tmp_path, outside_data, 300, **variant) >= least_per_h
