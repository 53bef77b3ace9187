"""Kafka and Postgres for tests, and a corner of them for each test."""

import json
import os
import uuid
from contextlib import contextmanager

import psycopg
import pytest
from confluent_kafka.admin import AdminClient
from sqlalchemy import make_url

from infra.stack import programs
from infra.stack.embedded import Addresses
from infra.stack.local import Stack


def require_stack():
    """Skips the test unless this machine can run real servers."""
    try:
        programs.require()
        programs.kafka_jars()
    except programs.Unavailable as error:
        pytest.skip(f"no real servers: {error}")


def real_servers(folder):
    """Those that the two variables name, or else a stack in `folder`, which the first caller starts."""
    kafka, url = os.environ.get("SLATELOOP_TEST_KAFKA"), os.environ.get("SLATELOOP_TEST_DATABASE_URL")
    if kafka and url:
        return Addresses(kafka, url)
    if kafka or url:
        pytest.fail("set both SLATELOOP_TEST_KAFKA and SLATELOOP_TEST_DATABASE_URL, or neither")
    require_stack()
    stack = Stack(folder, default_ports=False)
    stack.up()
    return Addresses(stack.kafka.address, stack.postgres.url)


def tables_for(servers, prefix="slateloop"):
    return {
        "kafka": {"bootstrap": servers.kafka, "prefix": prefix},
        "database": {"url": servers.database_url},
    }


@contextmanager
def own_tables(servers):
    """Configuration tables with a new topic prefix and a new database. All under them is deleted after."""
    name = f"test{uuid.uuid4().hex[:12]}"
    url = make_url(servers.database_url).set(database=name).render_as_string(hide_password=False)
    _execute(servers.database_url, f"CREATE DATABASE {name}")
    try:
        yield tables_for(Addresses(servers.kafka, url), name)
    finally:
        _execute(servers.database_url, f"DROP DATABASE {name} WITH (FORCE)")
        admin = AdminClient({"bootstrap.servers": servers.kafka})
        if topics := [topic for topic in admin.list_topics(timeout=60).topics if topic.startswith(name)]:
            for deletion in admin.delete_topics(topics).values():
                deletion.result()


def write_config(path, tables):
    """Saves `tables` as a file for `--config`."""
    path.write_text("".join(f"{key} = {_toml(value)}\n" for key, value in tables.items()), encoding="utf-8")
    return path


def _toml(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_toml(key)} = {_toml(inner)}" for key, inner in value.items()) + "}"
    return json.dumps(value, ensure_ascii=False, default=os.fspath)


def _execute(url, statement):
    with psycopg.connect(url, autocommit=True) as connection:
        connection.execute(statement)
