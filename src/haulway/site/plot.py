"""Draws a roadmap as one SVG, a panel for each map, with its problems numbered and marked."""

import html
import math
import re
import textwrap
from collections.abc import Iterator, Sequence

from haulway.site.model import Site
from haulway.site.problems import Problem
from haulway.site.roadmap import Roadmap

WIDTH_PX, MARGIN_PX, MAX_PANEL_PX, LINE_PX = 1400, 50, 900, 18
MAX_PX_PER_M = 25
MAX_LABELS = 300  # on one map; past it names only show on hovering
MAX_MARKS = 500  # for one problem
STYLE = """
svg { background: white; font: 13px sans-serif } .lane { stroke: #8a94a0; fill: none }
.arrow { fill: #8a94a0 } .station { fill: #1d6fd1 } .parking { fill: white; stroke: #3b8a4d }
.vehicle { fill: #3b8a4d } .name { font-size: 9px; fill: #1b3a5e } .map { font-weight: bold }
circle.error, circle.warning { fill: none; pointer-events: all }
circle.error { stroke: #d11a1a; stroke-width: 2.5 } circle.warning { stroke: #b36b00; stroke-width: 1.5 }
text.error { fill: #d11a1a } text.warning { fill: #b36b00 }
"""

Spot = tuple[float, float]


def plot(roadmap: Roadmap, problems: Sequence[Problem], site: Site | None = None) -> str:
    placed = [(node.map, node.x, node.y) for node in roadmap.nodes.values()]
    stations = {
        name: (node.map, node.x, node.y)
        for name, dock in roadmap.docks.items()
        for node in (roadmap.nodes[each] for each in dock.nodes[:1])
    }
    for name, station in site.stations.items() if site else ():
        if station.map and station.x is not None and station.y is not None:
            stations[name] = station.map, station.x, station.y
    by_map: dict[str, list[Spot]] = {}
    for name, x, y in (*placed, *stations.values()):
        by_map.setdefault(name, []).append((x, y))

    parts, top = [], float(LINE_PX)
    for number, problem in enumerate(problems, 1):
        for line in textwrap.wrap(f"{number}. {problem.severity}: {problem.text}", 190):
            top += LINE_PX
            parts.append(_text(line, (MARGIN_PX, top), problem.severity))
    for name, spots in by_map.items():
        panel = _Panel(name, spots, top + 2 * LINE_PX)
        parts += panel.lanes(roadmap)
        parts += panel.stations({key: (x, y) for key, (on, x, y) in stations.items() if on == name})
        parts += panel.vehicles(site) if site else ()
        parts += panel.marks(roadmap, problems)
        top = panel.bottom
    head = f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH_PX} {top + MARGIN_PX:.0f}">'
    return "\n".join([head, f"<style>{STYLE}</style>", *parts, "</svg>\n"])


def _escaped(text: str) -> str:
    return html.escape(
        re.sub(r"[\x00-\x1f\ud800-\udfff\ufffe\uffff]", "?", text)
    )  # XML has no way to say those


def _text(text: str, at: Spot, style: str, turn_deg: int = 0) -> str:
    place = f"translate({at[0]:.1f} {at[1]:.1f}) rotate({turn_deg})"
    return f'<text class="{style}" transform="{place}">{_escaped(text)}</text>'


def _dot(at: Spot, radius: float, style: str, title: str) -> str:
    shape = f'class="{style}" cx="{at[0]:.1f}" cy="{at[1]:.1f}" r="{radius}"'
    return f"<circle {shape}><title>{_escaped(title)}</title></circle>"


class _Panel:
    def __init__(self, name: str, spots: Sequence[Spot], top: float) -> None:
        xs, ys = zip(*spots, strict=True)
        self.name, self.top, self.west, self.north = name, top, min(xs), max(ys)
        width_m, height_m = max(xs) - self.west, self.north - min(ys)
        self.scale = min(
            (WIDTH_PX - 2 * MARGIN_PX) / (width_m + 1), MAX_PANEL_PX / (height_m + 1), MAX_PX_PER_M
        )
        self.bottom = top + height_m * self.scale + 2 * MARGIN_PX

    def px(self, x: float, y: float) -> Spot:
        return MARGIN_PX + (x - self.west) * self.scale, self.top + MARGIN_PX + (self.north - y) * self.scale

    def _on_map(self, roadmap: Roadmap, node: str | None) -> Spot | None:
        found = roadmap.nodes.get(node or "")
        return self.px(found.x, found.y) if found and found.map == self.name else None

    def lanes(self, roadmap: Roadmap) -> Iterator[str]:
        lines, arrows = [], []
        for edge in roadmap.edges.values():
            if not edge.uses or roadmap.nodes[edge.start].map != self.name:
                continue
            path = roadmap.path(edge, next(iter(edge.uses)))
            lines.append("M" + "L".join("{:.1f} {:.1f}".format(*self.px(*point)) for point in path.points))
            if not any(back.end == edge.start and back.uses for back in roadmap.leaving[edge.end]):
                x, y, course = path.at(path.length_m / 2)
                (x, y), size = self.px(x, y), min(4.0, path.length_m * self.scale / 4)
                tips = (
                    (x + size * math.cos(course + a), y - size * math.sin(course + a)) for a in (0, 2.5, -2.5)
                )
                arrows.append("M" + "L".join(f"{x:.1f} {y:.1f}" for x, y in tips))
        yield _text(f"Map {self.name}", (MARGIN_PX, self.top), "map")
        yield f'<path class="lane" d="{"".join(lines)}"/><path class="arrow" d="{"".join(arrows)}"/>'

    def stations(self, stations: dict[str, Spot]) -> Iterator[str]:
        for name, spot in stations.items():
            x, y = self.px(*spot)
            yield _dot((x, y), 4, "station", f"station {name}")
            if len(stations) <= MAX_LABELS:
                yield _text(name, (x + 5, y + 9), "name", turn_deg=30)

    def vehicles(self, site: Site) -> Iterator[str]:
        for node in dict.fromkeys(node for places in site.parking.values() for node in places):
            if at := self._on_map(site.roadmap, node):
                yield _dot(at, 5, "parking", f"parking place {node}")
        for serial, vehicle in site.vehicles.items():
            if at := self._on_map(site.roadmap, vehicle.start):
                yield _dot(at, 3, "vehicle", f"vehicle {serial}")

    def marks(self, roadmap: Roadmap, problems: Sequence[Problem]) -> Iterator[str]:
        for number, problem in reversed(list(enumerate(problems, 1))):  # errors end up on top
            spots = [at for node in problem.nodes[:MAX_MARKS] if (at := self._on_map(roadmap, node))]
            radius = 11 if problem.severity == "error" else 8
            yield from (_dot(at, radius, problem.severity, problem.text) for at in spots)
            yield from (_text(str(number), (x + radius, y - radius), problem.severity) for x, y in spots[:1])
