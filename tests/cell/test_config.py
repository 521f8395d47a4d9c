"""A cell's file."""

import asyncio

import pytest

from haulway.apps.cell import Options, running
from haulway.errors import InputError
from haulway.sim.cell.machine import Machine

ARM = '[[arm]]\nname = "arm"\ndriver = "simulated"\n'


def start(folder, text, **options):
    async def main():
        async with running(Options(config=folder / "cell.toml", grpc="127.0.0.1:0", **options)) as started:
            return started.cell

    (folder / "cell.toml").write_text(text, "utf-8")
    return asyncio.run(main())


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "lists no device"),
        (ARM.replace("[[arm]]", "[[arms]]"), "did you mean 'arm'"),
        (ARM.replace("simulated", "abo"), r"\[\[arm\]\] arm: driver 'abo' is not installed; there are: aubo"),
        (ARM.replace('driver = "simulated"', ""), "needs the key 'driver'"),
        (ARM + "options = { queu = 2 }", r"\[\[arm\]\] arm: unknown key 'queu'; did you mean 'queue'"),
        (ARM + ARM.replace("[[arm]]", "[[hand]]"), "another device has this name"),
        (ARM.replace("simulated", "motors"), r"\[\[arm.motor\]\] go together"),
        ("interlocked = true\n" + ARM.replace("[[arm]]", "[[hand]]"), "has no arm"),
        (ARM + "[safety.devices.leg]\nrequired = true", "'leg', which is not a device"),
    ],
)
def test_a_wrong_file_is_refused_with_its_name_and_the_cause(tmp_path, text, cause):
    with pytest.raises(InputError, match=f"cell.toml.*{cause}"):
        start(tmp_path, text)


def test_simulate_stands_in_for_real_drivers_and_keeps_a_store_of_its_own(tmp_path):
    text = '\ufeff[[arm]]\r\nname = "Öl_臂"\r\ndriver = "aubo"\r\noptions = { host = "127.0.0.1" }\r\n'
    cell = start(tmp_path, text, simulate=True, http="127.0.0.1:0")
    assert isinstance(cell.units["Öl_臂"].hardware, Machine)
    assert (tmp_path / "cell.simulated.db").exists() and not (tmp_path / "cell.db").exists()
