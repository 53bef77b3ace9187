"""What the join remembers. These are stored formats, like those of `schemas.log`."""

from typing import NamedTuple

from xxhash import xxh3_128_hexdigest

from schemas.log import DecisionRecord, Stored
from schemas.records import Record

EVERYONE = ""  # in place of a user id, which is never empty


def user_digest(user_id: str) -> str:
    """Stands for a user where the id itself must not outlive their erasure."""
    return xxh3_128_hexdigest(user_id.encode())


def session_key(session_id: str) -> str:
    """The key of an anonymous session wherever users' rows are kept by id."""
    return f"\x1esession:{session_id}"


def visitor_key(user_id: str | None, session_id: str | None) -> str | None:
    """The key of the user, or else of the session."""
    return user_id or (session_id and session_key(session_id))


class Signal(Stored):
    """What a click says."""

    item_id: str
    time: float
    reward: float | None  # None when the item was only seen


class Slate(Stored):
    """A decision's impressions, from the decision until late clicks are no longer taken."""

    number: int  # in order of arrival
    shown: DecisionRecord
    closes_at: float
    expires_at: float
    rewards: dict[int, float] = {}  # of the clicked impressions, by index
    seen: list[int] = []
    counted: list[int] = []  # the impressions that stand in an outcome
    held: list[Signal] = []  # dated after the window, but here before the clock closed it
    closed: bool = False
    outcomes: int = 0
    source: tuple[int, int] | None = None  # the partition and offset of the decision that stands


class PendingClick(Stored):
    """A click that has not found its impression."""

    number: int
    request_id: str | None
    user_id: str | None  # only where it names no request
    signal: Signal
    expires_at: float
    record: Record
    organic: bool = False  # counted as such, unless a decision from before it still turns up

    @property
    def unresolved(self) -> bool:
        return self.request_id is None and not self.organic


class Cooldown(NamedTuple):
    """Items that are not to be shown for a while."""

    user_id: str  # or EVERYONE
    item_ids: list[str]
    until: float  # when the longest of the placements' cooldowns ends
    since: float | None = None  # the time of the click or decision. None in rows that 0.1.0 stored
    shown: bool = False  # the items were shown, not clicked


class Tally(Stored):
    """Running counts, saved in the same transaction as what they count."""

    late: int = 0
    duplicates: int = 0
    orphans: int = 0
    organic: int = 0
    open_slates: int = 0
    waiting: int = 0
    erased: int = 0
    # Each of these four is also the next number to give out.
    items: int = 0
    slates: int = 0
    outcomes: int = 0
    parked: int = 0
    implied: int = 0  # of `items`, those that no catalogue has described
