"""One server and one browser for all of these tests. Each test leaves the plant at rest."""

import ssl
import tomllib

import httpx
import pytest
import tomli_w
from playwright.sync_api import expect, sync_playwright

from haulway.api.provision import secure_site
from haulway.api.tokens import create_token
from haulway.site.campus import Campus
from haulway.site.load import load_site
from tests.conftest import program, wait_until
from tests.console.rig import Plant, launch

SPEED = 60
WAIT_MS = 60_000
PLAN = """<svg xmlns="http://www.w3.org/2000/svg" width="400" height="240">
<rect width="400" height="240" style="fill: #00ff00"/><script>fetch("/api/v1/safety")</script></svg>"""


@pytest.fixture(scope="package")
def plant(tmp_path_factory):
    folder = tmp_path_factory.mktemp("console")
    file = Campus(buildings=1, floors=2, vehicles=1, stations=4, batteries=True, name="Hall <b>7</b>").write(
        folder
    )
    access, admin = secure_site(folder)
    (folder / "plan.svg").write_text(PLAN)
    more = {"access": access, "map": [{"name": "L1", "image": "plan.svg", "x": -5, "y": -6, "width_m": 40}]}
    more["station"] = [{"name": "B1_L2_02", "sensing": "none"}]
    file.write_text(tomli_w.dumps(tomllib.loads(file.read_text()) | more))
    tokens = {role: create_token(folder / "tokens.json", role, role) for role in ("observer", "operator")}
    with Plant(load_site(file), folder, SPEED) as plant:
        plant.folder, plant.tokens = folder, tokens | {"admin": admin}
        wait_until(lambda: plant.on_loop(lambda: plant.control.gate.dispatching), "the gate to open")
        yield plant


@pytest.fixture(scope="package")
def api(plant):
    with httpx.Client(
        base_url=f"{plant.url}/api/v1",
        verify=ssl.create_default_context(cafile=plant.folder / "server.crt"),
        headers={"authorization": f"Bearer {plant.tokens['admin']}"},
        trust_env=False,
        timeout=60,
    ) as client:
        yield client


@pytest.fixture(scope="package")
def browser():
    program("chromium")
    expect.set_options(timeout=WAIT_MS)
    with sync_playwright() as driver:
        browser = launch(driver)
        yield browser
        browser.close()


class Consoles:
    """Opens consoles, and notes every request and every error of theirs."""

    def __init__(self, browser, plant):
        self._browser, self._plant, self._contexts = browser, plant, []
        self.requests, self.errors = [], []

    def open(self, role, **options):
        context = self._browser.new_context(ignore_https_errors=True, **{"locale": "en-GB", **options})
        self._contexts.append(context)
        context.set_default_timeout(WAIT_MS)
        context.on("request", lambda request: self.requests.append(request.url))
        page = context.new_page()
        page.on("pageerror", lambda error: self.errors.append(error.stack))
        page.on("console", self._note)
        page.goto(self._plant.url)
        if role:
            page.locator("#token").fill(self._plant.tokens[role])
            page.keyboard.press("Enter")
            page.locator("nav").wait_for()
        return page

    def _note(self, message):
        if message.type == "error" and not message.text.startswith("Failed to load resource"):
            self.errors.append(message.text)  # such as a breach of the security policy

    def close(self):
        for context in self._contexts:
            context.close()
        assert self.errors == []
        assert [url for url in self.requests if not url.startswith(f"{self._plant.url}/")] == []


@pytest.fixture
def consoles(browser, plant):
    consoles = Consoles(browser, plant)
    yield consoles
    consoles.close()


@pytest.fixture(scope="package")
def _operators_console(browser, plant):
    consoles = Consoles(browser, plant)
    yield consoles.open("operator"), consoles
    consoles.close()


@pytest.fixture
def page(_operators_console):
    """An operator's console. It stays loaded from test to test, as it would through a shift."""
    page, consoles = _operators_console
    page.keyboard.press("Escape")
    page.get_by_role("link", name="Overview").click()
    yield page
    errors, consoles.errors = consoles.errors, []
    assert errors == []
