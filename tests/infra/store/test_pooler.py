"""Behind PgBouncer in transaction mode, with another application in the same pool."""

from contextlib import closing

import psycopg
import pytest
import sqlalchemy as sa

from infra.store.commits import read_last_commit
from infra.store.database import Database
from infra.store.migrate import migrate
from schemas.config.servers import DatabaseConfig
from tests.support.live import Live
from tests.support.pgbouncer import pgbouncer
from tests.support.waiting import wait_until

SESSION_STATE = """
    SELECT (SELECT array_agg(name || '=' || setting ORDER BY name) FROM pg_settings WHERE name <> 'port'),
        (SELECT count(*) FROM pg_prepared_statements),
        (SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND pid = pg_backend_pid()),
        pg_my_temp_schema()
"""


def test_the_loop_runs_and_leaves_nothing_on_the_pool_s_connections(real_tables, tmp_path):
    with (
        pgbouncer(real_tables["database"]["url"]) as url,
        psycopg.connect(url, autocommit=True, prepare_threshold=None) as shop,
    ):
        shop.execute("CREATE TABLE users AS SELECT 'theirs' AS name")
        pristine = shop.execute(SESSION_STATE).fetchone()
        tables = {"database": {"url": url, "schema": "recs"}, "join": {"window": "1s"}}
        with Live(tmp_path, real_tables, tables) as live:
            worker = live.start_worker()
            live.send({"type": "item", "item_id": "a"}, {"type": "user", "user_id": "u"})
            for number in range(8):
                named = {"request_id": f"r{number}"}
                live.send({"type": "request", "user_id": f"u{number}", "candidates": ["a"]} | named)
                live.send({"type": "click", "item_id": "a"} | named)
                live.wait_for(lambda _, sent=number + 1: len(live.read("decisions")) == sent, "a decision")
                assert shop.execute("SELECT * FROM users").fetchall() == [("theirs",)]
            live.wait_for(
                lambda status: status["policies"]["main"]["reward"] == 8, "the clicks to be learned"
            )
            live.stop_worker(worker)
            assert "WARNING" not in worker.log.read_text()
        assert [shop.execute(SESSION_STATE).fetchone() for _ in range(8)] == [pristine] * 8


def test_a_new_server_behind_the_pooler_counts_as_a_new_connection(real_tables):
    """That count is how a worker comes to check for a restored backup."""
    direct = real_tables["database"]["url"]
    with pgbouncer(direct, pool_size=1) as url, closing(Database(DatabaseConfig(url=url))) as database:
        migrate(database)
        before = database.connections_made
        with database.write() as connection:
            server = connection.scalar(sa.select(sa.func.pg_backend_pid()))
        assert database.connections_made == before

        with psycopg.connect(direct, autocommit=True) as administrator:
            administrator.execute("SELECT pg_terminate_backend(%s, 30000)", [server])
        with psycopg.connect(url, autocommit=True) as other:
            wait_until(lambda: other.execute("SELECT 1"), "the pooler to connect again")
        with database.write() as connection:
            read_last_commit(connection)
            assert database.connections_made == before + 1


@pytest.mark.parametrize("repeatable", [False, True])
def test_a_transaction_is_whole_or_nothing(real_tables, repeatable):
    with (
        pgbouncer(real_tables["database"]["url"]) as url,
        closing(Database(DatabaseConfig(url=url))) as database,
    ):
        with pytest.raises(KeyError), database.write(repeatable=repeatable) as connection:
            connection.exec_driver_sql("CREATE TABLE undone ()")
            level = connection.exec_driver_sql("SHOW transaction_isolation").scalar()
            raise KeyError
        assert level == ("repeatable read" if repeatable else "read committed")
        with database.read() as connection:
            assert not sa.inspect(connection).has_table("undone")
