"""`replay --into` while a worker runs and windows are open."""

import logging

import numpy as np
import pytest
from confluent_kafka import TopicPartition
from confluent_kafka.admin import AdminClient

from schemas.errors import UserError
from streams.features.binding import bind_feature_sets
from streams.log.reader import log_span
from streams.loop import Loop
from streams.offline.pipe import run_records
from streams.offline.replay.run import Plan, replay_files, replay_topics
from streams.servers import connect
from streams.settings import check_config
from tests.support.history import (
    HOUR,
    SETTINGS,
    SLATE,
    Shop,
    as_records,
    at,
    reconfigure,
    stored_model,
    totals,
    wait_learned,
    worker_on_thread,
)
from tests.support.live import Live, merged

SHADOW = {"kind": "linucb", "share": 0}
POLICIES = {"main": {"kind": "linucb"}, "until": SHADOW, "joined": SHADOW, "filed": SHADOW}


def sums(model):
    table = model.state.tables["joint"]
    return np.concatenate([table["gram"][table.read()], table["moment"][table.read()]])


def tag_uses(model):
    table = model.state.tables["cloud_tags"]
    return {key: int(table["uses"][row]) for key, row in table.index.items()}


def test_each_mode_goes_live_with_nothing_learned_twice_or_missed(real_tables, tmp_path, caplog):
    shop = Shop(requests=False)
    older = shop.more(30)
    older_clicks, shop.clicks = len(shop.clicks), []
    shop.silence()
    first_visit = shop.visits
    # The whole history is sent at once, so the log has this change before any outcome.
    moved = {
        "type": "item",
        "item_id": "i1",
        "features": {"shelf": "attic"},
        "time": at(first_visit + 20) + 1,
    }
    early, rest = shop.more(60), shop.more(30)
    # Clicks on closed and on open slates are still to come when the replays run.
    now = at(first_visit + 60)
    early, rest = (
        [each for each in early if each["time"] < now],
        [each for each in early if each["time"] >= now] + rest,
    )
    rest.append(shop.silence())
    with Live(tmp_path, real_tables, SETTINGS, {"policies": POLICIES}) as live:
        stop_worker = worker_on_thread(live)
        live.send(*shop.catalogue(), moved, key=lambda event: event.get("item_id"))
        live.caught_up()
        live.send(*early)
        live.wait_for(
            lambda status: status["lag"] == 0 and 0 < status["open_slates"] < 9, "most windows to close"
        )

        replay_topics(live.servers, Plan(into="until", until=at(first_visit + 30)))
        replay_topics(live.servers, Plan(into="joined", window=60, late=8 * HOUR))
        replay_files(live.config, Plan(into="filed"), as_records(shop.catalogue() + older))
        wider = merged(live.tables, {"policies": {"wider": SHADOW}, "features": {"item_size": 40}})
        with connect(check_config(wider)) as servers:
            with pytest.raises(UserError, match="leave out --until"):
                replay_topics(servers, Plan(into="wider", until=now))
            replay_topics(servers, Plan(into="wider"))

        # The worker knows nothing of the new set, and its outcomes must have vectors in it all the same.
        live.send(*rest)
        wait_learned(live, "main", 90 * SLATE, len(shop.clicks))
        stop_worker()
        reconfigure(live, wider)
        worker_on_thread(live, ["learn"])
        policies = wait_learned(live, "wider", 90 * SLATE, len(shop.clicks))["policies"]

        main = stored_model(live, "main")
        for name in ("until", "joined"):
            assert totals(policies[name]) == totals(policies["main"])
            assert tag_uses(stored_model(live, name)) == tag_uses(main)
        assert totals(policies["filed"]) == (120 * SLATE, older_clicks + len(shop.clicks))
        loop = Loop(live.config, bind_feature_sets(live.config, live.servers.database))
        in_order = sorted([*shop.catalogue(), moved, *early, *rest], key=lambda event: event["time"])
        list(run_records(loop, live.config, as_records(in_order)))
        # The live join gave all these decisions the item as it is now. Vectors that a replay makes are of their time.
        for name, peer in {
            "until": main,
            "joined": loop.models["joined"],
            "wider": loop.models["wider"],
        }.items():
            np.testing.assert_allclose(sums(stored_model(live, name)), sums(peer), atol=1e-9)
        assert not np.allclose(sums(main), sums(loop.models["main"]))

        with connect(live.config) as servers:
            assert replay_topics(servers, Plan())["policies"] == live.status()["policies"]
            admin = AdminClient({"bootstrap.servers": live.config.kafka.bootstrap})
            [cut] = admin.delete_records([TopicPartition(*servers.log, log_span(servers)[1] - 1)]).values()
            cut.result()
            with caplog.at_level(logging.WARNING):
                report = replay_topics(servers, Plan(policies=("main",)))
        assert "Retention has cut the log" in caplog.text
        assert report["matches_live"] == {"main": False}
