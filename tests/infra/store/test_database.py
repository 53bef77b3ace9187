import socket
from contextlib import closing, contextmanager, suppress

import psycopg
import pytest
import sqlalchemy as sa

from infra.stack.ports import HOST
from infra.store import bulk
from infra.store.commits import read_last_commit, take_from_outbox
from infra.store.database import Database, DatabaseDown, TransactionTimeout
from infra.store.migrate import migrate, require_current
from infra.store.offsets import Progress, read_topic_ids, save_progress, save_topic_id
from infra.store.tables import outbox
from schemas import timing
from schemas.config.servers import DatabaseConfig
from schemas.errors import UserError
from tests.support.waiting import wait_until


def opened(url):
    return closing(Database(DatabaseConfig(url=url)))


def driver_of(connection):
    return connection.connection.driver_connection


@pytest.fixture
def url(real_tables):
    return real_tables["database"]["url"]


@pytest.fixture
def impatient(url, monkeypatch):
    """Two workers' databases, with the limits on stalls cut short."""
    with opened(url) as database:
        migrate(database)
    monkeypatch.setattr(timing, "TRANSACTION_IDLE", 0.5)
    monkeypatch.setattr(timing, "LOCK_WAIT", 0.7)
    with opened(url) as one, opened(url) as other:
        yield one, other


@pytest.mark.parametrize(
    "statement",
    ["COPY outbox FROM STDIN", "SELECT repeat('x', 1000000) FROM generate_series(1, 100)"],
    ids=["sending", "receiving"],
)
def test_a_worker_that_freezes_inside_a_statement_loses_its_locks(impatient, statement):
    frozen, healthy = impatient

    def takes_both_locks():
        with suppress(DatabaseDown), healthy.write() as connection:
            read_last_commit(connection, lock=True)
            bulk.append(connection, outbox, [(1, b"", b"")])
            return take_from_outbox(connection)[0]

    taken = []
    with pytest.raises(DatabaseDown), frozen.write() as connection:
        read_last_commit(connection, lock=True)
        take_from_outbox(connection)
        wire = driver_of(connection).pgconn
        wire.send_query(statement.encode())
        taken = wait_until(takes_both_locks, "the frozen worker's locks", 30)
        while True:
            wire.consume_input()
    assert taken


def test_a_worker_that_freezes_after_a_pipeline_loses_its_locks(impatient):
    """Its last message is a flush, which stops Postgres's clock for idle transactions."""
    frozen, healthy = impatient
    progress = {("requests", number): Progress(1) for number in range(2)}

    def saves_offsets():
        with suppress(DatabaseDown), healthy.write() as connection:
            save_progress(connection, "decide", progress)
            return True

    saved = False
    with pytest.raises(DatabaseDown), frozen.write() as connection:
        save_progress(connection, "decide", progress)
        saved = wait_until(saves_offsets, "the frozen worker's locks", 10)
    assert saved


def test_a_frozen_publisher_is_ended_though_nobody_waits_for_its_lock(impatient):
    frozen, healthy = impatient
    with healthy.write() as connection:
        bulk.append(connection, outbox, [(1, b"", b"")])

    def takes_its_turn():
        with healthy.write() as connection:
            return take_from_outbox(connection)[0]

    taken = []
    with pytest.raises(DatabaseDown), frozen.write() as connection:
        take_from_outbox(connection)
        wire = driver_of(connection).pgconn
        wire.send_query(b"SELECT repeat('x', 1000000) FROM generate_series(1, 100)")
        taken = wait_until(takes_its_turn, "the turn to publish", 30)
        while True:
            wire.consume_input()
    assert taken


def test_another_program_s_lock_is_named_and_left_alone(impatient, url):
    with psycopg.connect(url) as other, other.cursor() as cursor:
        cursor.execute("SELECT FROM ledger FOR UPDATE")
        with cursor.copy("COPY outbox FROM STDIN"):
            for _ in range(2):
                with pytest.raises(DatabaseDown, match="held a lock"), impatient[0].write() as connection:
                    read_last_commit(connection, lock=True)
        assert cursor.execute("SELECT 1").fetchone() == (1,)


def test_a_transaction_that_idles_too_long_does_not_blame_the_database(impatient, url):
    with (
        psycopg.connect(url, autocommit=True) as watcher,
        pytest.raises(TransactionTimeout) as raised,
        impatient[0].write() as connection,
    ):
        server = driver_of(connection).info.backend_pid
        wait_until(
            lambda: not watcher.execute("SELECT FROM pg_stat_activity WHERE pid = %s", [server]).rowcount
        )
        bulk.append(connection, outbox, [(1, b"", b"")])
    assert "stack up" not in str(raised.value)


def test_many_rows_go_in_several_statements_so_that_none_looks_frozen(impatient, monkeypatch):
    monkeypatch.setattr(bulk, "_COPY_SHARE", 0)
    rows = [(number, b"", b"") for number in range(20)]
    with impatient[0].write() as connection:
        bulk.append(connection, outbox, rows)
        count, statements = connection.exec_driver_sql(
            "SELECT count(*), count(DISTINCT cmin::text) FROM outbox"
        ).one()
    assert count == 20 and statements > 1


@pytest.mark.parametrize("form", ["{user}@{down},{up}/{name}", "{user}@/{name}?host={down}&host={up}"])
def test_the_first_host_that_answers_is_used(url, form):
    parts = sa.make_url(url)
    with socket.socket() as closed:
        closed.bind((HOST, 0))
        down = f"{HOST}:{closed.getsockname()[1]}"
        user = f"{parts.username}:{parts.password or 'secret'}"
        address = form.format(user=user, down=down, up=f"{parts.host}:{parts.port}", name=parts.database)
        with opened(f"postgresql://{address}") as database, database.read() as connection:
            assert connection.scalar(sa.select(sa.func.current_database())) == parts.database
    assert HOST in str(database) and f"{user}@" not in str(database)


@pytest.mark.parametrize(
    ("hosts", "expected"),
    [
        ("a,b", ("a,b", ",")),
        ("a:1,b", ("a,b", "1,")),
        ("[::1]:1,[::2],b:3", ("::1,::2,b", "1,,3")),
    ],
)
def test_several_hosts_are_read_as_libpq_reads_them(hosts, expected):
    engine = Database(DatabaseConfig(url=f"postgres://u:p,q@{hosts}/db?sslmode=require")).engine
    _, arguments = engine.dialect.create_connect_args(engine.url)
    assert (arguments["host"], arguments["port"]) == expected
    assert (arguments["password"], arguments["dbname"], arguments["sslmode"]) == ("p,q", "db", "require")


@pytest.mark.parametrize("wrong", ["u:se@cret@a/db", "u:se@cret@a,b/db", "u:secret@a:x,b/db", "u@/db?port=x"])
def test_a_url_that_cannot_be_read_is_refused_without_its_password(wrong):
    with pytest.raises(UserError, match="must look like") as raised:
        Database(DatabaseConfig(url=f"postgresql://{wrong}"))
    assert "cret" not in str(raised.value)


@pytest.mark.parametrize(
    ("query", "variable", "expected"),
    [
        ("", None, ("5", "10")),
        ("?connect_timeout=42&keepalives_idle=7", None, ("42", "7")),
        ("", "17", ("17", "10")),
    ],
)
def test_timeouts_that_the_user_gave_stand(url, monkeypatch, query, variable, expected):
    if variable:
        monkeypatch.setenv("PGCONNECT_TIMEOUT", variable)
    with opened(url + query) as database, database.read() as connection:
        options = {each.keyword: each.val for each in driver_of(connection).pgconn.info}
    assert (options[b"connect_timeout"].decode(), options[b"keepalives_idle"].decode()) == expected


@contextmanager
def encoded_as(encoding, url):
    name = f"{sa.make_url(url).database}_{encoding.lower()}"
    with psycopg.connect(url, autocommit=True) as administrator:
        administrator.execute(f"CREATE DATABASE {name} ENCODING {encoding} LOCALE 'C' TEMPLATE template0")
        try:
            with opened(sa.make_url(url).set(database=name).render_as_string(False)) as database:
                yield database
        finally:
            administrator.execute(f"DROP DATABASE {name} WITH (FORCE)")


def test_a_database_without_an_encoding_keeps_any_text(url):
    with encoded_as("SQL_ASCII", url) as database:
        migrate(database)
        with database.write() as connection:
            save_topic_id(connection, "夜空", "é")
            assert read_topic_ids(connection) == {"夜空": "é"}


def test_a_database_of_another_encoding_is_not_set_up(url):
    with encoded_as("LATIN1", url) as database, pytest.raises(UserError, match=r"LATIN1.*UTF8"):
        migrate(database)


def test_an_installation_in_another_encoding_goes_on_until_a_text_does_not_fit(url, monkeypatch, caplog):
    with encoded_as("LATIN1", url) as database:
        with monkeypatch.context() as earlier_release:
            earlier_release.setattr("infra.store.migrate._ENCODINGS", ("LATIN1",))
            migrate(database)
        migrate(database)
        require_current(database)
        assert "LATIN1" in caplog.text
        with pytest.raises(UserError, match=r"LATIN1.*UTF8"), database.write() as connection:
            save_topic_id(connection, "夜空", "")
