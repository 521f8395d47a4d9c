"""The page on alarms and the console know the same kinds, and the source has each of them."""

import re

from tests.docs.manual import ROOT

SOURCE = ROOT / "src" / "haulway"


def test_every_kind_has_one_row_with_a_remedy():
    page = (ROOT / "docs" / "alarms.md").read_text("utf-8")
    listed = re.findall(r"^\| `(\w+)` \| .+ \| .+ \|$", page, re.MULTILINE)
    remedies = (SOURCE / "console" / "actions" / "remedies.js").read_text("utf-8")
    assert sorted(listed) == sorted(re.findall(r"^  (\w+): \[", remedies, re.MULTILINE))
    source = "".join(path.read_text("utf-8") for path in SOURCE.rglob("*.py"))
    assert [kind for kind in listed if f'"{kind}"' not in source] == []
