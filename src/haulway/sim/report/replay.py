"""A run's motions, small enough for a page.

Series are flat lists of whole numbers, each the difference from the row before, because those compress well.
Poses that lie on a straight line between their neighbours are left out.
"""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from haulway.sim.activity import Doing
from haulway.sim.report.recording import Run
from haulway.site.moves import Floats

TICKS_PER_S = 10
STEPS_PER_M = 20  # also for a radian, and for a floor of a lift
TOLERANCE_M = 0.25  # a radian of heading counts as a metre
MAX_POSES = 400_000  # a run with more is drawn more coarsely
COARSEST_M = 16


def replay(run: Run) -> dict[str, Any]:
    tracks, tolerance_m = run.tracks, TOLERANCE_M
    while True:
        tracks = {serial: thinned(track, tolerance_m) for serial, track in tracks.items()}
        if sum(map(len, tracks.values())) <= MAX_POSES or tolerance_m >= COARSEST_M:
            break
        tolerance_m *= 2
    doings = list(Doing)
    places = {name: at for at, name in enumerate([*run.site.stations, *run.spans])}
    pallets = {name: at for at, name in enumerate(dict.fromkeys(step.pallet for step in run.steps))}
    steps = [
        (step.time_s, pallets[step.pallet], places.get(step.destination or "", -1)) for step in run.steps
    ]
    return {
        "doings": doings,
        "places": list(places),
        "pallets": list(pallets),
        "steps": _series(steps, 1, 1),
        "carriers": [
            {
                "name": name,
                "spans": _series([(span.start_s, doings.index(span.doing)) for span in spans], 1),
                "track": _series(tracks[name], *[STEPS_PER_M] * 3) if name in tracks else None,
                "heights": _series(run.heights[name], STEPS_PER_M) if name in run.heights else None,
            }
            for name, spans in run.spans.items()
        ],
    }


def thinned(track: Floats, tolerance_m: float) -> Floats:
    """Douglas and Peucker's method, with the error taken at equal times, on all stretches at once."""
    times_s, kept = track[:, 0], np.zeros(len(track), dtype=bool)
    kept[[0, -1]] = True
    while True:
        drawn = [np.interp(times_s, times_s[kept], track[kept, column]) for column in (1, 2, 3)]
        error_m = np.where(kept, 0, np.linalg.norm(np.column_stack(drawn) - track[:, 1:], axis=1))
        worst_m = np.maximum.reduceat(error_m, np.flatnonzero(kept))[np.cumsum(kept) - 1]
        added = (error_m > tolerance_m) & (error_m == worst_m)
        if not added.any():
            return track[kept]
        kept |= added


def _series(rows: ArrayLike, *scales: float) -> dict[str, Any]:
    """The first column is time."""
    scales = (TICKS_PER_S, *scales)
    whole = np.rint(np.reshape(rows, (-1, len(scales))) * scales).astype(np.int64)
    return {"scales": scales, "columns": np.diff(whole, axis=0, prepend=0).T.tolist()}
