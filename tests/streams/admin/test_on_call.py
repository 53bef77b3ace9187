"""Pauses, rollbacks, imports and erasures, while a worker runs."""

import json

import pytest
from typer.testing import CliRunner

from infra.store.models import live_models, load_model
from infra.store.snapshots import snapshots
from schemas.errors import UserError
from streams.admin import model_control
from streams.admin.init import initialize
from streams.admin.model_transfer import export_model, import_model
from streams.cli.model import app
from streams.models.file import read_model_file
from streams.models.snapshots import take_snapshot
from streams.offline.replay.run import Plan, replay_topics
from tests.support.history import (
    SETTINGS,
    SLATE,
    Shop,
    at,
    models_holding,
    reconfigure,
    stored_model,
    totals,
    wait_learned,
    worker_on_thread,
)
from tests.support.live import Live, merged
from tests.support.servers import own_tables
from tests.support.waiting import wait_until


@pytest.fixture(autouse=True)
def _logs_stay_with_pytest(monkeypatch):
    monkeypatch.setattr("streams.cli.logs.start_logging", lambda _: None)


def command(live, *arguments):
    arguments = ["model", *map(str, arguments), "--json", "--config", str(live.config_file)]
    return json.loads(CliRunner().invoke(app, arguments, catch_exceptions=False).stdout)


def assert_replay_is_live(live):
    report = replay_topics(live.servers, Plan())
    assert report["policies"] == live.status()["policies"]
    assert all(report["matches_live"].values())


def joined(live):
    def done(status):
        return status["open_slates"] == status["stages"]["join"] == status["stages"]["featurize"] == 0

    return live.wait_for(
        lambda status: done(status) and not status["stages"]["decide"], "the join to catch up"
    )


def test_bad_hours_are_rolled_back_and_not_learned_again(any_tables, tmp_path):
    shop = Shop()
    with Live(tmp_path, any_tables, SETTINGS, {"policies": {"main": {"kind": "linucb"}}}) as live:
        servers = live.servers
        worker_on_thread(live)
        live.send(*shop.catalogue(), *shop.more(30), shop.silence())
        good = wait_learned(live, "main", 30 * SLATE, len(shop.clicks))["policies"]["main"]
        kept = command(live, "snapshot")
        live.send(*shop.more(10), shop.silence())
        broke_at = at(shop.visits)
        live.send(*shop.more(20, clicks=False), shop.silence())
        wait_learned(live, "main", 60 * SLATE, len(shop.clicks))

        model_control.pause(servers, None)
        new_item = {"type": "item", "item_id": "new", "tags": ["fresh"], "time": at(shop.visits)}
        live.send(new_item, *shop.more(20, clicks=False))
        live.wait_for(
            lambda status: status["open_slates"] and not status["stages"]["join"], "windows to open"
        )
        back = command(live, "rollback", "--since", broke_at)
        assert (back["checksum"], back["paused"], back["note"]) == (
            good["checksum"],
            True,
            f"rollback to {kept['id']}",
        )
        assert_replay_is_live(live)

        def served(status):
            request_id = f"probe-{len(decisions := live.read('decisions'))}"
            live.send({"type": "request", "request_id": request_id, "time": at(shop.visits - 1)})
            return any(each.get("model_version") == back["version"] for each in decisions)

        live.wait_for(served, "a decision by the old model")
        live.wait_for(
            lambda status: status["stages"]["decide"] == status["stages"]["join"] == 0, "the probes"
        )
        # Windows of the bad hours are still open.
        assert live.status()["open_slates"]
        model_control.resume(servers, None, None, None)
        live.send(*shop.more(10), shop.silence())
        wait_learned(live, "main", 50 * SLATE, len(shop.clicks))
        tags = stored_model(live, "main").state.tables["cloud_tags"].index
        assert {"fresh", "mine80", "mine120"} <= tags.keys()
        assert_replay_is_live(live)

        # Without a pause, and with no time given, all since the snapshot is left out.
        model_control.roll_back(servers, None, kept["id"], None)
        wait_learned(live, "main", *totals(good))
        model_control.pause(servers, None)
        clicks = len(shop.clicks)
        live.send(*shop.more(5), shop.silence())
        joined(live)
        model_control.resume(servers, None, None, None, learn_all=True)
        wait_learned(live, "main", 35 * SLATE, good["reward"] + len(shop.clicks) - clicks)
        assert_replay_is_live(live)
        with pytest.raises(UserError, match="is not paused"):
            model_control.resume(servers, None, None, None)
        assert sum(each["live"] for each in command(live, "list")["models"]) == 1


def test_an_erased_user_stays_erased(real_tables, servers, tmp_path):
    shop, file = Shop(), tmp_path / "main.safetensors"
    shadow = {"kind": "o3ers", "share": 0}
    policies = {"main": {"kind": "o3ers"}, "resting": shadow}
    with Live(tmp_path, real_tables, SETTINGS, {"policies": policies | {"retired": shadow}}) as live:
        database = live.servers.database
        stop_worker = worker_on_thread(live)
        live.send(*shop.catalogue(), *shop.more(40), shop.silence())
        wait_learned(live, "main", 40 * SLATE, len(shop.clicks))
        stop_worker()
        # New parameters start a generation, from a snapshot that has the user.
        policies["main"] = {"kind": "o3ers", "alpha": 0.123}
        del live.tables["policies"]
        reconfigure(live, {"policies": policies})
        initialize(live.config)
        worker_on_thread(live)
        kept = take_snapshot(database, model_control.live_model(live.servers, "main"), "by hand", pinned=True)
        export_model(live.servers, kept, file)
        live.send(*shop.more(20), shop.silence())
        before = wait_learned(live, "main", 60 * SLATE, len(shop.clicks))["policies"]["main"]
        assert before["version"].startswith("2.")
        assert_replay_is_live(live)
        model_control.pause(live.servers, "resting")
        assert len(models_holding(live, "u1")) == 5

        live.send({"type": "user", "user_id": "u1", "removed": True, "time": at(shop.visits)})
        wait_until(lambda: not models_holding(live, "u1"), "the user to leave every model")
        assert len(models_holding(live, "u2")) >= 5
        with database.write(repeatable=True) as connection:
            for stored in (*live_models(connection).values(), *snapshots(connection)):
                assert load_model(connection, stored).checksum == stored.checksum

        def has_new_base():
            with database.read() as connection:
                return any(each.note == "for replay" for each in snapshots(connection, "main"))

        wait_until(has_new_base, "a snapshot from after the erasure")
        assert_replay_is_live(live)

        model_control.pause(live.servers, "main")
        assert "u1" in read_model_file(file).model.state.tables["users"].index
        model_control.roll_back(live.servers, "main", kept.id, None)
        assert not models_holding(live, "u1")
        import_model(live.servers, file, None)
        assert not models_holding(live, "u1")
        assert totals(live.status()["policies"]["main"])[0] == 40 * SLATE
        for plan in (Plan(until=at(30)), Plan(until_offset=3), Plan(window=60.0)):
            replay_topics(live.servers, Plan(**vars(plan) | {"into": "main"}))
            assert not models_holding(live, "u1")
        assert "u2" in stored_model(live, "main").state.tables["users"].index

    folder = tmp_path / "elsewhere"
    folder.mkdir()
    with (
        own_tables(servers) as tables,
        Live(folder, merged(tables, {"features": {"item_size": 16}})) as other,
    ):
        with pytest.raises(UserError, match="under a new name"):
            import_model(other.servers, file, None)
        imported = command(other, "import", file, "--into", "guest")
        assert (imported["checksum"], imported["features"]) == (kept.checksum, "default@2")
