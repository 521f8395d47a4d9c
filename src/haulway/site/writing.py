"""Writes a site to a folder, for the generator and the importers. It never replaces a file."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec
import tomli_w

from haulway.errors import InputError
from haulway.site.roadmap import Action, Edge, EdgeUse, Node, Roadmap
from haulway.site.site_file import json_schema

SITE, LAYOUT, SCHEMA = "site.toml", "layout.lif.json", "site.schema.json"


def site_texts(document: Mapping[str, Any], roadmap: Roadmap) -> dict[str, str]:
    """By file name. `document` is the site file's TOML, without `layout`."""
    return {
        SITE: toml_text({"name": document["name"], "layout": LAYOUT, **document}),
        LAYOUT: lif_text(document["name"], roadmap),
        SCHEMA: schema_text(),
    }


def write_new(folder: Path, texts: Mapping[str, str]) -> None:
    if existing := [name for name in texts if (folder / name).exists()]:
        raise InputError(f"{folder / existing[0]} exists already; choose another folder, or remove it")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for name, text in texts.items():
            (folder / name).write_bytes(text.encode())
    except OSError as error:
        raise InputError(f"{error.filename}: {error.strerror}") from error


def schema_text() -> str:
    return msgspec.json.format(msgspec.json.encode(json_schema())).decode() + "\n"


def toml_text(document: Mapping[str, Any]) -> str:
    """Lists of tables are written as [[tables]], as the manual shows them; the library would inline them."""
    arrays = {key: v for key, v in document.items() if v and isinstance(v, list) and isinstance(v[0], dict)}
    parts = [f"#:schema {SCHEMA}\n" + tomli_w.dumps({k: v for k, v in document.items() if k not in arrays})]
    for key, tables in arrays.items():
        for table in tables:
            plain = {name: value for name, value in table.items() if not isinstance(value, dict)}
            inner = {name: value for name, value in table.items() if isinstance(value, dict)}
            parts.append(
                f"[[{key}]]\n" + tomli_w.dumps(plain) + (tomli_w.dumps({key: inner}) if inner else "")
            )
    return "\n".join(parts)


def lif_text(name: str, roadmap: Roadmap) -> str:
    """One layout for each map. It passes the standard's schema, and the same roadmap gives the same text."""
    layouts: dict[str, dict[str, Any]] = {}
    for node in roadmap.nodes.values():
        empty = {"layoutId": node.map, "layoutVersion": "1", "nodes": [], "edges": [], "stations": []}
        layouts.setdefault(node.map, empty)["nodes"].append(_node(node))
    for edge in roadmap.edges.values():
        layouts[roadmap.nodes[edge.start].map]["edges"].append(_edge(edge))
    for dock in roadmap.docks.values():
        position = dict(zip("xy", dock.position, strict=True)) if dock.position else None
        station = _given(
            stationId=dock.station,
            interactionNodeIds=dock.nodes,
            stationHeight=dock.height_m,
            stationPosition=position,
        )
        layouts[roadmap.nodes[dock.nodes[0]].map]["stations"].append(station)
    about = {
        "projectIdentification": name,
        "creator": "Haulway",
        "exportTimestamp": "1970-01-01T00:00:00.00Z",
        "lifVersion": "1.0.0",
    }
    text = msgspec.json.encode({"metaInformation": about, "layouts": list(layouts.values())}).decode()
    for key in ("layoutId", "nodeId", "edgeId", "stationId"):  # a line each, to be edited and compared
        text = text.replace(f'{{"{key}":', f'\n{{"{key}":')
    return text + "\n"


def _given(**values: object) -> dict[str, object]:
    return {key: value for key, value in values.items() if value is not None}


def _node(node: Node) -> dict[str, object]:
    uses = [
        _given(vehicleTypeId=name, theta=use.theta, actions=_actions(use.actions))
        for name, use in node.uses.items()
    ]
    position = {"x": node.x, "y": node.y}
    return _given(nodeId=node.id, mapId=node.map, nodePosition=position, vehicleTypeNodeProperties=uses)


def _edge(edge: Edge) -> dict[str, object]:
    uses = [_edge_use(name, use) for name, use in edge.uses.items()]
    return _given(edgeId=edge.id, startNodeId=edge.start, endNodeId=edge.end, vehicleTypeEdgeProperties=uses)


def _edge_use(name: str, use: EdgeUse) -> dict[str, object]:
    loads = _given(unloaded=use.unloaded, loaded=use.loaded, loadSetNames=use.load_sets or None)
    trajectory = use.curve and {
        "degree": use.curve.degree,
        "knotVector": use.curve.knots,
        "controlPoints": [{"x": x, "y": y, "weight": weight} for x, y, weight in use.curve.points],
    }
    return _given(
        vehicleTypeId=name,
        vehicleOrientation=use.orientation,
        orientationType=None if use.orientation is None else use.orientation_type,
        rotationAllowed=use.rotation_allowed,
        rotationAtStartNodeAllowed=None if use.rotation_at_start == "BOTH" else use.rotation_at_start,
        rotationAtEndNodeAllowed=None if use.rotation_at_end == "BOTH" else use.rotation_at_end,
        maxSpeed=use.max_speed_m_s,
        maxRotationSpeed=use.max_rotation_rad_s,
        minHeight=use.min_height_m,
        maxHeight=use.max_height_m,
        loadRestriction=None if loads == {"unloaded": True, "loaded": True} else loads,
        trajectory=trajectory,
        actions=_actions(use.actions),
    )


def _actions(actions: tuple[Action, ...]) -> list[dict[str, object]] | None:
    return [
        _given(
            actionType=action.type,
            requirementType=action.requirement,
            blockingType=action.blocking,
            actionParameters=[{"key": key, "value": value} for key, value in action.parameters] or None,
        )
        for action in actions
    ] or None
