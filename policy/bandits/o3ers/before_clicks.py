"""What was believed of a user before the clicks on their open slates."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from xxhash import xxh3_64_intdigest

from policy.base import Feedback
from policy.state import UNSEEN, State, Table

_SLATES = 3  # open ones with a click, for each user
_IDLE = 2 * 86_400.0  # a slate whose every item was clicked has no timeout to free its place


class BeforeClicks:
    """Copies of some columns of a user's row, each from just before a slate's first click.

    A slate's clicks are learned before its zeros. A row that has learned them expects too much of the zeros,
    so whatever is judged by it would seem to predict the opposite of what happens.
    """

    def __init__(self, state: State, name: str, users: Table, columns: Sequence[str]) -> None:
        self._users, self._columns = users, columns
        blank = {column: np.stack([users[column][UNSEEN]] * _SLATES) for column in columns}
        blank |= {"requests": np.zeros(_SLATES, np.uint64), "taken": np.zeros((), np.int64)}
        self._copies = state.table(name, "user", blank, served=False, idle=_IDLE)

    def recall(self, feedback: Feedback, user: Any) -> Any:
        """The record `user` as it was before this slate's outcomes. Call it before learning each one."""
        copies, key = self._copies, feedback.user_id
        row, clicked = copies.find(key), bool(feedback.rewards.any())
        if key is None or feedback.correction or not (row or clicked):
            return user
        request = xxh3_64_intdigest(feedback.request_id.encode()) or 1
        requests = copies["requests"][row].tolist()
        if request not in requests:
            if clicked:
                self._take(key, request, user)
            return user
        place, before = requests.index(request), self._users.data[[UNSEEN]][0]
        for column in self._columns:
            before[column] = copies[column][row, place]
        if not clicked:
            copies["requests"][copies.touch(key), place] = 0
            if not copies["requests"][row].any():
                copies.drop(key)
        return before

    def _take(self, key: str, request: int, user: Any) -> None:
        copies = self._copies
        row = copies.touch(key)
        place = copies["taken"][row] % _SLATES
        copies["taken"][row] += 1
        copies["requests"][row, place] = request
        for column in self._columns:
            copies[column][row, place] = user[column]
