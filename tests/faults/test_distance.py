"""The loop with Kafka and Postgres 20 ms away."""

import time

import psycopg

from infra.stack.embedded import Addresses
from infra.store.offsets import read_progress
from tests.support.distance import CLOUD, distant
from tests.support.live import Live
from tests.support.servers import tables_for
from tests.support.traffic import SLATE, STEADY_RATE, Traffic


def test_every_stage_moves_on_under_steady_requests_and_nothing_is_lost(real_tables, tmp_path):
    near = Addresses(real_tables["kafka"]["bootstrap"], real_tables["database"]["url"])
    tables = {"slate": {"size": SLATE}, "join": {"window": "1s"}, "policies": {"main": {"kind": "ucb1"}}}
    with (
        distant(near) as network,
        Live(tmp_path, tables_for(network.addresses, real_tables["kafka"]["prefix"]), tables) as live,
    ):
        with psycopg.connect(network.addresses.database_url, autocommit=True) as connection:
            began = time.monotonic()
            connection.execute("SELECT")
            assert time.monotonic() - began >= CLOUD
        [broker] = live.servers.cluster._admin.list_topics(timeout=60).brokers.values()
        assert f"{broker.host}:{broker.port}" == network.addresses.kafka

        live.wait_ready(live.start_worker())
        traffic = Traffic(live.config, seed=1, rate=STEADY_RATE)
        traffic.start()
        live.wait_for(
            lambda status: status["policies"]["main"]["impressions"] > 100 * SLATE, "closed windows", 60
        )
        with live.servers.database.read() as connection:
            assert sum(each.next_offset for each in read_progress(connection, "decide").values()) > 100
        traffic.finish()
        live.wait_for(lambda status: not status["waiting_clicks"], "the orphans' wait to end")
        learned = live.settled()["policies"]["main"]
        assert (learned["impressions"], learned["reward"]) == (
            len(traffic.rewards),
            sum(traffic.rewards.values()),
        )
