from dataclasses import replace

import pytest

from infra.store.database import Database
from infra.store.migrate import migrate
from infra.store.models import StoredModel, add_rows, count_rows, insert_model, live_models
from infra.store.snapshots import overwrite, snapshots
from policy.base import Sizes
from policy.model import Model, ModelSpec
from schemas.log import Item
from streams.models import snapshots as scheduling
from streams.models.generations import Superseded, change_spec
from streams.settings import check_config

SPEC = ModelSpec(kind="uniform", parameters={}, features="default@1", sizes=Sizes(8, 8))


@pytest.fixture
def database(tmp_path):
    database = Database(check_config({"database": {"url": f"sqlite:///{tmp_path}/db"}}).database)
    migrate(database)
    model = Model(SPEC)
    model.apply(Item("i", 0, 1.0, 1.0, tags=["red"]))
    with database.write() as connection:
        add_rows(connection, insert_model(connection, StoredModel.blank("main", model)), model.state.rows())
    yield database
    database.close()


def live(database):
    with database.read() as connection:
        return live_models(connection)["main"]


def test_snapshots_follow_the_schedule_and_the_oldest_go(database, monkeypatch):
    now = 0.0
    monkeypatch.setattr(scheduling.time, "time", lambda: now)
    keeping = scheduling.SnapshotScheduler(
        database, check_config({"worker": {"snapshot_every": 10, "keep_snapshots": 2}}).worker, "main"
    )
    scheduling.take_snapshot(database, live(database), "by hand", pinned=True)
    change_spec(database, live(database), SPEC.skipping((1, 2)), "new parameters")
    for now in range(5, 100, 5):
        with database.write() as connection:
            # Nothing is learned after 60.
            overwrite(connection, replace(live_models(connection)["main"], sequence=min(now, 60)))
        keeping.keep()
    with database.read() as connection:
        kept = snapshots(connection)
        with_rows = [each for each in range(100) if count_rows(connection, each, "cloud_items")]
    assert [(each.note, each.sequence) for each in kept] == [
        ("by hand", 0),
        ("new parameters", 0),
        ("scheduled", 50),
        ("scheduled", 60),
    ]
    assert with_rows == sorted(each.id for each in (*kept, live(database)))


def test_of_two_changes_at_once_the_second_leaves_no_trace(database):
    before = live(database)
    with database.write() as connection:
        overwrite(connection, replace(before, generation=2))
    with pytest.raises(Superseded):
        change_spec(database, before, SPEC, "new parameters")
    with database.read() as connection:
        assert not snapshots(connection)
