from importlib.metadata import EntryPoint

import pytest

from haulway.drivers.installed import load_named
from haulway.errors import InputError


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("import no_such_sdk", "no_such_sdk"),
        ("", "build"),
        ("raise OSError('libacme.so is missing')", "libacme"),
    ],
)
def test_a_driver_that_cannot_be_imported_is_named_with_the_cause(source, cause, tmp_path, monkeypatch):
    (tmp_path / f"acme_{cause}.py").write_text(source)
    monkeypatch.syspath_prepend(tmp_path)
    entry = EntryPoint("acme", f"acme_{cause}:build [media]", "haulway.drivers")
    with pytest.raises(InputError, match=rf"driver 'acme' cannot be loaded from \w+: .*{cause}.*\[media\]"):
        load_named([entry], "acme", "driver")
