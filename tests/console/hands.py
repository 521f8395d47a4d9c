"""What an operator does on every page."""

from playwright.sync_api import expect

VEHICLE = "1-1-1"


def button(within, name):
    return within.get_by_role("button", name=name, exact=True)


def visit(page, name):
    page.get_by_role("navigation").get_by_role("link", name=name).click()


def confirm(page, name, /, **fields):
    dialog = page.get_by_role("dialog")
    for field, value in fields.items():
        dialog.locator(f"[name={field}]").fill(value)
    button(dialog, name).click()
    expect(dialog).to_be_hidden()


def scan(page, code):
    page.keyboard.type(code)
    page.keyboard.press("Enter")
    return page.get_by_role("complementary")


def order(api, name, pallet, **more):
    task = {"id": name, "pallet": pallet, "from": "B1_L1_01", "to": "B1_L1_03"} | more
    api.post("tasks", json=task).raise_for_status()
