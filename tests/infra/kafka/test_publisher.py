import threading
from concurrent.futures import ThreadPoolExecutor

from confluent_kafka import Producer

from infra.kafka.publisher import Publisher
from schemas.config.servers import KafkaConfig
from tests.support.waiting import wait_until


def test_a_flush_waits_for_what_came_before_it_and_not_for_a_stream_that_goes_on():
    host = Producer({"test.mock.num.brokers": 1, "test.mock.broker.rtt": 50, "log_level": 3})
    # The mock makes a topic when asked for it, which the publisher never does.
    [broker] = host.list_topics("slateloop.decisions", timeout=30).brokers.values()
    publisher = Publisher(KafkaConfig(bootstrap=f"{broker.host}:{broker.port}"), linger_ms=1)
    sent, delivered, stopping = [], set(), threading.Event()

    def send_steadily():
        while not stopping.wait(0.001):
            number = len(sent)
            publisher.send("decisions", None, b"x", on_delivery=lambda *_, n=number: delivered.add(n))
            sent.append(number)

    with ThreadPoolExecutor(1) as thread:
        thread.submit(send_steadily)
        try:
            for _ in range(5):
                before = set(wait_until(lambda: sent, "a record"))
                publisher.flush(10)
                assert before <= delivered
        finally:
            stopping.set()
    publisher.flush(10)
