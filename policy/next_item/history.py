"""What each user and anonymous session has done lately."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from policy.state import State, Table
from schemas.joining import session_key

LENGTH = 64
DISLIKES = 32
SESSION_IDLE = 24 * 3600.0
WEIGHT_UNIT = 16  # weights are kept in sixteenths

_BLANK = {
    # Latest first, and zeros after the last.
    "serials": np.zeros(LENGTH, np.uint32),
    "times": np.zeros(LENGTH, np.uint32),
    "weights": np.zeros(LENGTH, np.uint8),
    "dislikes": np.zeros(DISLIKES, np.uint32),
}

History = NDArray[Any]  # one row, as an array of one


class Histories:
    """The bounded histories of users and of sessions. An item stands in one at most once."""

    def __init__(self, state: State) -> None:
        self.users = state.table("next_item.users", "user", _BLANK)
        self.sessions = state.table("next_item.sessions", "user", _BLANK, idle=SESSION_IDLE)

    def read(self, user_id: str | None, session_id: str | None) -> History:
        """A copy of the user's history with the session's."""
        history = _row(self.users, self.users.find(user_id)).copy()
        if session_id is not None and (row := self.sessions.find(session_key(session_id))):
            _merge(history, _row(self.sessions, row))
        return history

    def touch(self, user_id: str | None, session_id: str | None) -> History:
        """The history to write to: the user's where there is one."""
        if user_id is None:
            assert session_id is not None
            return _row(self.sessions, self.sessions.touch(session_key(session_id)))
        if session_id is not None:
            self.link(session_id, user_id)
        return _row(self.users, self.users.touch(user_id))

    def link(self, session_id: str, user_id: str) -> None:
        """Moves the session's history to the user, whose erasure then takes all of it."""
        key = session_key(session_id)
        if row := self.sessions.find(key):
            _merge(_row(self.users, self.users.touch(user_id)), _row(self.sessions, row))
            self.sessions.drop(key)


def add(history: History, serial: int, time: int, weight: int) -> None:
    serials, times, weights, dislikes = (history[name][0] for name in _BLANK)
    _remove(dislikes, serial)
    weight = max(weight, int(weights[serials == serial].sum()))
    _remove(serials, serial, times, weights)
    for column, value in (serials, serial), (times, time), (weights, weight):
        column[1:] = column[:-1].copy()
        column[0] = value


def dislike(history: History, serial: int) -> None:
    serials, times, weights, dislikes = (history[name][0] for name in _BLANK)
    _remove(serials, serial, times, weights)
    _remove(dislikes, serial)
    dislikes[1:] = dislikes[:-1].copy()
    dislikes[0] = serial


def _remove(serials: NDArray[Any], serial: int, *others: NDArray[Any]) -> None:
    for place in np.flatnonzero(serials == serial):
        for column in (serials, *others):
            column[place:-1] = column[place + 1 :].copy()
            column[-1] = 0


def _row(table: Table, row: int) -> History:
    return table.data[row : row + 1]


def _merge(history: History, other: History) -> None:
    """In order of time. A dislike in either stands."""
    dislikes = [each for part in (history, other) for each in part["dislikes"][0, ::-1].tolist() if each]
    entries = [
        entry
        for part in (history, other)
        for entry in zip(
            *(part[name][0, ::-1].tolist() for name in ("serials", "times", "weights")), strict=True
        )
        if entry[0]
    ]
    for name in _BLANK:
        history[name] = 0
    for serial, time, weight in sorted(entries, key=lambda entry: entry[1]):
        add(history, serial, time, weight)
    for serial in dislikes:
        dislike(history, serial)
