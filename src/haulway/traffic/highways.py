"""A preferred direction for parallel two-way lanes, so that vehicles meet head-on less often.

Lanes that lie on one straight line share a direction, and neighbouring lines alternate. Driving against it
costs a small toll, which decides between routes that are about as long and forbids nothing.
"""

import math

import numpy as np

from haulway.site.moves import Floats
from haulway.traffic.graph import Graph, Part

AGAINST_SHARE = 0.2  # of the time that the lane takes
SAME_LINE_M = 0.5
SAME_COURSE_RAD = math.radians(5)


def tolls_s(graph: Graph, part: Part) -> Floats:
    """By move."""
    moves = part.moves
    start, end = graph.xy[moves.in_roadmap[moves.start]], graph.xy[moves.in_roadmap[moves.end]]
    count = len(moves.nodes)
    two_way = np.isin(moves.end * count + moves.start, moves.start * count + moves.end) & moves.plain
    course = np.arctan2(*(end - start).T[::-1])
    sector = np.round(course / SAME_COURSE_RAD).astype(int) % round(math.pi / SAME_COURSE_RAD)
    against = np.zeros(len(course), dtype=bool)
    for each in np.unique(sector[two_way]).tolist():
        own, angle = np.flatnonzero(two_way & (sector == each)), each * SAME_COURSE_RAD
        offset_m = start[own] @ [-math.sin(angle), math.cos(angle)]
        order = np.argsort(offset_m, kind="stable")
        line = np.cumsum(np.diff(offset_m[order], prepend=-math.inf) > SAME_LINE_M)
        against[own[order]] = (np.cos(course[own[order]] - angle) > 0) == (line % 2 == 0)
    return np.asarray(against * AGAINST_SHARE * moves.drive_s)
