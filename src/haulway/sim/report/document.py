"""Writes a report as one HTML file that asks for nothing else.

Its data travel as compressed JSON in base64, and its scripts make only elements and text nodes of them, so no
name can become markup. The security policy has the browser refuse any request, and any script but ours.
"""

import base64
import gzip
import hashlib
import html
import tempfile
from pathlib import Path

import msgspec

from haulway.errors import InputError

PAGE = Path(__file__).with_name("page")
CONSOLE = Path(__file__).parents[2] / "console"
STYLES = (
    *(CONSOLE / "style" / name for name in ("base.css", "parts.css", "tables.css")),
    *(PAGE / name for name in ("drawings.css", "report.css")),
)
TEMPLATE = """<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; script-src 'sha256-{digest}'; \
style-src 'unsafe-inline'; font-src data:; img-src data:">
<title>{title}</title>
<link rel="icon" href="{logo}">
<style>{style}</style>
</head>
<body>
<header class="top"><span class="brand"><img src="{logo}" alt="">Haulway</span><span>{title}</span></header>
<main><p class="lede">{summary}</p><noscript>The charts need JavaScript.</noscript></main>
<script type="application/gzip" id="data">{data}</script>
<script type="module">{script}</script>
</body>
</html>
"""


def check_target(path: Path) -> None:
    """So that a slip shows before the simulation, and cannot cost the task list or the site file."""
    if path.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"--report {path}: the file's name must end in .html")
    if path.is_dir():
        raise InputError(f"--report {path}: it is a directory")
    try:
        tempfile.TemporaryFile(dir=path.parent).close()
    except OSError as error:
        raise InputError(f"--report {path}: {error.strerror}") from error


def write_document(path: Path, title: str, summary: str, data: object, scripts: list[str]) -> None:
    """`summary` is what shows where scripts do not run, as in the preview of a mail."""
    script = "\n".join((PAGE / name).read_text("utf-8") for name in ("parts.js", "chart.js", *scripts))
    font = "data:font/woff2;base64," + _base64((CONSOLE / "vendor/inter.woff2").read_bytes())
    page = TEMPLATE.format(
        title=html.escape(title),
        summary=html.escape(summary),
        logo="data:image/svg+xml;base64," + _base64((CONSOLE / "logo.svg").read_bytes()),
        style="".join(file.read_text("utf-8") for file in STYLES).replace("../vendor/inter.woff2", font),
        data=_base64(gzip.compress(msgspec.json.encode(data), 6, mtime=0)),
        script=script,
        digest=_base64(hashlib.sha256(script.encode()).digest()),
    )
    try:
        path.write_text(page, "utf-8", newline="\n")
    except OSError as error:
        raise InputError(f"--report {path}: {error.strerror}") from error


def _base64(content: bytes) -> str:
    return base64.b64encode(content).decode()
