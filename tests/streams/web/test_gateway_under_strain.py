"""What the gateway and a decider do when a decision is late or too large."""

import threading
from concurrent.futures import ThreadPoolExecutor

from infra.kafka import listener, publisher
from streams.web.gateway import idempotency
from tests.support.gateway import call, rank
from tests.support.history import worker_on_thread
from tests.support.live import Live
from tests.support.waiting import wait_until
from tests.support.web import serving

SETTINGS = {"policies": {"main": {"kind": "uniform"}}}


def test_a_decision_that_kafka_took_is_never_refused(embedded_tables, tmp_path, monkeypatch):
    hearing, record_of = threading.Event(), listener.record_of
    monkeypatch.setattr(listener, "record_of", lambda message: hearing.wait(60) and record_of(message))
    with (
        Live(tmp_path, embedded_tables, SETTINGS, {"serve": {"timeout": "2s"}}) as live,
        serving(live.config) as url,
        ThreadPoolExecutor(100) as callers,
    ):
        bodies = [{"request_id": f"r{n}", "candidates": ["a"]} for n in range(100)]
        statuses = [status for status, _ in callers.map(lambda body: call(url, "/v1/rank", body), bodies)]
        hearing.set()
        answered = {
            body["request_id"] for body, status in zip(bodies, statuses, strict=True) if status == 200
        }
        assert answered == {each["request_id"] for each in live.read("decisions")} != set()


def test_a_prompt_retry_needs_no_connection_of_its_own(embedded_tables, tmp_path, monkeypatch):
    monkeypatch.delattr(idempotency, "scan")
    with Live(tmp_path, embedded_tables, SETTINGS) as live, serving(live.config) as url:
        assert rank(url, "r", candidates=["a"]) == rank(url, "r", candidates=["b"])


def test_a_decision_too_large_to_send_is_a_dead_letter_or_a_413(embedded_tables, tmp_path, monkeypatch):
    large = {"type": "request", "request_id": "large", "size": 1000, "candidates": list(range(1000))}
    with Live(tmp_path, embedded_tables, SETTINGS) as live:
        monkeypatch.setattr(publisher, "MESSAGE_BYTES", 200_000)
        live.send(large, {"type": "request", "request_id": "next"}, key=lambda _: "one")
        worker_on_thread(live, ["decide"])
        [letter] = wait_until(lambda: live.read("dead-letters"), "the dead letter", 30)
        assert letter["reason"].startswith("size:")
        [decision] = wait_until(lambda: live.read("decisions"), "the next decision")
        assert decision["request_id"] == "next"
        with serving(live.config) as url:
            status, answer = call(url, "/v1/rank", large)
            assert (status, answer["error"][:5]) == (413, "size:")
