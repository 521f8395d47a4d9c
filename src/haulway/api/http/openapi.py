"""The OpenAPI document, made from the same types that check each request."""

import re
from collections.abc import Sequence
from typing import Any

import msgspec

from haulway.api.http.problems import MEDIA_TYPE, Problem
from haulway.api.manifest import manifest
from haulway.api.operation import Operation
from haulway.api.policy import Role

Schema = dict[str, Any]


def document(operations: Sequence[Operation[..., Any]]) -> Schema:
    types = [
        Problem,
        *(each.types[part] for each in operations for part in ("body", "return") if part in each.types),
    ]
    schemas, components = msgspec.json.schema_components(types, ref_template="#/components/schemas/{name}")
    schema_of = dict(zip(types, schemas, strict=True))
    paths: dict[str, Schema] = {}
    for each in operations:
        paths.setdefault(each.path, {})[each.verb.lower()] = _describe(each, schema_of)
    return {
        "openapi": "3.1.0",
        "info": {"title": "Haulway", "version": manifest().version},
        "paths": paths,
        "components": {
            "schemas": components,
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    }


def _describe(what: Operation[..., Any], schema_of: dict[Any, Schema]) -> Schema:
    def content(kind: object, media_type: str = "application/json") -> Schema:
        return {"content": {media_type: {"schema": schema_of[kind]}}}

    summary, _, more = what.description.partition("\n\n")
    result = content(what.types["return"])
    described = {
        "operationId": what.name,
        "tags": [what.handler.__module__.rpartition(".")[2]],
        "summary": summary,
        "description": more,
        "x-role": what.policy.role.label,
        "security": [] if what.policy.role is Role.NONE else [{"token": []}, {}],
        "parameters": [
            {"name": name, "in": "path", "required": True, "schema": {"type": "string"}}
            for name in re.findall(r"{(\w+)}", what.path)
        ]
        + _query_parameters(what.types.get("query")),
        "responses": {
            "200": {"description": "Done", **result},
            **({"201": {"description": "Stored for the first time", **result}} if what.creates else {}),
            "default": {"description": "Refused", **content(Problem, MEDIA_TYPE)},
        },
    }
    if "body" in what.types:
        described["requestBody"] = {"required": True, **content(what.types["body"])}
    return described


def _query_parameters(query: type | None) -> list[Schema]:
    if query is None:
        return []
    _, components = msgspec.json.schema_components([query], ref_template="#/components/schemas/{name}")
    own = components[query.__name__]
    return [
        {"name": name, "in": "query", "required": name in own.get("required", ()), "schema": schema}
        for name, schema in own["properties"].items()
    ]
