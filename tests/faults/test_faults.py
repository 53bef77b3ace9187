"""Guarantees 1 to 3 through faults, against the sender's own count.

By default each kind of fault happens once. `SLATELOOP_FAULTS=100 SLATELOOP_FAULT_SEED=7 pytest -s tests/faults`
is the long form.
"""

import os
import random
import time
from collections import Counter
from contextlib import closing, contextmanager

import pytest
from confluent_kafka import Consumer, TopicPartition

from infra.kafka.settings import reader_settings
from infra.stack.embedded import Addresses
from infra.stack.local import Stack
from infra.store.models import live_models, load_model
from policy.model import Model
from schemas.log import Interaction, Item, Tagging
from streams.log.reader import log_span
from streams.offline.replay.run import Plan, replay_topics
from streams.stages.learn import LogCursor
from tests.support.chaos import Chaos
from tests.support.distance import distant
from tests.support.live import Live
from tests.support.servers import require_stack, tables_for
from tests.support.traffic import SLATE, Traffic, at_rest, check_outcomes
from tests.support.waiting import in_the_background, wait_until

FAULTS = int(os.environ.get("SLATELOOP_FAULTS", "0"))
SEED = int(os.environ.get("SLATELOOP_FAULT_SEED", "1"))
# A backup is restored within this many seconds of being taken.
HISTORY = int(os.environ.get("SLATELOOP_FAULT_HISTORY", "60"))
TABLES = {
    "kafka": {"partitions": 3},
    "slate": {"size": SLATE},
    "join": {"window": "2s", "late": "1h"},
    "worker": {"session_timeout": "3s", "snapshot_every": "10s", "flush_every": "5s"},
    "retention": {"history": HISTORY, "dead_letters": "forever"},
    "policies": {"main": {"kind": "o3ers", "epsilon": 0.05}},
}


@pytest.fixture
def stack(tmp_path):
    require_stack()
    stack = Stack(tmp_path / "stack", default_ports=False)
    stack.up()
    yield stack
    stack.kafka.kill()
    stack.postgres.kill()


@pytest.mark.timeout(900 + 120 * FAULTS)
def test_nothing_is_lost_or_doubled(stack, tmp_path):
    rng = random.Random(SEED)
    with (
        distant(Addresses(stack.kafka.address, stack.postgres.url), round_trip=0) as network,
        Live(tmp_path, tables_for(network.addresses), TABLES) as live,
    ):
        whole_log = live.enter_context(copy_of_the_log(live.config))
        traffic = Traffic(live.config, SEED, one_users_slates=20_000 if FAULTS else 1000)
        chaos = Chaos(live, stack, network, traffic, rng)
        names = []
        while len(names) < max(FAULTS, 1):
            names += rng.sample(sorted(chaos.faults), len(chaos.faults))
        # The first cut has to wait for the history to pass, which it does during the other faults.
        names.append(names.pop(names.index("a cut of the log")))
        traffic.start()
        chaos.await_progress()
        for number, name in enumerate(names[: FAULTS or None], 1):
            began = time.monotonic()
            chaos.faults[name]()
            chaos.await_progress()
            print(f"fault {number}: {name}; going again after {time.monotonic() - began:.1f} s", flush=True)
        traffic.finish()
        live.servers.database.close()
        status = chaos.until(lambda: at_rest(live.status()), "all windows to close")
        print(f"{len(traffic.rewards) // SLATE} requests, {len(live.workers)} workers: {status}")

        learned = status["policies"]["main"]
        assert (learned["impressions"], learned["reward"]) == (
            len(traffic.rewards),
            sum(traffic.rewards.values()),
        )
        assert status["counts"]["orphans"] == traffic.orphans
        assert len({letter["id"] for letter in live.read("dead-letters")}) == traffic.orphans + traffic.bad
        check_outcomes(live, traffic)
        check_fold(live, traffic, learned["checksum"], whole_log)
        assert log_span(live.servers)[0] > 0
        assert replay_topics(live.servers, Plan())["matches_live"] == {"main": True}


@contextmanager
def copy_of_the_log(config):
    """Gives a list that gains each record of the log, before retention cuts it."""
    records = []
    settings = reader_settings(config.kafka) | {"auto.offset.reset": "error", "reconnect.backoff.max.ms": 500}

    def copy(stopping):
        with closing(Consumer(settings)) as consumer:
            consumer.assign([TopicPartition(config.kafka.topic("log"), 0, 0)])
            while not stopping.is_set():
                records.extend(each for each in consumer.consume(100, 0.2) if not each.error())

    with in_the_background(copy):
        yield records


def check_fold(live, traffic, checksum, whole_log):
    """The rows in the database, and a fresh fold of the log, both have the live checksum."""
    with live.servers.database.write(repeatable=True) as connection:
        stored = live_models(connection)["main"]
        assert load_model(connection, stored).checksum == checksum
    model, cursor, kinds = Model(stored.model_spec), LogCursor(), Counter()
    wait_until(lambda: whole_log[-1].offset() + 1 >= stored.next_offset, "the copy of the log")
    for raw in whole_log:
        for entry in record.entries if (record := cursor.take(raw.value())) else ():
            model.apply(entry)
            kinds[type(entry)] += not (isinstance(entry, Item) and entry.implied)
    model.state.checkpoint()
    assert (model.checksum, kinds[Tagging], kinds[Item]) == (checksum, traffic.tags, traffic.item_events)
    assert kinds[Interaction] == traffic.organic + sum(map(bool, traffic.rewards.values()))
