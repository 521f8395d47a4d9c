import pytest

from tests.apps.rig import Installation
from tests.store.databases import database, postgresql  # noqa: F401
from tests.store.receiver import warehouse  # noqa: F401


@pytest.fixture
def installation(tmp_path):
    with Installation(tmp_path) as made:
        yield made
