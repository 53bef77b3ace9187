"""Images and versions of feature sets, with real workers."""

import json
import time
from dataclasses import replace

import numpy as np
import pytest

from benchmarks.image_flowers import TABLES, Audience
from infra.store import catalog
from schemas.errors import UserError
from schemas.log import decode_trace
from streams.features.binding import bind_feature_sets
from streams.worker import Worker
from tests.support.feature_commands import run
from tests.support.image_host import image_host
from tests.support.live import Live
from tests.support.pictures import COLOURS, image_table, picture, saved
from tests.support.waiting import wait_until


def test_new_items_reach_those_who_like_their_look(real_tables, tmp_path, torch):
    photos = {name: [f"{name}-{n}.jpg" for n in range(16)] for name in COLOURS}
    for name, files in photos.items():
        for seed, file in enumerate(files):
            picture(seed, COLOURS[name]).save(tmp_path / file)
    with Live(tmp_path, real_tables, TABLES, {"features": {"image": image_table(tmp_path)}}) as live:
        live.wait_ready(live.start_worker())
        audience, chance = Audience(live.servers), 1 / len(COLOURS)
        assert audience.liked_share(photos, 0, images=False) < 2 * chance
        assert audience.liked_share(photos, 0, images=True) >= 2 * chance


def test_requests_are_answered_while_a_backlog_of_images_is_worked_off(any_tables, tmp_path, torch):
    with image_host(saved(picture())) as host:
        image = image_table(tmp_path) | {"hosts": [host.name], "timeout": "5m", "batch_size": 4}
        with Live(tmp_path, any_tables, {"features": {"image": image}}) as live:
            live.start_worker()
            live.send(*({"type": "item", "item_id": n, "image": f"{host.url}/held/{n}"} for n in range(20)))
            wait_until(lambda: host.asked, "a batch of images to be under way")
            assert len(slate_once_full(live, 14)) == 14
            assert live.status()["images"]["pending"] == 20
            host.release.set()
            assert live.caught_up()["images"] == {"pending": 0, "retrying": 0, "failed": 0}
            assert all(item.image_embeddings for item in stored_items(live))


def test_weights_that_cannot_be_loaded_stop_the_worker_at_its_start(any_tables, tmp_path, torch):
    table = image_table(tmp_path)
    with Live(tmp_path, any_tables, {"features": {"image": table}}) as live:
        (tmp_path / table["weights"]).write_text("not weights")
        with pytest.raises(UserError, match=r"features\.image\.weights"):
            Worker(live.config, ["images"]).run()


def test_the_switch_to_a_new_set_goes_from_shadow_to_a_twentieth_to_all(real_tables, tmp_path):
    def policies(share):
        old = {"old": {"kind": "linucb", "share": 1 - share}} if share < 1 else {}
        return {"policies": old | {"new": {"kind": "linucb", "share": share, "features": "shop"}}}

    def item(number):
        return {"type": "item", "item_id": number, "features": {"shelf": "ab"[number % 2]}}

    def visits(stage):
        """Everyone clicks shelf b. Gives the decisions, each with its trace."""
        ids = [f"{stage}-{n}" for n in range(200)]
        now = next(times)
        live.send(
            *(
                {"type": "request", "request_id": each, "user_id": each, "time": now, "size": 1}
                for each in ids
            )
        )
        live.wait_for(lambda status: not status["stages"]["decide"], "the decisions")
        records = [each for each in live.records("decisions") if json.loads(each.value)["request_id"] in ids]
        shown = [decode_trace(record.trace).shown for record in records]
        live.send(
            *(
                {"type": "click", "request_id": each.request_id, "item_id": each.item_ids[0], "time": now + 1}
                for each in shown
                if int(each.item_ids[0]) % 2
            )
        )
        live.settled()
        assert len(shown) == 200
        return shown

    base = [real_tables, {"join": {"window": "2s"}, "worker": {"session_timeout": "6s"}}]
    times = iter(time.time() - 3600 * np.arange(9, 0, -1))
    with Live(tmp_path, *base, {"policies": {"old": {"kind": "linucb"}}}) as live:
        worker, config = live.start_worker(), ("--config", live.config_file)
        live.send(*map(item, range(10)))
        live.caught_up()
        before = {each.item_id: each.vectors["default@1"] for each in stored_items(live)}
        assert json.loads(run("fit", "shop", "--json", *config))["key"] == "shop@1"
        assert json.loads(run("backfill", "shop", "--json", *config))["filled"] == 10
        # This worker has never heard of the new set.
        live.send(item(10), item(11), item(0))
        live.caught_up()
        assert all(any(each.vectors["shop@1"]) for each in stored_items(live))

        served = {}
        for share in (0, 0.05, 1):
            live.stop_worker(worker)
            live.configure(*base, policies(share))
            live.servers = replace(live.servers, config=live.config)  # so that the lag is these policies'
            worker = live.wait_ready(live.start_worker())
            shown = visits(share)
            served[share] = [int(each.item_ids[0]) for each in shown if each.policy == "new"]
            sets = bind_feature_sets(live.config, live.servers.database).values()
            items = {each.item_id: each for each in stored_items(live)}
            for each in shown:
                vectors = {one.key: one.item(items[each.item_ids[0]]).tobytes() for one in sets}
                assert {key: seen[1] for key, seen in each.vectors.items()} == vectors
        assert all(items[item_id].vectors["default@1"] == vector for item_id, vector in before.items())
        assert [len(served[0]), len(served[1])] == [0, 200] and 3 <= len(served[0.05]) <= 20
        # What it learned in the shadow shows in its very first slates.
        assert np.mean(np.array(served[0.05]) % 2) > 0.9

        with pytest.raises(UserError, match="new uses shop@1"):
            run("retire", "shop", *config)
        run("retire", "default@1", *config)
        listed = json.loads(run("list", "--json", *config))["sets"]
        assert {each["key"]: each["state"] for each in listed} == {"default@1": "idle", "shop@1": "filled"}


def stored_items(live):
    with live.servers.database.read() as connection:
        return list(catalog.all_items(connection))


def slate_once_full(live, size):
    """Asks until the decider has seen enough items."""

    def ask():
        live.send({"type": "request", "request_id": str(time.time())})
        return next((each["items"] for each in live.read("decisions") if len(each["items"]) == size), None)

    return wait_until(ask, "a full slate")
