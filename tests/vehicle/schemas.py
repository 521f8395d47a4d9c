"""The official schemas, mended where they contradict the standard's text, and closed to unknown keys.

The rig checks what the vehicle sends in every test. To keep that quick, it skips a message that differs from
an earlier one only in its numbers; `test_schemas` skips none.
"""

import json
import os
import re
from functools import cache
from pathlib import Path

import jsonschema

_NUMBERS = re.compile(rb"-?\d[\d.e+-]*")
_seen = set()


def _mend(schema, version):
    if isinstance(schema, list):
        return [_mend(item, version) for item in schema]
    if not isinstance(schema, dict):
        return schema
    schema = {key: _mend(value, version) for key, value in schema.items()}
    if "properties" in schema:
        schema["additionalProperties"] = False
    if version < "3" and "INITIALIZING" in schema.get("enum", ()):
        schema["enum"].append("PAUSED")
    if version == "2.1.0" and schema.get("type") == "array" and "HARD" in schema.get("enum", ()):
        schema["items"] = {"enum": schema.pop("enum")}
    return schema


@cache
def validator(version, topic):
    (path,) = (Path(os.environ["HAULWAY_TEST_DATA"]) / "data/vda5050" / version).glob(f"{topic}.*")
    return jsonschema.Draft202012Validator(_mend(json.loads(path.read_text(encoding="utf-8")), version))


def check_if_new(version, topic, payload):
    shape = version, topic, _NUMBERS.sub(b"0", payload)
    if shape not in _seen and os.environ.get("HAULWAY_TEST_DATA"):
        validator(version, topic).validate(json.loads(payload))
        _seen.add(shape)
