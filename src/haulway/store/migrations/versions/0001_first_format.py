"""The first format: the leader's lease, records, tasks and the outbox."""

from alembic import op
from sqlalchemy import BigInteger, Column, Double, Integer, Text

revision = "0001"
down_revision = None


def upgrade() -> None:
    number = BigInteger().with_variant(Integer, "sqlite")
    code = Text().with_variant(Text(collation="C"), "postgresql")
    head = op.create_table(
        "head",
        Column("term", BigInteger, nullable=False),
        Column("holder", Text, nullable=False),
        Column("lease_until_unix_s", Double, nullable=False),
        Column("events_dropped_to", BigInteger, nullable=False),
    )
    op.bulk_insert(head, [{"term": 0, "holder": "", "lease_until_unix_s": 0, "events_dropped_to": 0}])
    op.create_table(
        "records",
        Column("kind", code, primary_key=True),
        Column("key", code, primary_key=True),
        Column("data", Text, nullable=False),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "tasks",
        Column("number", number, primary_key=True, autoincrement=False),
        Column("shelf", Integer, nullable=False),
        Column("id", code, nullable=False),
        Column("pallet", code, nullable=False),
        Column("status", code, nullable=False),
        Column("finished_unix_s", Double),
        Column("lead_time_s", Double),
        Column("data", Text, nullable=False),
    )
    op.create_index("tasks_by_id", "tasks", ["id"], unique=True)
    op.create_index("tasks_by_status", "tasks", ["status", "number"])
    op.create_index("tasks_by_pallet", "tasks", ["pallet", "number"])
    op.create_index("tasks_by_id_prefix", "tasks", ["shelf", "status", "id", "number"])
    op.create_index("tasks_by_pallet_prefix", "tasks", ["shelf", "status", "pallet", "number"])
    op.create_index("tasks_by_finish", "tasks", ["finished_unix_s", "lead_time_s"])
    op.create_table(
        "events",
        Column("id", number, primary_key=True, autoincrement=False),
        Column("at_unix_s", Double, nullable=False),
        Column("data", Text, nullable=False),
    )
