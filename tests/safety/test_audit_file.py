import asyncio
import json

import pytest

from haulway.errors import RefusedError
from haulway.store import audit
from haulway.store.audit import AuditFile


async def everything(log, limit):
    items, cursor = [], None
    while True:
        page = await log.page(cursor, limit)
        items += page.items
        if not (cursor := page.next):
            return items


def test_a_written_entry_is_on_disk_after_the_notes_before_it_and_only_its_owner_can_read_it(tmp_path):
    async def main():
        log = AuditFile(path)
        log.note({"n": 1})
        await log.write({"n": 2, "text": "two\nlines"})
        assert [json.loads(line)["n"] for line in path.read_text().splitlines()] == [1, 2]
        log.note({"n": 3})
        await log.close()

    path = tmp_path / "new" / "audit.jsonl"
    asyncio.run(main())
    assert len(path.read_text().splitlines()) == 3
    assert path.stat().st_mode & 0o777 == 0o600


def test_rotation_keeps_the_newest_files_and_a_cursor_outlasts_it(tmp_path, monkeypatch):
    async def main():
        log = AuditFile(tmp_path / "audit.jsonl", file_bytes=40, keep=3)
        for n in range(10, 32):
            await log.write({"n": n})
        first = await log.page(limit=3)
        for n in range(32, 37):
            await log.write({"n": n})
        assert [item["n"] for item in first.items + (await log.page(first.next, 4)).items] == [
            *range(31, 24, -1)
        ]
        assert [item["n"] for item in await everything(log, 4)] == [*range(36, 19, -1)]
        await log.close()

    monkeypatch.setattr(audit, "PAGE_BYTES", 25)
    asyncio.run(main())
    assert sorted(path.suffix for path in tmp_path.iterdir()) == [".000003", ".000004", ".000005", ".jsonl"]


def test_a_torn_line_or_an_odd_entry_costs_no_other_entry(tmp_path):
    async def main():
        log = AuditFile(path)
        log.note({"text": "\ud800"})
        await log.write({"n": 3})
        return await everything(log, 10)

    path = tmp_path / "audit.jsonl"
    path.write_text('{"n": 1}\n{"n": ')
    assert [item.get("n", item.get("kind")) for item in asyncio.run(main())] == [3, "audit.unencodable", 1]


def test_an_unwritable_log_fails_writes_spares_notes_and_later_owns_up_to_the_gap(tmp_path):
    async def main():
        log = AuditFile(path)
        log.note({"n": 1})
        with pytest.raises(OSError, match="directory"):
            await log.write({"n": 2})
        assert not log.writable
        path.rmdir()
        await log.write({"n": 3})
        assert log.writable
        return await everything(log, 10)

    path = tmp_path / "audit.jsonl"
    path.mkdir()
    assert asyncio.run(main()) == [{"n": 3}, {"kind": "audit.gap", "missed": 2}]


@pytest.mark.parametrize(("cursor", "limit"), [("x", 10), ("1-2-3", 10), (None, 0), (None, 1001)])
def test_a_bad_cursor_or_limit_is_refused(tmp_path, cursor, limit):
    async def main():
        with pytest.raises(RefusedError) as refused:
            await AuditFile(tmp_path / "audit.jsonl").page(cursor, limit)
        assert refused.value.reason == "INVALID_ARGUMENT"

    asyncio.run(main())
