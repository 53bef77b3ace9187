"""Producers, topics and databases as platforms really have them."""

import json
import time
import uuid

import psycopg
import pytest
from confluent_kafka import Producer
from confluent_kafka.admin import AdminClient, NewTopic
from sqlalchemy import make_url

from schemas.errors import UserError
from streams.admin.init import initialize
from streams.settings import check_config
from tests.support.live import Live, merged

CODECS = ("gzip", "snappy", "lz4", "zstd")
SETTINGS = {"kafka": {"partitions": 3}, "join": {"window": "1s"}, "policies": {"main": {"kind": "linucb"}}}


def produce(producer, topic, event, **options):
    # Padding, since a batch that would not shrink is sent uncompressed.
    value = options.pop("prefix", b"") + json.dumps(event | {"padding": "x" * 500}).encode()
    producer.produce(topic, value, **options)


def learned(status):
    return status["policies"]["main"]["impressions"], status["policies"]["main"]["reward"]


def test_compressed_prefixed_and_transactional_records_count_once_and_aborted_ones_never(
    real_tables, tmp_path
):
    own = {"kafka": {"compression": "zstd"}, "join": {"rule": "sum"}}
    with Live(tmp_path, real_tables, SETTINGS, own) as live:
        live.start_worker()
        topic, client = live.config.kafka.topic, {"bootstrap.servers": live.config.kafka.bootstrap}
        for codec in CODECS:
            # librdkafka's own partitioner, and keys that have nothing to do with the request.
            producer = Producer(client | {"compression.type": codec})
            for n in range(5):
                request = {"request_id": f"{codec}{n}", "candidates": ["a", "b"]}
                produce(producer, topic("requests"), request, key=f"session-{n}")
                click = {"request_id": f"{codec}{n}", "item_id": "a"}
                produce(producer, topic("clicks"), click, key=bytes([255, n]), prefix=b"\0\0\0\0{")
            assert producer.flush(60) == 0

        producer = Producer(client | {"transactional.id": live.config.kafka.prefix})
        producer.init_transactions(60)
        for name in ("aborted", "committed", "aborted-last"):
            producer.begin_transaction()
            for partition in range(3):
                for stream, event in {
                    "items": {"item_id": name},
                    "requests": {"request_id": f"{name}{partition}", "candidates": ["a"]},
                    "decisions": {"request_id": f"own-{name}{partition}", "items": ["a"]},
                    "clicks": {"request_id": "gzip0", "item_id": "b"},
                    "tags": {"not": "a tag event"},
                }.items():
                    produce(producer, topic(stream), event, partition=partition)
            producer.flush(60)
            (producer.commit_transaction if name == "committed" else producer.abort_transaction)(60)

        live.wait_for(lambda status: learned(status) >= (46, 23), "all to be learned")
        status = live.settled()
        assert learned(status) == (20 * 2 + 3 + 3, 20 + 3)
        assert (status["counts"]["dead_letters"], status["counts"]["duplicates"]) == (3, 0)
        assert {each["item_id"] for each in live.read("items")} == {"committed"}


@pytest.mark.parametrize(("start", "answered"), [("latest", {"new"}), ("an hour ago", {"recent", "new"})])
def test_existing_topics_are_read_from_where_the_configuration_says(real_tables, tmp_path, start, answered):
    prefix, client, now = (
        real_tables["kafka"]["prefix"],
        {"bootstrap.servers": real_tables["kafka"]["bootstrap"]},
        time.time(),
    )
    topics = {"requests": f"{prefix}-page-views", "items": f"{prefix}-products"}
    administrator, producer = AdminClient(client), Producer(client)
    for future in administrator.create_topics([NewTopic(name, 2) for name in topics.values()]).values():
        future.result()
    for name, age in (("old", 7200), ("recent", 60)):
        produce(producer, topics["items"], {"item_id": name}, timestamp=int((now - age) * 1000))
        produce(producer, topics["requests"], {"request_id": name}, timestamp=int((now - age) * 1000))
    assert producer.flush(60) == 0
    kafka = {"topics": topics, "start": start if start == "latest" else now - 3600}
    with Live(tmp_path, real_tables, SETTINGS, {"kafka": kafka}) as live:
        live.send({"type": "request", "request_id": "new"})
        live.start_worker("--roles", "featurize,decide")
        live.wait_for(lambda status: status["stages"]["decide"] == 0, "the requests to be answered")
        # The catalogue is read whole, wherever the rest starts.
        assert {each["request_id"]: len(each["items"]) for each in live.read("decisions")} == dict.fromkeys(
            answered, 2
        )


def test_a_role_that_owns_only_its_schema_is_enough_and_others_tables_are_left_alone(
    real_tables, servers, tmp_path
):
    role, url = f"role{uuid.uuid4().hex[:12]}", real_tables["database"]["url"]
    own = make_url(url).set(username=role, password="p@ss/word").render_as_string(hide_password=False)
    tables = merged(real_tables, SETTINGS, {"database": {"url": own, "schema": "recs"}})
    with psycopg.connect(url, autocommit=True) as owner:
        owner.execute(f"CREATE TABLE items (sku text); CREATE ROLE {role} LOGIN PASSWORD 'p@ss/word'")
        try:
            with pytest.raises(UserError, match="permission denied") as raised:
                initialize(check_config(tables))
            assert "word" not in str(raised.value)
            with pytest.raises(UserError, match=r"database\.schema"):
                initialize(check_config(real_tables))
            owner.execute(f"CREATE SCHEMA recs AUTHORIZATION {role}")
            with Live(tmp_path, tables) as live:
                live.send({"type": "item", "item_id": "a"}, {"type": "request", "request_id": "r"})
                live.start_worker()
                live.wait_for(lambda status: learned(status) == (1, 0), "the slate to be learned")
            assert owner.execute("SELECT item_id FROM recs.items").fetchall() == [("a",)]
            public = owner.execute("SELECT tablename FROM pg_tables WHERE schemaname = 'public'").fetchall()
            assert public == [("items",)]
        finally:
            owner.execute(f"DROP OWNED BY {role} CASCADE; DROP ROLE {role}")
