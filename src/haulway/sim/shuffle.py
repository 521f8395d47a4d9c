"""Another day with the same load. Without it, one list always gives one run, and its luck goes unseen."""

import random
from collections.abc import Sequence

from msgspec.structs import replace

from haulway.site.task_list import ListedTask

PERIOD_S = 900  # so that a morning of inbound pallets stays one


def shuffled(tasks: Sequence[ListedTask], seed: int) -> list[ListedTask]:
    """Tasks that are released in the same quarter of an hour swap their trips.

    Each row keeps its id, pallet and time, so a pallet that travels more than once keeps its order.
    """
    dice = random.Random(seed)
    periods: dict[float, list[int]] = {}
    for at, task in enumerate(tasks):
        periods.setdefault(task.release_s // PERIOD_S, []).append(at)
    dealt = list(tasks)
    for places in periods.values():
        for place, drawn in zip(places, dice.sample(places, len(places)), strict=True):
            row = tasks[place]
            dealt[place] = replace(tasks[drawn], id=row.id, pallet=row.pallet, release_s=row.release_s)
    return dealt
