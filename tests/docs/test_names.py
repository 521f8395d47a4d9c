"""Whatever the manual names exists: commands, options, API paths, files and headings."""

import re
import shlex
from urllib.parse import unquote

import pytest

from haulway.api.http import console, session
from haulway.api.operation import ROOT as API
from haulway.api.operation import Operation
from haulway.api.operations import demo
from haulway.api.operations.table import OPERATIONS
from haulway.cli.main import SECTIONS, build_app
from tests.docs.manual import PAGES, ROOT, code, prose

APP = build_app()
ANYWHERE = ("--help", "--version", "...")
COMMAND = re.compile(r"(?:^\s*|\$ |bin/|-m |&& )haulway +(.*?)(?: +[#&|>].*)?$")
CALL = re.compile(r"(?:\b(GET|POST) +|(?:http://[\w.:]+)?(?=/api/v1/))(/?[a-z][^\s?\"'`]*)")
every_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def commands(app=APP, words=()):
    if app.default_command:
        yield words, app
    for name in app:
        if not name.startswith("-"):
            yield from commands(app[name], (*words, name))


def options_of(app):
    return {name for each in app.assemble_argument_collection() for name in each.names}


def unknown_commands(text):
    for found in filter(None, map(COMMAND.search, code(text))):
        _, apps, rest = APP.parse_commands([word for word in shlex.split(found[1]) if word not in ANYWHERE])
        given = {word.partition("=")[0] for word in rest if word.startswith("--")}
        if apps[-1].default_command:
            yield from (f"{option} in {found[0]}" for option in given - options_of(apps[-1]))
        elif rest and not rest[0].isupper():
            yield found[0]


def routes():
    operations = [*OPERATIONS, *(each for each in vars(demo).values() if isinstance(each, Operation))]
    yield from ((each.verb, each.path) for each in operations)
    for handler in (session.sign_in, session.sign_out, *console.console_routes(_NoPlant(), _NoPlant())):
        yield from ((verb, path) for verb in handler.http_methods for path in handler.paths)
    yield from (("GET", path) for path in ("/metrics", "/openapi.json"))


class _NoPlant:
    """The console's routes are built, and never called."""

    def __getattr__(self, _):
        return self


ROUTES = [(verb, re.sub(r"\{.*?\}", "[^/]+", path)) for verb, path in routes()]


def unknown_calls(text):
    for line in code(text):
        for verb, path in CALL.findall(line) if ".proto" not in line else ():
            whole = path if path.startswith("/") else f"{API}/{path}"
            if not any(verb in ("", known) and re.fullmatch(shape, whole) for known, shape in ROUTES):
                yield f"{verb} {path}".strip()


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page.read_text("utf-8")), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def dead_links(page, text):
    for link in re.findall(r"\]\((?!\w+:)([^)\s]+)\)", prose(text)):
        name, _, anchor = unquote(link).partition("#")
        target = page.parent / name if name else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            yield link


@every_page
def test_its_commands_and_options_exist(page):
    assert list(unknown_commands(page.read_text("utf-8"))) == []


@every_page
def test_its_api_calls_exist(page):
    assert list(unknown_calls(page.read_text("utf-8"))) == []


@every_page
def test_its_links_lead_somewhere(page):
    assert list(dead_links(page, page.read_text("utf-8"))) == []


@every_page
def test_the_files_that_it_names_exist(page):
    named = re.compile(r"(?<![\w/.-])(?:src|tests|benchmarks|deploy|docs)/[\w/.*-]+")
    paths = {path.rstrip("./") for line in code(page.read_text("utf-8")) for path in named.findall(line)}
    assert [path for path in paths if not any(ROOT.glob(path.replace("NAME", "*")))] == []


@every_page
def test_it_asks_no_package_index_for_haulway(page):
    assert not re.search(r"pip install [^`\n]*?(?<=[ '\"])haulway\b(?![-/])", page.read_text("utf-8"))


def test_mistakes_in_a_page_are_found():
    text = (
        "`haulway sim a b --sed 1`, `haulway task crate`, `haulway task\nlist --json`, `GET vehicles/V`,\n"
        "`GET safety/stop-all`, [a](wms.md#limits), [b](wms.md#limit), [c](wns.md)\n"
        "```sh\ncurl http://127.0.0.1:8080/api/v1/task \\\n  -d '{}'\n```\n"
    )
    assert list(unknown_commands(text)) == ["--sed in haulway sim a b --sed 1", "haulway task crate"]
    assert list(unknown_calls(text)) == ["/api/v1/task", "GET safety/stop-all"]
    assert list(dead_links(ROOT / "docs" / "any.md", text)) == ["wms.md#limit", "wns.md"]


def test_every_command_is_in_a_section_of_the_help():
    assert {words[0] for words, _ in commands()} == {name for names in SECTIONS.values() for name in names}


@pytest.mark.parametrize(("words", "app"), [pytest.param(*each, id="-".join(each[0])) for each in commands()])
def test_a_command_explains_itself_and_each_option(words, app, capsys):
    APP.help_print(words)
    assert f"Usage: haulway {' '.join(words)}" in capsys.readouterr().out
    options = [each for each in app.assemble_argument_collection(parse_docstring=True) if each.show]
    assert app.help
    assert [each.name for each in options if each.name.startswith("--") and not each.parameter.help] == []
