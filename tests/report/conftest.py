import pytest
import structlog


@pytest.fixture(autouse=True)
def _usual_log():
    """The command sets up the log for its whole process."""
    before = structlog.get_config()
    yield
    structlog.configure(**before)
