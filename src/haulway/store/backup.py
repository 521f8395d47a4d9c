"""Backup and restore. A backup is a SQLite file, whichever database it came from, so it also moves a site.

Both copy the tables as they find them, in the source's own format; the next server migrates. So a newer
Haulway can back up before its upgrade, and restores what an older one wrote.
"""

import contextlib
import os
import tempfile
from dataclasses import dataclass
from pathlib import Path

from sqlalchemy import URL, Connection, MetaData, delete, func, insert, select

from haulway.disk import sync
from haulway.errors import InputError
from haulway.store.batch import leave_word
from haulway.store.database import Database, migrate, stored_format
from haulway.store.leader import FileLock
from haulway.store.tables import RESTORED

ROWS_PER_COPY = 5000


@dataclass(frozen=True, slots=True)
class Copied:
    tasks: int
    events: int


def back_up(address: str, file: Path) -> Copied:
    """Copies one consistent state, while the server runs. The file appears whole or not at all."""
    if file.exists():
        raise InputError(f"{file} exists already; a backup never replaces a file")
    source = Database(address)
    try:
        with tempfile.TemporaryDirectory(dir=file.parent, prefix=".haulway-backup-") as folder:
            draft = Path(folder) / "backup.db"
            copied = _copy(source, _database_at(draft), restoring=False)
            draft.chmod(0o600)
            os.replace(draft, file)
        sync(file.parent)
    except OSError as error:
        raise InputError(f"cannot write {file}: {error.strerror}") from None
    return copied


def restore(file: Path, address: str) -> Copied:
    """Fills an empty database, in one transaction."""
    source, target = _database_at(file), Database(address)
    with contextlib.closing(FileLock(target.file)) if target.file else contextlib.nullcontext():
        return _copy(source, target, restoring=True)


def _database_at(file: Path) -> Database:
    return Database(URL.create("sqlite", database=str(file)).render_as_string(), wal=False)


def _copy(source: Database, target: Database, *, restoring: bool) -> Copied:
    if source.file and not source.file.is_file():
        raise InputError(f"{source.name} does not exist")
    with source.explaining(), source.connect() as reader:
        if source.file:
            reader.exec_driver_sql("BEGIN")
        else:
            reader.execution_options(isolation_level="REPEATABLE READ")
        found = stored_format(reader)
        if found is None:
            raise InputError(f"{source.name} is not a Haulway database")
        with target.explaining(), target.connect() as writer:
            if stored_format(writer) is not None:
                raise InputError(f"{target.name} already holds a site's data; restore into a new database")
            migrate(writer, target.name, found)
            copied = _copy_tables(reader, writer, restoring=restoring)
            writer.commit()
    return copied


def _copy_tables(reader: Connection, writer: Connection, *, restoring: bool) -> Copied:
    theirs, ours = MetaData(), MetaData()
    theirs.reflect(reader)
    ours.reflect(writer)
    for name, table in ours.tables.items():
        writer.execute(delete(table))
        rows = reader.execute(select(theirs.tables[name]).execution_options(yield_per=ROWS_PER_COPY))
        for some in rows.mappings().partitions():
            writer.execute(insert(table), [dict(row) for row in some])
    writer.execute(ours.tables["head"].update().values(holder="", lease_until_unix_s=0))
    if restoring:
        leave_word(writer, RESTORED)
    counts = (select(func.count()).select_from(ours.tables[name]) for name in ("tasks", "events"))
    return Copied(*(writer.execute(count).scalar_one() for count in counts))
