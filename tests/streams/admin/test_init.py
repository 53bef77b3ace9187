"""A database and topics that do not belong together are refused, with a way out that works."""

import json
import re

import pytest
from confluent_kafka import TopicPartition
from confluent_kafka.admin import AdminClient
from msgspec.structs import replace

from infra.kafka.cluster import Cluster, TopicDescription
from infra.kafka.publisher import Publisher
from schemas.errors import UserError
from schemas.log import LOG_FORMAT, TRACE_HEADER, LogRecord, Observation, encode
from schemas.records import Record
from streams.admin.init import initialize
from streams.admin.topic_checks import faults_of
from streams.admin.topic_specs import topic_specs
from streams.admin.topics.sending import Sender
from streams.servers import connect
from streams.settings import check_config
from tests.support.history import worker_on_thread
from tests.support.live import Live, merged
from tests.support.waiting import wait_until

TABLES = {"kafka": {"partitions": 1}, "join": {"window": "500ms"}, "policies": {"main": {"kind": "ucb1"}}}


def request(request_id, **fields):
    return {"type": "request", "request_id": request_id, "candidates": ["a"], **fields}


def test_init_is_safe_to_repeat_and_refuses_what_the_stored_model_cannot_be(real_tables):
    def init(*layers):
        return initialize(check_config(merged(real_tables, *layers)))

    assert (len(init()), init()) == (9, [])
    with pytest.raises(UserError, match=r"another size.*new name"):
        init({"policies": {"main": {"dimension": 3}}})
    with pytest.raises(UserError, match=r"is of kind o3ers.*new name"):
        init({"policies": {"main": {"kind": "linucb"}}})
    with pytest.raises(UserError, match=r"belongs to other topics.*schema"):
        init({"kafka": {"prefix": real_tables["kafka"]["prefix"] + "-other"}})


def test_lost_records_and_recreated_topics_are_refused_until_they_are_accepted(real_tables, tmp_path):
    with Live(tmp_path, real_tables, TABLES, {"slate": {"max_request_age": "1h"}}) as live:
        worker = live.start_worker()
        live.send(request("first"), request("stale", time=1))
        assert live.settled()["skipped_requests"] == 1
        live.stop_worker(worker)

        live.send({"type": "click", "request_id": "first", "item_id": "a"})
        admin = AdminClient({"bootstrap.servers": live.config.kafka.bootstrap})
        for deletion in admin.delete_records(
            [TopicPartition(live.config.kafka.topic("clicks"), 0, 1)]
        ).values():
            deletion.result()
        with pytest.raises(UserError, match=r"join needs offset 0 of .*clicks.*--accept-topics"):
            initialize(live.config)

        remade = live.servers.topics("requests", "log")
        live.servers.cluster.delete_topics(remade)
        wait_until(lambda: not live.servers.cluster.partition_counts().keys() & remade, "the topics to go")
        with pytest.raises(UserError, match=r"requests, .*log: made anew.*--accept-topics"):
            initialize(live.config)

        live.send_bytes("tags", b"{}")
        initialize(live.config, accept_topics=True)
        live.start_worker()
        live.send(*(request(number) for number in range(3)))
        status = live.wait_for(
            lambda status: status["policies"]["main"]["impressions"] >= 4, "the loop to go on"
        )
        assert (status["policies"]["main"]["impressions"], status["counts"]["dead_letters"]) == (4, 1)


def test_a_gap_in_the_log_stops_the_learner_until_it_is_accepted(real_tables, tmp_path):
    with Live(tmp_path, real_tables, TABLES) as live:
        for sequence in (1, 3, 4):
            seen = Observation(f"r{sequence}", None, "main", "click", 1.0, 1.0, ["a"], [1], [sequence])
            live.send_bytes("log", encode(LogRecord(LOG_FORMAT, sequence, [seen])))
        stopped = live.start_worker("--roles", "learn")
        assert stopped.wait(90) == 2
        assert "lacks records 2 to 2" in stopped.log.read_text()
        initialize(live.config, accept_topics=True)
        live.start_worker("--roles", "learn")
        assert live.caught_up()["policies"]["main"]["reward"] in (3 + 4, 1 + 3 + 4)


def remake(live, streams, records_of):
    """Deletes the topics and makes them again, each with the records that `records_of` gives for its old ones."""
    old = {stream: live.records(stream) for stream in streams}
    names = live.servers.topics(*streams)
    live.servers.cluster.delete_topics(names)
    wait_until(lambda: not live.servers.cluster.partition_counts().keys() & names, "the topics to go")
    with pytest.raises(UserError, match="--accept-topics"):
        initialize(live.config)
    publisher = Publisher(live.config.kafka)
    for stream, records in old.items():
        for record in records_of(records):
            headers = {TRACE_HEADER: record.trace} if record.trace else None
            publisher.send(stream, record.key, record.value, headers=headers, timestamp=record.timestamp)
    publisher.flush(60)
    initialize(live.config, accept_topics=True)


def test_offsets_are_kept_when_topics_get_new_ids_and_keep_their_records(real_tables, tmp_path):
    with Live(tmp_path, real_tables, TABLES) as live:
        stop = worker_on_thread(live)
        live.send(*(request(number) for number in range(6)), {"type": "item", "item_id": "a"})
        live.send({"type": "click", "request_id": 0, "item_id": "a"})
        wait_until(lambda: live.settled()["policies"]["main"]["impressions"] == 6, "six impressions")
        stop()
        before = live.status()

        def with_new_timestamps(records):
            return [replace(record, timestamp=None) for record in records]

        remake(live, ["requests", "decisions", "clicks"], list)
        assert live.status() == before
        remake(live, ["items", "requests", "decisions", "clicks", "log"], with_new_timestamps)
        assert live.status() == before

        def as_many_others(records):
            return [Record("", 0, 0, json.dumps(request(f"new{n}")).encode()) for n in range(len(records))]

        remake(live, ["requests"], as_many_others)
        assert live.status()["stages"] == before["stages"] | {"decide": 6}


def test_init_warns_of_each_topic_setting_that_would_lose_records(real_tables, caplog):
    config = check_config(merged(real_tables, {"kafka": {"partitions": 1}}))
    unfit = {
        "items": {"retention.ms": "604800000"},
        "users": {"retention.bytes": "1000000"},
        "clicks": {"cleanup.policy": "compact"},
        "decisions": {"max.message.bytes": "1048588"},
    }
    specs = {spec.name: spec for spec in topic_specs(config)}
    for stream, settings in unfit.items():
        name = config.kafka.topic(stream)
        Cluster(config.kafka).create_topic(name, 1, specs[name].settings | settings)
    initialize(config)

    warned = re.findall(r"The topic \w+\.(\S+) has (\S+)=(\S+), so", caplog.text)
    assert {stream: {key: value} for stream, key, value in warned} == unfit
    log = config.kafka.topic("log")
    assert specs[log].settings["retention.bytes"] == "-1"


@pytest.mark.parametrize(
    ("replicas", "brokers", "configured", "in_sync", "fault"),
    [
        (1, 1, None, 1, None),
        (3, 3, None, 2, None),
        (1, 3, None, 1, "replication factor of 1"),
        (2, 3, 3, 1, "replication factor of 2"),
        (1, 1, None, 2, "refuses every record"),
    ],
)
def test_too_few_replicas_are_a_fault(replicas, brokers, configured, in_sync, fault):
    spec = topic_specs(check_config({}))[0]
    topic = TopicDescription({"min.insync.replicas": str(in_sync)}, replicas, brokers)
    assert [fault in each for each in faults_of(topic, spec, configured)] == ([True] if fault else [])


def test_sending_before_init_makes_no_topic_where_the_broker_would(embedded_tables):
    config = check_config(embedded_tables)
    with connect(config, set_up=False) as servers:
        with pytest.raises(UserError, match="run `slateloop init`"):
            Sender(servers, print).send([Record("file", None, 1, b'{"type": "item", "item_id": "a"}')])
        assert servers.cluster.partition_counts() == {}
