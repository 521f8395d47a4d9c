import pytest

from tests.plc.rig import write_site


@pytest.fixture
def site(tmp_path):
    return write_site(tmp_path)
