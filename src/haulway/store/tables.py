"""The store's tables, as the newest migration leaves them. A test holds the two together.

Records, tasks and events are JSON text; the other columns exist only to find them. On PostgreSQL the
migrations give codes byte order, as SQLite has it, so that a prefix is a range.
"""

from sqlalchemy import BigInteger, Column, Double, Index, Integer, MetaData, Table, Text

FORMAT = "0001"  # the newest migration

# Tasks are shelved in runs of this many, so that a search by prefix, in order of creation, sorts one
# shelf at a time however many tasks match.
SHELF_SIZE = 8192

# The store itself leaves a record of these kinds for the next server, with an empty key.
RESTORED = "store.restored"  # the plant may have moved on since the backup
OUTAGE = "store.outage"  # the last leader may have decided things that the database was not there to take

_Number = BigInteger().with_variant(Integer, "sqlite")  # only INTEGER makes it SQLite's row id

metadata = MetaData()

# One row. `term` rises with each new leader, and fences the writes of the one before.
head = Table(
    "head",
    metadata,
    Column("term", BigInteger, nullable=False),
    Column("holder", Text, nullable=False),
    Column("lease_until_unix_s", Double, nullable=False),
    Column("events_dropped_to", BigInteger, nullable=False),
)

records = Table(
    "records",
    metadata,
    Column("kind", Text, primary_key=True),
    Column("key", Text, primary_key=True),  # as JSON: a misread tag may hold a NUL, which PostgreSQL refuses
    Column("data", Text, nullable=False),
    sqlite_with_rowid=False,
)

tasks = Table(
    "tasks",
    metadata,
    Column("number", _Number, primary_key=True, autoincrement=False),
    Column("shelf", Integer, nullable=False),
    Column("id", Text, nullable=False),
    Column("pallet", Text, nullable=False),
    Column("status", Text, nullable=False),
    Column("finished_unix_s", Double),
    Column("lead_time_s", Double),  # only of a task that is done
    Column("data", Text, nullable=False),
    Index("tasks_by_id", "id", unique=True),
    Index("tasks_by_status", "status", "number"),
    Index("tasks_by_pallet", "pallet", "number"),
    Index("tasks_by_id_prefix", "shelf", "status", "id", "number"),
    Index("tasks_by_pallet_prefix", "shelf", "status", "pallet", "number"),
    Index("tasks_by_finish", "finished_unix_s", "lead_time_s"),
)

events = Table(
    "events",
    metadata,
    Column("id", _Number, primary_key=True, autoincrement=False),
    Column("at_unix_s", Double, nullable=False),
    Column("data", Text, nullable=False),
)
