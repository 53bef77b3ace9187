"""How often each tag was given to an item, or by a user, in a row of fixed size.

A full row gives its rarest tag's slot to a newcomer, which starts from nothing. So a count is never too
high, and a tag that everyone withdraws always comes to zero. It then keeps its slot until that is needed,
as a mark that it must not be suggested there.
"""

import numpy as np

from policy.state import State, Table

USER_SLOTS = 32
ITEM_SLOTS = 50
CATALOGUE_SLOTS = 32  # of an item's


def user_counts(state: State) -> Table:
    slots = {"ids": np.zeros(USER_SLOTS, np.uint64), "uses": np.zeros(USER_SLOTS, np.uint32)}
    return state.table("cloud_users", "user", slots | {"total": 0})


def item_counts(state: State) -> Table:
    """`spellings` is set in the slots of catalogue tags, and `listed` counts those."""
    slots = {"ids": np.zeros(ITEM_SLOTS, np.uint64), "uses": np.zeros(ITEM_SLOTS, np.uint32)}
    catalogue = {"spellings": np.zeros(ITEM_SLOTS, np.uint32), "listed": 0}
    return state.table("cloud_items", "item", slots | catalogue, pinned="listed")


def to_front(table: Table, row: int, tag: int) -> None:
    """Brings `tag` to the row's first slot. Among equally rare tags, the last one loses its slot."""
    columns = _slot_columns(table)
    known = table["ids"][row].tolist()
    if tag in known:
        slot = known.index(tag)
    elif not known[-1]:
        slot = known.index(0)
    else:
        worth = table["uses"][row]
        if "spellings" in columns:
            worth = np.where(table["spellings"][row], np.inf, worth)
        slot = len(known) - 1 - int(np.argmin(np.flip(worth)))
    for column in columns:
        values = table[column][row]
        kept = values[slot] if known[slot] == tag else 0
        values[1 : slot + 1] = values[:slot]
        values[0] = kept
    table["ids"][row, 0] = tag


def count(table: Table, key: str, tag: int, change: int) -> None:
    if change > 0 or tag in table["ids"][table.find(key)].tolist():
        row = table.touch(key)
        to_front(table, row, tag)
        table["uses"][row, 0] = max(0, int(table["uses"][row, 0]) + change)


def free(table: Table, key: str, tags: list[int]) -> None:
    """Frees those of these tags' slots that hold nothing, and drops the row if no other is left."""
    row, columns = table.find(key), _slot_columns(table)
    if not row or not tags:
        return
    ids = table["ids"][table.touch(key)]
    kept = (ids > 0) & ~np.isin(ids, np.array(tags, np.uint64), kind="sort")
    for column in columns[1:]:
        kept |= table[column][row] > 0
    for column in columns:
        values = table[column][row]
        values[:] = np.pad(values[kept], (0, len(kept) - kept.sum()))
    if not kept.any():
        table.drop(key)


def _slot_columns(table: Table) -> tuple[str, ...]:
    return ("ids", "uses", "spellings") if table.entity == "item" else ("ids", "uses")
