"""How often each tag was given to an item, or by a user, in a row of fixed size."""

from typing import Any

import numpy as np

from policy.state import Table

# A row keeps its commonest tags. A newcomer starts from 1 in the place of the rarest, so a count is
# never too high, and withdrawing a tag always brings it to zero.
ITEM_SLOTS = 50
USER_SLOTS = 32
CATALOGUE_SLOTS = 32  # of an item's


def blank_slots(slots: int) -> dict[str, Any]:
    """Slots run from the latest used to the longest unused, and then the free ones."""
    return {"ids": np.zeros(slots, np.uint64), "uses": np.zeros(slots, np.uint32)}


def take_slot(table: Table, row: int, tag: int) -> None:
    """Brings `tag` to the row's first slot, and makes room for it if it is new."""
    ids, uses = table["ids"][row], table["uses"][row]
    columns = [ids, uses]
    worth = uses + (ids > 0).astype(float)
    if table.entity == "item":
        columns.append(table["spellings"][row])
        worth[columns[-1] > 0] = np.inf
    known = ids.tolist()
    slot = known.index(tag) if tag in known else len(known) - 1 - int(worth[::-1].argmin())
    for column in columns:
        kept = column[slot] if known[slot] == tag else 0
        column[1 : slot + 1] = column[:slot]
        column[0] = kept
    ids[0] = tag


def count(table: Table, key: str, tag: int, change: int) -> None:
    row = table.find(key)
    if change <= 0 and tag not in table["ids"][row].tolist():
        return
    row = table.touch(key)
    take_slot(table, row, tag)
    table["uses"][row, 0] = max(0, int(table["uses"][row, 0]) + change)
    tidy(table, key, row)


def tidy(table: Table, key: str, row: int) -> None:
    """Frees the slots that hold nothing, and drops a row without any other."""
    held = table["uses"][row] > 0
    if table.entity == "item":
        held |= table["spellings"][row] > 0
    table["ids"][row, ~held] = 0
    if not held.any():
        table.drop(key)
