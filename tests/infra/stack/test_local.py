import json
import os
import socket
import subprocess
import sys

import psycopg
import pytest
from confluent_kafka import Consumer, Producer, TopicPartition
from confluent_kafka.admin import AdminClient, NewTopic

from infra.stack.kafka import Kafka, run_tool
from infra.stack.local import Stack
from infra.stack.ports import HOST, free_port
from infra.stack.postgres import Postgres
from schemas.errors import UserError
from tests.support.servers import require_stack


def stack_command(*arguments, **environment):
    command = [sys.executable, "-m", "streams.cli.main", "stack", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, env=os.environ | environment)


def report(verb, stack):
    done = stack_command(verb, "--dir", stack.folder, "--json")
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def query(url, statement):
    with psycopg.connect(url) as connection:
        cursor = connection.execute(statement)
        return cursor.fetchall() if cursor.description else None


@pytest.fixture
def stack(tmp_path):
    require_stack()
    closed = tmp_path / "only for me"
    closed.mkdir(mode=0o700)
    stack = Stack(closed / "stäck", default_ports=False)
    yield stack
    stack.down()


def test_data_and_addresses_outlast_a_restart(stack):
    stack.up()
    first = report("status", stack)
    query(first["database_url"], "CREATE TABLE kept AS SELECT 7 AS n")
    admin = AdminClient({"bootstrap.servers": first["kafka"], "log_level": 0})
    admin.create_topics([NewTopic("kept", 1)])["kept"].result()
    with Producer({"bootstrap.servers": first["kafka"], "transactional.id": "test"}) as producer:
        producer.init_transactions(60)
        producer.begin_transaction()
        producer.produce("kept", b"seven")
        producer.commit_transaction(60)

    assert report("up", stack) == first
    assert report("down", stack) == {"running": False, "kafka": None, "database_url": None}
    assert report("up", stack) == first

    assert query(first["database_url"], "SELECT n FROM kept") == [(7,)]
    with Consumer({"bootstrap.servers": first["kafka"], "group.id": "reader"}) as consumer:
        consumer.assign([TopicPartition("kept", 0, 0)])
        assert consumer.poll(60).value() == b"seven"
        consumer.commit(asynchronous=False)
    groups = run_tool("consumer.group.ConsumerGroupCommand", "--bootstrap-server", first["kafka"], "--list")
    assert groups.split() == ["reader"]


def test_a_killed_postgres_recovers_and_leaves_a_port_that_was_taken(stack):
    stack.postgres.start()
    query(stack.postgres.url, "CREATE TABLE kept AS SELECT 7 AS n")
    port = stack.postgres.ports["clients"]
    stack.postgres.kill()
    assert not stack.postgres.running

    with socket.create_server((HOST, port)):
        stack.postgres.start()

    assert stack.postgres.ports["clients"] != port
    assert query(stack.postgres.url, "SELECT n FROM kept") == [(7,)]


def test_the_wanted_port_is_taken_only_when_free():
    wanted = free_port()
    assert free_port(None, wanted) == wanted
    with socket.create_server((HOST, wanted)):
        assert free_port(None, wanted) != wanted


def test_a_server_that_fails_says_why_and_leaves_nothing_running(stack):
    stack.kafka = Kafka(stack.kafka.folder, properties={"num.partitions": "many"})
    with pytest.raises(UserError, match=r"num\.partitions"):
        stack.up()
    assert not stack.postgres.running

    with pytest.raises(UserError, match=r"Postgres did not start.*max_connections"):
        Postgres(stack.postgres.folder, settings={"max_connections": "many"}).start()


def test_a_stale_pid_file_harms_no_other_process(stack, tmp_path):
    stack.postgres.start()
    other = Stack(tmp_path / "other")
    for server in (other.kafka, other.postgres):
        server.folder.mkdir(parents=True)
        (server.folder / "pid").write_bytes((stack.postgres.folder / "pid").read_bytes())

    assert report("down", other) == {"running": False, "kafka": None, "database_url": None}
    other.postgres.stop()
    other.kafka.kill()

    assert query(stack.postgres.url, "SELECT 1") == [(1,)]


def test_all_that_is_missing_is_named_at_once(tmp_path):
    empty = str(tmp_path)
    done = stack_command("up", "--dir", tmp_path / "stack", PATH=empty, JAVA_HOME="", XDG_CACHE_HOME=empty)

    assert done.returncode == 2
    (line,) = done.stderr.splitlines()
    assert "apt-get install default-jre-headless maven postgresql" in line
    assert not (tmp_path / "stack").exists()


def test_a_file_is_refused_as_the_folder(tmp_path):
    require_stack()
    (tmp_path / "file").touch()
    with pytest.raises(UserError, match="give another --dir"):
        Stack(tmp_path / "file", default_ports=False).up()
