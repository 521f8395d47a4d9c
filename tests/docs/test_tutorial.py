"""Runs the tutorial as it is written, but on free ports. Its installation is left to `.ci/wheel`."""

import os
import re
import shlex
import signal
import subprocess
import sys
from pathlib import Path

from tests.apps.rig import Installation
from tests.conftest import free_port, program, wait_until
from tests.docs.manual import ROOT, blocks

READY = {"serve": "Serving", "plant": "the plant is running"}


def steps(text):
    """Each block of commands, with the lines that the page shows as its output."""
    found = blocks(text)
    for (language, lines), (after, shown) in zip(found, [*found[1:], ("", [])], strict=True):
        if language == "sh":
            yield lines, shown if after == "text" else []


def shows(output, lines):
    """Dots stand for any text. Times and rates change with the planner, so any will do."""
    shapes = (re.escape(line).replace(r"\.\.\.", ".*") for line in lines)
    figures = re.compile(r"\d+(?=\\ s\\\))|\d+:\d\d:\d\d|\d+\\\.\d(?=\\ an\\ hour)")
    return all(re.search(figures.sub(r"[\\d:.]+", shape), output) for shape in shapes)


def test_the_tutorial_works_as_written(tmp_path):
    program("curl")
    ports = {port: str(free_port()) for port in ("8080", "1883", "5020")}
    text = (ROOT / "docs" / "tutorial.md").read_text("utf-8").partition("## Make a site")[2]
    text = re.sub("|".join(ports), lambda found: ports[found[0]], text)
    settings = os.environ | {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "HAULWAY_SERVER": f"127.0.0.1:{ports['8080']}",
        "no_proxy": "*",
    }

    def run(lines):
        script = "\n".join(line.replace("curl ", "curl --fail-with-body ") for line in lines)
        ended = subprocess.run(
            ["sh", "-ec", script], cwd=tmp_path, env=settings, capture_output=True, text=True, check=False
        )
        assert ended.returncode == 0, script + ended.stdout + ended.stderr
        return ended.stdout

    running = {}
    with Installation(tmp_path) as terminals:
        for lines, shown in steps(text):
            first, command, *options = shlex.split(lines[0])
            if first == "haulway" and command in READY:
                running[command] = process = terminals.start(command, *options)
                process.wait_for(lambda p=process, c=command: READY[c] in p.said(), command)
                output = process.said()
            elif '"status":"done"' in "".join(shown):
                wait_until(
                    lambda asked=lines, s=shown: shows(run(asked), s), "the delivery", 150, pause_s=0.5
                )
                continue
            else:
                output = run(lines)
            assert shows(output, shown), f"{lines} printed:\n{output}"
        assert list(running) == list(READY)
        for process in running.values():
            assert process.stop(signal.SIGINT) == 0, process.said()
            assert "Traceback" not in process.said()
        assert "violations=0" in running["plant"].said()
    assert (tmp_path / "report.html").exists() and (tmp_path / "site.svg").exists()
