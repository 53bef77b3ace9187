import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from policy.candidates import Candidates
from policy.state import UNSEEN, Row, State


def new_table(**options):
    state = State()
    return state, state.table("t", "item", {"count": 7, "vector": np.ones(3, np.float32)}, **options)


def write(table, key, count):
    row = table.touch(key)
    table["count"][row] = count


def test_an_unseen_key_reads_as_blank_and_makes_no_row():
    state, table = new_table()
    assert table.find("a") == table.find(None) == table.read() == UNSEEN
    assert table["count"][UNSEEN] == 7
    assert state.checkpoint() == []


def test_a_new_row_starts_once():
    started = []
    _, table = new_table(start=lambda key, row: started.append((key, row)))
    row = table.touch("a")
    table.touch("a")
    assert started == [("a", row)]


def test_rows_keep_their_values_as_the_table_grows():
    _, table = new_table()
    for n in range(100):
        write(table, str(n), n)
    assert [table["count"][table.find(str(n))] for n in range(100)] == list(range(100))


def test_a_reused_row_holds_nothing_of_its_last_key():
    _, table = new_table()
    write(table, "a", 1)
    row = table.find("a")
    table.drop("a")
    assert table.touch("b") == row
    assert table["count"][row] == 7


def test_a_checkpoint_holds_only_what_changed():
    state, table = new_table()
    for key in "abcd":
        write(table, key, 1)
    state.checkpoint()
    write(table, "a", 2)
    write(table, "b", 1)
    table.drop("c")
    write(table, "fleeting", 1)
    table.drop("fleeting")
    assert state.checkpoint() == [table.row("a"), Row("t", "c", None)]
    assert state.checkpoint() == []


def test_loading_is_no_change_but_caches_hear_of_it():
    (_, source), (state, table) = new_table(), new_table()
    write(source, "a", 1)
    changed, revision = table.watch(), table.revision
    table.load("a", source.row("a").data)
    assert (changed, state.checkpoint()) == ({"a"}, [])
    assert table.revision > revision


def test_idle_keys_come_in_order_without_the_pinned():
    state, table = new_table(pinned="count")
    for key, count in {"z": 0, "pinned": 1, "a": 0, "busy": 0}.items():
        write(table, key, count)
    state.now = 10
    table.touch("busy")
    assert table.idle_since(10) == ["a", "z"]


@given(
    st.lists(
        st.tuples(st.sampled_from(["write", "drop", "save", "list"]), st.sampled_from("abcde")), max_size=60
    )
)
def test_checkpoints_checksums_and_lookups_follow_any_changes(steps):
    (state, table), (restored, _) = new_table(), new_table()
    catalogue, stored = Candidates.of([], np.zeros((5, 1), np.float32)), {}
    for number, (step, key) in enumerate([*steps, ("save", "")]):
        if step == "write":
            write(table, key, number)
        elif step == "drop":
            table.drop(key)
        elif step == "list":
            catalogue.index.add(key)
        else:
            stored |= {row.key: row for row in state.checkpoint()}
        listed = Candidates(catalogue.index, np.arange(len(catalogue.index.ids)), catalogue.all_vectors)
        assert table.lookup(listed).tolist() == [table.find(item) for item in listed.ids()]
    for row in reversed(stored.values()):
        restored.restore(row)
    assert list(restored.rows()) == list(state.rows())
    assert restored.digest == state.digest


def test_the_checksum_tells_whose_row_is_whose():
    digests = set()
    for keys in ("ab", "ba"):
        state, table = new_table()
        for count, key in enumerate(keys):
            write(table, key, count)
        state.checkpoint()
        digests.add(state.digest)
    assert len(digests) == 2
