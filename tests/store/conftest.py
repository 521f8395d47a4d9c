from tests.store.databases import database, postgresql  # noqa: F401
from tests.store.receiver import warehouse  # noqa: F401
