"""Fresh inputs for `doors.py`. Scale 1 is a usual plant, and each is as many times larger as its scale says."""

import math
import random
import re
from itertools import product

import openpyxl
from msgspec.structs import replace

from haulway.site.campus import Campus

BUILDINGS = 3


def trips(scale, count, seed, prefix):
    """Each stays among three neighbouring buildings, so a task is the same job at every scale."""
    for number, task in enumerate(Campus(BUILDINGS).tasks("mixed", count, seed)):
        shift = number % scale * BUILDINGS
        source, destination = (
            re.sub(r"\d+", lambda found, by=shift: str(int(found[0]) + by), station, count=1)
            for station in (task.source, task.destination)
        )
        yield replace(
            task, id=f"{prefix}{number}", pallet=f"P{prefix}{number}", source=source, destination=destination
        )


def rows(tasks):
    return [{"task": t.id, "pallet": t.pallet, "from": t.source, "to": t.destination} for t in tasks]


def write_excel(file, records):
    book = openpyxl.Workbook(write_only=True)
    sheet = book.create_sheet()
    for record in (records[0].keys(), *map(dict.values, records)):
        sheet.append(list(record))
    book.save(file)
    return file


def write_opentcs(file, points, seed):
    """A two-way grid, with a location at every tenth point and a vehicle for every fiftieth."""
    side, dice = math.isqrt(points), random.Random(seed)
    cells = list(product(range(side), repeat=2))
    lines = [f'<point name="{x}-{y}" xPosition="{x * 3000}" yPosition="{y * 3000}"/>' for x, y in cells]
    lines += [
        f'<path name="{x}-{y}:{i}:{j}" sourcePoint="{x}-{y}" destinationPoint="{x + i}-{y + j}" maxVelocity="1000"/>'
        for (x, y), (i, j) in product(cells, ((1, 0), (-1, 0), (0, 1), (0, -1)))
        if 0 <= x + i < side and 0 <= y + j < side
    ]
    lines += [f'<vehicle name="v{n}" length="1200" maxVelocity="1000"/>' for n in range(points // 50)]
    lines.append('<locationType name="Rack"><allowedOperation name="Load"/></locationType>')
    lines += [
        f'<location name="S{x}-{y}" type="Rack"><link point="{x}-{y}"/></location>'
        for x, y in dice.sample(cells, points // 10)
    ]
    file.write_text('<model version="0.0.4" name="Grid">\n' + "\n".join(lines) + "\n</model>\n")
    return file


def write_cell(file, arms):
    file.write_text("".join(f'[[arm]]\nname = "arm{n}"\ndriver = "simulated"\n' for n in range(arms)))
    return file
