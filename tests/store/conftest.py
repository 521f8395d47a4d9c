from tests.store.databases import database, postgresql  # noqa: F401
