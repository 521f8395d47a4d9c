"""Damaged files must give a result or an InputError. Anything else is a crash; pytest finds a hang."""

import io
import random
import re
import zipfile

import pytest

from haulway.errors import InputError
from haulway.site.check import check_site
from haulway.site.load import load_site
from haulway.site.opentcs import import_opentcs
from haulway.site.plot import plot
from haulway.site.roadmap import EdgeUse
from haulway.site.task_list import read_task_list
from haulway.site.writing import lif_text, site_texts, write_new
from tests.site.sketch import FLEET_TOML, roadmap, write
from tests.site.test_lif import QUARTER
from tests.site.test_opentcs import MODEL
from tests.site.test_site_file import VENDORS
from tests.site.test_tables import CLEAN, SITE, saved, workbook

ODD = [
    b"",
    b"0",
    b"-1",
    b"1e999",
    b"1e-320",
    b"nan",
    b"9" * 5000,
    b"null",
    b"true",
    b"[]",
    b"{}",
    b'""',
    b'"*"',
]
ODD += [
    b'"a"',
    b'"b"',
    b'"\\u0000"',
    b"\x00",
    b"\xff",
    b"\n",
    b'"',
    b";",
    b"[[]]",
    b"2026-01-01",
    b"1,500",
    b"99999",
]
TOKEN = re.compile(rb'"[^"\n]*"|[\w.+-]+|.', re.DOTALL)
USES = {"ab": EdgeUse(curve=QUARTER, max_speed_m_s=1), "ba": EdgeUse(orientation=0.0, rotation_at_end="CW")}
FILES = {
    "site_toml": "layout = [{ file = 'layout.json', x = 1 }]\n[tables]\nnodes = 'nodes.csv'\nlanes = 'lanes.csv'\n"
    "stations = 'stations.csv'\nsignals = 'signals.csv'\n".replace("'", '"')
    + FLEET_TOML
    + 'vehicles = [{ serial = "v", start = "a" }, { serial = "w" }]\nbattery = { low_percent = 9 }\n'
    + VENDORS
    + '[[area]]\nname = "x"\nrectangle = [0, 0, 9, 9]\n[[door]]\nname = "d"\nbetween = ["a", "b"]\n'
    + '[[via]]\nfrom = ["A"]\nto = ["*"]\nstation = "B"\n[[charger]]\nnode = "n"\n'
    + '[[plc]]\nname = "p"\ndefault_map = true\n',
    "layout_json": lif_text(
        "x", roadmap({"a": (3, 0), "b": (0, 3), "c": (0, 3)}, "a-b-c", "AB", USES, {"a": 1.0})
    ),
    "nodes_csv": "node,x,y,heading_deg,fleets\nn,9,0.5,90,agv\nm,9,4,,\n",
    "lanes_csv": "from;to;two_way;speed_m_s;facing\na;n;yes;0,5;forward\nn;m;yes;;\n",
    "stations_csv": "station,nodes,buffer,sensing,x,y\nM,m,no,none,1,2\n",
    "signals_csv": "device,signal,address,length\nA,tag,hr:30010,20\n",
}
ROUNDS = [60, pytest.param(2000, marks=pytest.mark.soak)]


def damaged(content, pick):
    tokens = TOKEN.findall(content)
    values = [at for at, token in enumerate(tokens) if token[:1].isalnum() or len(token) > 1]
    for _ in range(pick.randint(1, 2)):
        at = pick.choice(values) if pick.random() < 0.8 else pick.randrange(len(tokens))
        tokens[at] = pick.choice(ODD) if pick.random() < 0.6 else tokens[pick.choice(values)]
    return b"".join(tokens)


def survive(read, content, rounds, damage=damaged):
    read(content)
    refused = 0
    for seed in range(rounds):
        try:
            read(damage(content, random.Random(seed)))
        except InputError:
            refused += 1
        except BaseException as error:
            error.add_note(f"seed {seed}")
            raise
    assert 0 < refused <= rounds


@pytest.mark.parametrize("rounds", ROUNDS)
@pytest.mark.parametrize("name", FILES)
def test_a_damaged_site_never_crashes(tmp_path, name, rounds):
    def read(content):
        site = load_site(write(tmp_path, **FILES | {name: content}))
        plot(site.roadmap, check_site(site), site)
        for fleet in site.fleets:
            assert all(site.times.between_s(fleet, a, b) >= 0 for a in site.stations for b in site.stations)

    survive(read, FILES[name].encode(), rounds)


@pytest.mark.parametrize("rounds", ROUNDS)
def test_a_damaged_model_never_crashes_and_what_is_imported_loads(tmp_path_factory, rounds):
    def read(content):
        folder = tmp_path_factory.mktemp("model")
        write(folder, model_xml=content)
        result = import_opentcs(folder / "model.xml")
        write_new(folder, site_texts(result.document, result.roadmap))
        try:
            load_site(folder / "site.toml")
        except InputError as error:
            raise AssertionError(error) from error

    def damage(content, pick):
        values = list(re.finditer(rb'(?<==")[^"]*', content))
        old, new = pick.choice(values), pick.choice([*ODD, *(each[0] for each in values)])
        return content[: old.start()] + new + content[old.end() :]

    survive(read, MODEL.encode(), rounds, damage)


@pytest.mark.parametrize("rounds", ROUNDS)
def test_a_damaged_task_list_never_crashes(rounds):
    survive(lambda content: read_task_list(content, SITE), CLEAN.encode(), rounds)


@pytest.mark.parametrize("rounds", ROUNDS)
def test_a_damaged_workbook_never_crashes(rounds):
    def damage(content, pick):
        if pick.random() < 0.3:
            at = pick.randrange(len(content))
            return content[:at] + pick.randbytes(2) + content[at + 2 :]
        with zipfile.ZipFile(io.BytesIO(content)) as old, zipfile.ZipFile(out := io.BytesIO(), "w") as new:
            victim = pick.choice([*old.namelist(), *["xl/worksheets/sheet1.xml"] * 9])
            for part in old.namelist():
                new.writestr(part, damaged(old.read(part), pick) if part == victim else old.read(part))
        return out.getvalue()

    content = saved(workbook(("S", [line.split(",") for line in CLEAN.split()])))
    survive(lambda content: read_task_list(content, SITE), content, rounds, damage)
