"""The manual's pages, taken apart."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]
FENCE = re.compile(r"^ *```(\w*)\n(.*?)^ *```$", re.DOTALL | re.MULTILINE)


def blocks(text):
    """Each fenced block as its language and its lines, with continued lines joined."""
    return [(language, body.replace("\\\n", " ").splitlines()) for language, body in FENCE.findall(text)]


def prose(text):
    return FENCE.sub("", text)


def code(text):
    """Every line of a block, and every span in the prose."""
    spans = [" ".join(span.split()) for span in re.findall(r"`([^`]+)`", prose(text))]
    return [line for _, lines in blocks(text) for line in lines] + spans
