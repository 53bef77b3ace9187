"""A database and topics that do not belong together are refused, with a way out that works."""

import pytest
from confluent_kafka import TopicPartition
from confluent_kafka.admin import AdminClient

from schemas.errors import UserError
from schemas.log import LOG_FORMAT, LogRecord, Observation, encode
from streams.admin.init import initialize
from streams.settings import check_config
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
