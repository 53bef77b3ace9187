"""What each user made of the items that they were shown last, beyond what was expected of them."""

from typing import Any

import numpy as np
from xxhash import xxh32_intdigest

from policy.arrays import Floats, Rows
from policy.bandits.o3ers.layout import CLICK_RATE, SURPRISE
from policy.bandits.parts.forgetting import Forgetting
from policy.base import Feedback, Query
from policy.compiled import kernel
from policy.state import State

_KEPT = 128  # items for each user
_STEPS = 32  # a surprise is kept in this many steps for each typical reward, in one byte
_SLOTS = 4 * _KEPT  # of the hash table that a request's candidates are looked up in


class Surprises:
    """Its term is negative for an item that the user has passed over, and positive for one that they took."""

    def __init__(self, state: State, half_life: float | None) -> None:
        user = {"codes": np.zeros(_KEPT, np.uint32), "surprises": np.zeros(_KEPT, np.int8), "added": 0}
        self._users = state.table("surprises.users", "user", user)
        self._items = state.table("surprises.items", "item", {"code": np.uint32(0)})
        self._state, self._forgetting = state, Forgetting(half_life)

    def fill(self, terms: Floats, query: Query, now: float, rate: float) -> None:
        users, items = self._users, self._items
        if row := users.find(query.user_id):
            step = self._forgetting.kept(users["touched"][row], now) / (_STEPS * rate)
            own = users["codes"][row], users["surprises"][row]
            _look_up(own, items["code"], items.lookup(query.candidates), step, terms[SURPRISE])

    def learn(
        self, terms: Floats, feedback: Feedback, earned: Floats, impressions: Floats, rate: float
    ) -> None:
        """Also fills in the term as it was before. `earned` is in typical rewards."""
        if feedback.user_id is None:
            return
        users, items = self._users, self._items
        codes = [xxh32_intdigest(item_id.encode()) or 1 for item_id in feedback.item_ids]
        for item_id, code in zip(feedback.item_ids, codes, strict=True):
            if item_id not in items.index:
                row = items.touch(item_id)
                items["code"][row] = code
        kept = self._forgetting.kept(users["touched"][users.find(feedback.user_id)], self._state.now)
        row = users.touch(feedback.user_id)
        if kept < 1:
            users["surprises"][row] = np.rint(kept * users["surprises"][row])
        own = users["codes"][row], users["surprises"][row]
        users["added"][row] = _add(
            own, users["added"][row], np.array(codes), earned, impressions, rate, terms
        )


@kernel
def _look_up(user: Any, codes: Any, rows: Rows, step: float, out: Floats) -> None:
    own, surprises = user
    slots = np.full(_SLOTS, -1, np.int16)
    for place, code in enumerate(own):
        if code:
            slot = code % _SLOTS
            while slots[slot] >= 0:
                slot = (slot + 1) % _SLOTS
            slots[slot] = place
    for n, row in enumerate(rows):
        slot = codes[row] % _SLOTS
        while slots[slot] >= 0 and own[slots[slot]] != codes[row]:
            slot = (slot + 1) % _SLOTS
        if slots[slot] >= 0:
            out[n] = surprises[slots[slot]] * step


@kernel
def _add(
    user: Any, added: int, codes: Any, earned: Floats, impressions: Floats, rate: float, terms: Floats
) -> int:
    own, surprises = user
    for n, code in enumerate(codes):
        place = 0
        while place < _KEPT and own[place] != code:
            place += 1
        if place == _KEPT:
            place = added % _KEPT
            own[place], surprises[place] = code, 0
            added += 1
        terms[SURPRISE, n] = surprises[place] / (_STEPS * rate)
        error = earned[n] - impressions[n] * rate * (1 + terms[CLICK_RATE, n])
        # Away from zero, or at a low click rate no miss would ever count.
        change = np.sign(error) * np.ceil(abs(error) * _STEPS)
        surprises[place] = min(max(surprises[place] + change, -_STEPS), _STEPS)
    return added
