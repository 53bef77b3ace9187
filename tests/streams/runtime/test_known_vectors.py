"""Items' vectors are stored by reference, and every reader of the log gets what the decision saw."""

from contextlib import closing, suppress
from functools import partial

import pytest

from infra.store.database import DatabaseDown
from infra.store.item_vectors import add_vectors, last_uses, load_vectors, note_uses, purge_vectors
from schemas.errors import UserError
from schemas.log import DecisionRecord, Observation, Step, encode
from schemas.timing import IDS_KEPT, VECTOR_USE_NOTED
from streams.runtime.known_vectors import KnownVectors
from streams.stages import vector_references
from streams.stages.learn import LogCursor
from streams.stages.vector_references import by_reference
from tests.support.mixed_events import START
from tests.support.shards import WALL, Installation, click, decision


@pytest.fixture
def live(real_tables):
    with closing(Installation(real_tables, "live")) as installation:
        yield installation


def describe(live, shelf):
    """Changes the item i0, and gives its new vector."""
    event = {"type": "item", "item_id": "i0", "features": {"shelf": shelf}, "time": START}
    [item] = live.run_alone(Step("featurize", WALL), live.records(0, [event]))
    [vector] = item.vectors.values()
    return vector


def seen_vectors(records, cursor):
    entries = [entry for record in records for entry in cursor.take(encode(record)).entries]
    return {
        each.request_id: items
        for each in entries
        if isinstance(each, Observation)
        for _, items in each.vectors.values()
    }


def test_an_outcome_has_the_vector_that_its_decision_saw_which_the_log_spells_out_once(live):
    first = describe(live, "a")
    live.run(0, [decision("r1")])
    live.run(1, [decision("r2")])
    second = describe(live, "b")
    live.run(0, [decision("r3")], START + 100)
    live.run(1, clock=START + 100)
    assert first != second
    assert [vector for record in live.log() for vector in record.vectors.values()] == [first, second]
    assert seen_vectors(live.log(), LogCursor()) == {"r1": first, "r2": first, "r3": second}


def test_a_reader_that_begins_later_or_has_forgotten_asks_the_database(live, monkeypatch):
    vector = describe(live, "a")
    live.run(0, [decision("r")])
    live.run(0, [click(request_id="r")])
    load = partial(load_vectors, live.database)
    assert seen_vectors(live.log()[-1:], LogCursor(0, load)) == {"r": vector}
    monkeypatch.setattr(vector_references, "_MOST_HELD_BYTES", 0)
    assert seen_vectors(live.log(), LogCursor(0, load)) == {"r": vector}
    with pytest.raises(UserError, match="refers to vectors that the database does not have"):
        seen_vectors(live.log()[-1:], LogCursor())


def purged(live, log_begins_at):
    with live.database.write() as connection:
        connection.exec_driver_sql("SET LOCAL lock_timeout = '5ms'")
        return purge_vectors(connection, log_begins_at)


@pytest.mark.parametrize(("history", "kept"), [(None, VECTOR_USE_NOTED), (60, 60)])
def test_a_vector_is_purged_once_neither_the_log_nor_a_slate_can_refer_to_it(live, history, kept):
    live.steps.known_vectors, later = KnownVectors(history), WALL + 3 * kept
    live.run(0, [decision("r", user_id="ann")])
    # An erasure rewrites the slate, which still refers to its vector.
    erasure = {"type": "user", "user_id": "ann", "removed": True, "time": START + 1}
    live.run_alone(Step("featurize", later), live.records(0, [erasure]))
    assert purged(live, later) == 0
    # Its window closes long after, and the slate is swept.
    live.wall = later = later + IDS_KEPT
    live.run(0, clock=START + 10_000)
    assert [purged(live, later + kept), purged(live, later + kept + 1)] == [0, 1]


def test_a_vector_that_a_transaction_has_found_is_not_purged_under_it(live):
    live.run(0, [decision("r1")])
    live.wall = later = WALL + 3 * VECTOR_USE_NOTED
    with live.database.write() as connection:
        connection.exec_driver_sql("DELETE FROM slates; DELETE FROM windows")
    commit = live.begin(0, [decision("r2")])
    with suppress(DatabaseDown):  # it gave up waiting
        purged(live, later)
    assert (commit(), purged(live, later)) == (True, 0)
    live.run(0, clock=START + 100)
    cursor = LogCursor(0, partial(load_vectors, live.database))
    assert seen_vectors(live.log()[-1:], cursor).keys() == {"r2"}


def test_a_worker_on_a_shorter_history_never_takes_back_what_another_has_noted(live):
    with live.database.write() as connection:
        add_vectors(connection, {b"v": b"1234"}, 9.0)
        add_vectors(connection, {b"v": b"1234"}, 8.0)
        note_uses(connection, [b"v"], 7.0)
        assert last_uses(connection, [b"v"]) == {b"v": 9.0}


@pytest.mark.parametrize("size", [18, 33])
def test_damaged_vectors_in_a_trace_do_not_pass_for_references(size):
    shown = DecisionRecord("r", "u", "main", 0.0, ["a", "b"], [1, 2], {"set": (b"", bytes(size))})
    assert by_reference(shown, {}).vectors == {"set": (b"", b"")}
