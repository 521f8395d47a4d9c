import asyncio

import pytest
from sqlalchemy import text

from haulway.errors import InputError
from haulway.journal import committed
from haulway.store import journal as journals
from haulway.store import leader as leaders
from haulway.store.leader import LEASE_S, steady_s
from haulway.store.store import Store
from haulway.store.tables import OUTAGE
from tests.store.rig import leading, on_a_loop, until


@on_a_loop
async def test_a_second_server_on_one_sqlite_file_refuses_to_start_under_any_name(tmp_path):
    (tmp_path / "alias.db").symlink_to(tmp_path / "site.db")
    async with leading(f"sqlite:///{tmp_path}/site.db"):
        for name in ("site.db", "alias.db"):
            with pytest.raises(InputError, match="in use by another Haulway server"):
                Store(f"sqlite:///{tmp_path}/{name}")


@on_a_loop
async def test_a_standby_waits_for_the_leader_and_then_sees_all_its_work(postgresql):
    address, told = postgresql.new_database(), []
    async with Store(address) as standby:
        async with leading(address) as leader:
            takeover = asyncio.create_task(standby.lead(told.append))
            await until(lambda: told)
            leader.journal.put("plan", "a", 1)
            await committed(leader.journal)
            assert not takeover.done()
            assert not standby.journal.writable
        await takeover
        assert standby.journal.load("plan", int) == {"a": 1}


@on_a_loop
async def test_a_leader_frozen_inside_a_transaction_is_replaced_and_cannot_write_again(postgresql):
    address, sent = postgresql.new_database(), []
    async with leading(address) as leader, Store(address) as standby:
        await committed(leader.journal)
        leader.journal._renewal.cancel()
        with leader.database.connect() as frozen:
            frozen.execute(text("UPDATE head SET term = term"))
            await standby.lead()
            assert not leader.journal.writable
            assert not standby.journal.load(OUTAGE, bool)
            frozen.invalidate()
        leader.journal.put("plan", "stale", 1)
        leader.journal.after_commit(lambda: sent.append("command"))
        await leader.journal.deposed.wait()
        with standby.database.connect() as outside:
            assert outside.scalar(text("SELECT count(*) FROM records")) == 0
    assert not sent


@on_a_loop
async def test_a_leader_frozen_between_two_commands_sends_the_second_only_if_it_still_leads(
    postgresql, monkeypatch
):
    sent = []
    async with leading(postgresql.new_database()) as leader:

        def freeze():
            sent.append("first")
            with leader.database.connect() as standby:
                standby.execute(text("UPDATE head SET term = term + 1"))
                standby.commit()
            monkeypatch.setattr(journals, "steady_s", lambda: steady_s() + LEASE_S)

        leader.journal.after_commit(freeze)
        leader.journal.after_commit(lambda: sent.append("second"))
        await leader.journal.deposed.wait()
    assert sent == ["first"]


@on_a_loop
async def test_after_an_outage_a_leader_has_time_to_come_back_and_else_its_successor_is_told(
    postgresql, monkeypatch
):
    import psycopg

    address, told = postgresql.new_database(), []
    server, _, name = address.rpartition("/")

    async def outage():
        """It outlasts the lease."""
        with psycopg.connect(f"{server}/postgres", autocommit=True) as admin:
            with psycopg.connect(address, autocommit=True) as inside:
                admin.execute(f"ALTER DATABASE {name} ALLOW_CONNECTIONS false")
                inside.execute(
                    "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity "
                    "WHERE datname = current_database() AND pid <> pg_backend_pid()"
                )
                inside.execute("UPDATE head SET lease_until_unix_s = 1")
            await until(lambda: "unknown" in told[-1])
            admin.execute(f"ALTER DATABASE {name} ALLOW_CONNECTIONS true")
        await until(lambda: "unknown" not in told[-1] or takeover.done())

    async with leading(address) as leader, Store(address) as standby:
        takeover = asyncio.create_task(standby.lead(told.append))
        await until(lambda: told)
        leader.journal._renewal.cancel()
        await committed(leader.journal)
        await outage()
        assert not takeover.done()
        leader.journal.put("hold", "", 1)
        await committed(leader.journal)

        leader.journal.close()
        await outage()
        monkeypatch.setattr(leaders, "LEASE_S", 0.2)
        await takeover
        assert standby.journal.load(OUTAGE, bool) and standby.journal.load("hold", int)


@on_a_loop
async def test_a_commit_that_hangs_is_told_as_a_fault(postgresql):
    async with leading(postgresql.new_database()) as leader:
        with leader.database.connect() as outside:
            outside.execute(text("LOCK head IN EXCLUSIVE MODE"))
            for _ in range(int(LEASE_S)):
                leader.journal._renewal.cancel()
                leader.journal._renew()
            assert (leader.journal.writable, leader.journal.fault) == (False, "no answer within 4 s")
        await committed(leader.journal)
        assert leader.journal.writable
