"""Carries an openTCS plant model (formats 0.0.2 to 7) over to a site, and says what it had to leave.

Points become nodes, paths edges, and locations stations or chargers. A path with a maxVelocity is driven nose
first from its source to its destination. One with a maxReverseVelocity is also driven back, tail first, as
openTCS routes it. The curves in a model are drawings for its editor, not trajectories, so lanes are straight.
"""

import math
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, ParseError

import msgspec
import numpy as np
from defusedxml import DefusedXmlException, ElementTree

from haulway.errors import InputError
from haulway.site.assemble import assemble
from haulway.site.problems import Problems, quoted, read_limited, some
from haulway.site.reach import grounds_of
from haulway.site.roadmap import Action, EdgeUse, Node, NodeUse, Roadmap
from haulway.site.roadmap_builder import RoadmapBuilder
from haulway.site.site_file import SiteFile, explain
from haulway.site.starts import spacing_m

MAX_XML_BYTES = 128 << 20
FLEET = "agv"
MAP = "map"
MAX_NAME = 180
NAMES_IN_A_NOTE = 20
LONGER_SHARE = 1.25  # a path that claims this much more than the straight line does not run straight
ASSUMED = {"acceleration_m_s2": 0.6, "turn_deg_s": 60, "pick_s": 10, "drop_s": 10}
ASSUMED_WIDTH_SHARE = 0.7  # of the length; old formats give no width
CHARGING = (Action("startCharging"), Action("stopCharging"))


@dataclass(frozen=True)
class Imported:
    document: dict[str, Any]  # the site file's TOML
    roadmap: Roadmap
    notes: list[str]  # what was left out or assumed


def import_opentcs(path: Path, vehicles: int | None = None) -> Imported:
    """With `vehicles`, the site has that many, whatever the model lists."""
    try:
        root = ElementTree.fromstring(read_limited(path, MAX_XML_BYTES))
    except (ParseError, LookupError, DefusedXmlException, ValueError) as error:
        raise InputError(f"{path}: it cannot be read as XML: {error}") from error
    if root.tag != "model" or root.find("point") is None:
        raise InputError(
            f"{path}: it is not an openTCS plant model, which is a <model> with <point> elements"
        )
    return _Importer(path, root).run(vehicles)


class _Importer:
    def __init__(self, path: Path, root: Element) -> None:
        self.path, self.root = path, root
        self.problems = Problems()
        self.builder = RoadmapBuilder(self.problems)
        self.left: dict[str, dict[str, None]] = {}
        self.notes: list[str] = []
        self.map = (_properties(root, "vda5050:mapId") or [MAP])[0]

    def run(self, vehicles: int | None) -> Imported:
        for element in self.root:
            if element.tag in ("point", "path", "location") and not 0 < len(_name(element)) <= MAX_NAME:
                self.problems.error(
                    self._place(element)[:300], f"its name must have 1 to {MAX_NAME} characters"
                )
        chargers, locations = self._locations()
        self._points(chargers)
        for element in self.root.findall("path"):
            self._path(element)
        for element, points in locations:
            self.builder.add_station(self._place(element), _name(element), points)
        fleet = self._fleet()
        self.problems.raise_errors()
        document: dict[str, Any] = {"name": self.root.get("name") or self.path.stem, "fleet": [fleet]}
        if parking := [_name(p) for p in self.root.findall("point") if p.get("type") == "PARK_POSITION"]:
            document["parking"] = parking
        roadmap = self._usable(document, self.builder.finish(self.path), vehicles)
        self._note_the_rest()
        left = [f"{what}: {some(names, NAMES_IN_A_NOTE)}" for what, names in self.left.items()]
        return Imported(document, roadmap, [*left, *self.notes, *(each.text for each in self.problems.found)])

    def _leave(self, what: str, name: str) -> None:
        self.left.setdefault(what, {})[name] = None

    def _place(self, element: Element) -> str:
        return f"{self.path}, {element.tag} {_name(element)}".rstrip()

    def _number(self, element: Element, *keys: str, default: float | None = None) -> float:
        """Under the first of the names that the formats have had for it."""
        text = next((element.attrib[key] for key in keys if key in element.attrib), None)
        try:
            number = default if text is None and default is not None else float(text or "")
        except ValueError:
            number = math.inf
        if abs(number) > 1e11 or (math.isnan(number) and default is not math.nan):
            cause = f"it has no {keys[0]}" if text is None else f"{keys[0]} is {quoted(text)}, not a number"
            self.problems.error(self._place(element), cause)
            return 0.0
        return number

    def _points(self, chargers: set[str]) -> None:
        points = self.root.findall("point")
        spots = {
            _name(p): (self._number(p, "positionX", "xPosition"), self._number(p, "positionY", "yPosition"))
            for p in points
        }
        if (
            len(points) > 1
            and len(set(spots.values())) == 1
            and (drawn := self._drawn_spots()).keys() >= spots.keys()
        ):
            self.notes.append(
                "The points have no positions of their own, so those of the drawing were taken."
            )
            spots = drawn
        for point in points:
            name, degrees = _name(point), self._number(point, "vehicleOrientationAngle", default=math.nan)
            theta = None if math.isnan(degrees) else math.remainder(math.radians(degrees), math.tau)
            use = NodeUse(theta, CHARGING if name in chargers else ())
            x_mm, y_mm = spots[name]
            self.builder.add_node(
                self._place(point), Node(name, self.map, x_mm / 1000, y_mm / 1000, {FLEET: use})
            )
            if point.get("type") == "REPORT_POSITION":
                self._leave("Vehicles may halt on what were report points", name)
            if self._number(point, "positionZ", "zPosition", default=0):
                self._leave("Heights were dropped, so all lies on one map", name)

    def _drawn_spots(self) -> dict[str, tuple[float, float]]:
        spots = {}
        for point in self.root.findall("point"):
            if (layout := point.find("pointLayout[@xPosition]")) is not None:
                spots[_name(point)] = self._number(layout, "xPosition"), self._number(layout, "yPosition")
        for drawn in self.root.iterfind("visualLayout/modelLayoutElement"):
            x, y = (drawn.find(f"property[@name='POSITION_{axis}']") for axis in "XY")
            if x is not None and y is not None:
                spots[drawn.get("visualizedObjectName", "")] = (
                    self._number(x, "value"),
                    self._number(y, "value"),
                )
        return spots

    def _path(self, element: Element) -> None:
        name, start, end = _name(element), element.get("sourcePoint", ""), element.get("destinationPoint", "")
        forward, reverse = (
            self._number(element, key, default=0) / 1000 for key in ("maxVelocity", "maxReverseVelocity")
        )
        if element.get("locked") == "true" or max(forward, reverse) <= 0:
            self._leave("Paths that are locked or allow no speed were left out", name)
            return
        ways = ((name, start, end, 0.0, forward), (f"{name} (reverse)", end, start, math.pi, reverse))
        for edge, source, target, orientation, speed_m_s in ways:
            if speed_m_s > 0:
                use = EdgeUse(orientation, max_speed_m_s=speed_m_s)
                self.builder.add_edge(self._place(element), edge, source, target, {FLEET: use})
        if element.find("peripheralOperation") is not None:
            self._leave("Peripheral operations were left out; add a [[door]] before vehicles drive", name)
        nodes = self.builder.nodes
        if start in nodes and end in nodes:
            straight_m = math.dist((nodes[start].x, nodes[start].y), (nodes[end].x, nodes[end].y))
            longer = self._number(element, "length", default=0) / 1000 > LONGER_SHARE * straight_m
            if longer or element.find("pathLayout/controlPoint") is not None:
                self._leave("Paths drawn as curves, or longer than the straight line, are now straight", name)

    def _locations(self) -> tuple[set[str], list[tuple[Element, list[str]]]]:
        """The points with a charger, and the locations that become stations."""
        operations = {
            _name(kind): [_name(operation) for operation in kind.findall("allowedOperation")]
            for kind in self.root.findall("locationType")
        }
        chargers, stations = set[str](), []
        for location in self.root.findall("location"):
            points = [link.get("point", "") for link in location.findall("link")]
            work = [each for each in operations.get(location.get("type", ""), []) if each.upper() != "NOP"]
            charging = [each for each in work if re.search("(?<!dis)charg", each, re.IGNORECASE)]
            if not points or location.get("locked") == "true":
                self._leave("Locations that are locked or linked to no point were left out", _name(location))
                continue
            chargers.update(points if charging else ())
            if not work or work != charging:
                stations.append((location, points))
                for operation in work:
                    if operation not in charging and not re.search(
                        "load|pick|drop", operation, re.IGNORECASE
                    ):
                        self._leave("Operations were left out, since vehicles only pick and drop", operation)
        return chargers, stations

    def _fleet(self) -> dict[str, Any]:
        """One fleet, as large and as slow as the largest and slowest vehicle."""
        vehicles = self.root.findall("vehicle")
        boxes = [each if (box := each.find("boundingBox")) is None else box for each in vehicles]
        length_mm = max((self._number(box, "length", default=1000) for box in boxes), default=1000)
        width_mm = max((self._number(box, "width", default=0) for box in boxes), default=0)
        speed_mm_s = min((self._number(each, "maxVelocity", default=1000) for each in vehicles), default=1000)
        assumed = ASSUMED | (
            {} if width_mm else {"width_m": round(ASSUMED_WIDTH_SHARE * length_mm / 1000, 3)}
        )
        self.notes.append(
            "The model does not say, so check: " + ", ".join(f"{k} = {v}" for k, v in assumed.items())
        )
        fleet: dict[str, Any] = {"name": FLEET, "driver": "vda5050"}
        if makers := _properties(self.root, "vda5050:manufacturer"):
            fleet["manufacturer"] = makers[0]
        if versions := _properties(self.root, "vda5050:version"):
            if re.match(r"2\.[01]", versions[0]):
                fleet["version"] = versions[0][:3] + ".0"
            else:
                self._leave("This version of VDA 5050 is not supported", versions[0])
        if len(makers) > 1 or len(versions) > 1:
            self.notes.append("All vehicles are in one fleet, with the first one's manufacturer and version.")
        sizes = {"length_m": length_mm / 1000, "width_m": width_mm / 1000, "speed_m_s": speed_mm_s / 1000}
        fleet |= sizes | assumed
        if vehicles and any(node.uses[FLEET].actions for node in self.builder.nodes.values()):
            low = max(self._number(each, "energyLevelCritical", default=30) for each in vehicles)
            enough = self._number(vehicles[0], "energyLevelSufficientlyRecharged", default=60)
            good = self._number(vehicles[0], "energyLevelGood", default=90)
            fleet["battery"] = {
                "low_percent": low,
                "resume_percent": min(max(enough, low + 10), 100),
                "idle_percent": good,
            }
        return fleet

    def _serials(self, count: int | None) -> list[str]:
        serials = []
        for vehicle in self.root.findall("vehicle"):
            serial = (_properties(vehicle, "vda5050:serialNumber") or [_name(vehicle)])[0]
            serials.append(re.sub(r"[^A-Za-z0-9_.:-]", "_", serial)[:100])
        count = count or len(serials) or 1
        spare = (
            f"vehicle-{number}" for number in range(1, count + len(self.builder.docks) + len(serials) + 1)
        )
        return [
            each for each in dict.fromkeys([*serials, *spare]) if each and each not in self.builder.docks
        ][:count]

    def _usable(self, document: dict[str, Any], roadmap: Roadmap, vehicles: int | None) -> Roadmap:
        """Keeps the stations of the main ground, and spreads the vehicles over it."""
        fleet = document["fleet"][0]
        fleet["vehicles"] = [
            {"serial": f"probe:{at}", "start": node} for at, node in enumerate(roadmap.nodes)
        ]
        try:
            site = assemble(msgspec.convert(document, SiteFile), roadmap, self.path)
        except msgspec.ValidationError as error:
            raise InputError(f"{self.path}: it does not make a valid site: {explain(error)}") from error
        grounds, _ = grounds_of(site, FLEET)
        if not grounds:
            raise InputError(f"{self.path}: its paths form no circuit, so every vehicle would get stuck")
        ground = max(grounds, key=lambda each: (len(each.stations), len(each.nodes)))
        inside, served = set(ground.nodes), set(ground.stations)
        for name in roadmap.docks:
            if name not in served:
                self._leave("Locations that vehicles cannot drive to and back from were left out", name)
        if outside := [node for node in site.parking[FLEET] if node not in inside]:
            document["no_parking"] = outside
        docks = {name: dock for name, dock in roadmap.docks.items() if name in served}
        serials = self._serials(vehicles)
        busy = {node for dock in docks.values() for node in dock.nodes}
        ranks = (inside.intersection(site.parking[FLEET]), inside - busy, busy & inside)
        choices = [[node for node in roadmap.nodes.values() if node.id in rank] for rank in ranks]
        starts = _spread(choices, len(serials), spacing_m(fleet["length_m"], fleet["width_m"]))
        if len(starts) < len(serials):
            raise InputError(f"{self.path}: it has room for {len(starts)} vehicles, not for {len(serials)}")
        fleet["vehicles"] = [{"serial": s, "start": node.id} for s, node in zip(serials, starts, strict=True)]
        return Roadmap(roadmap.nodes, roadmap.edges, docks)

    def _note_the_rest(self) -> None:
        for tag, what in (
            ("block", "Blocks were left out, since Haulway keeps vehicles apart by their outlines"),
            ("staticRoute", "Static routes were left out"),
            ("group", "Groups were left out"),
        ):
            for element in self.root.findall(tag):
                self._leave(what, _name(element))
        if self.root.find(".//vehicleEnvelope") is not None:
            self.notes.append("Envelopes were left out; space is worked out from length_m and width_m.")
        for element in self.root.findall("path"):
            if self._number(element, "routingCost", default=1) != 1:
                self._leave("Routing costs were left out", _name(element))
        carried = ("vda5050:manufacturer", "vda5050:version", "vda5050:serialNumber", "vda5050:mapId")
        owners = (each for tag in ("point", "path", "vehicle", "location") for each in self.root.findall(tag))
        keys = dict.fromkeys(_name(each).strip() for owner in owners for each in owner.findall("property"))
        if left := [key for key in keys if key not in carried and not key.endswith("Symbol")]:
            self.notes.append(f"Properties were left out: {some(left, NAMES_IN_A_NOTE)}")


def _name(element: Element) -> str:
    return element.get("name", "")


def _properties(within: Element, key: str) -> list[str]:
    values = (each.get("value", "") for each in within.iterfind(f".//property[@name='{key}']"))
    return [value for value in dict.fromkeys(values) if value]


def _spread(choices: list[list[Node]], count: int, apart_m: float) -> list[Node]:
    """From the first list while it has room, then from the next; always the node farthest from those taken."""
    chosen: list[Node] = []
    for nodes in filter(None, choices):
        spots = np.array([complex(node.x, node.y) for node in nodes])
        free_m = np.full(len(nodes), np.inf)
        for node in chosen:
            free_m = np.minimum(free_m, abs(spots - complex(node.x, node.y)))
        while len(chosen) < count and free_m[farthest := int(free_m.argmax())] >= apart_m:
            chosen.append(nodes[farthest])
            free_m = np.minimum(free_m, abs(spots - spots[farthest]))
    return chosen
