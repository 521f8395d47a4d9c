import pytest

from haulway.addresses import join_address, split_address
from haulway.errors import InputError


@pytest.mark.parametrize("parts", [("127.0.0.1", 8080), ("plc-3.plant", 65535), ("::1", 1)])
def test_an_address_is_split_as_it_was_joined(parts):
    assert split_address(join_address(*parts)) == parts


@pytest.mark.parametrize(
    "address",
    [
        "",
        "8080",
        ":80",
        "h:",
        "h:x",
        "h:65536",
        "h:-1",
        "h:0",
        "::1:80",
        "[::1",
        "http://h:80",
        "ann@h:80",
        "h :80",
        "h:80?x",
    ],
)
def test_anything_but_a_host_and_a_port_is_refused(address):
    with pytest.raises(InputError, match="HOST:PORT"):
        split_address(address)


def test_a_default_fills_in_for_a_missing_port_and_never_for_a_wrong_one():
    assert split_address("agv", 19204) == ("agv", 19204)
    assert split_address("h:0", any_free=True) == ("h", 0)
    with pytest.raises(InputError):
        split_address("agv:0", 19204)
