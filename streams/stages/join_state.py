"""The join's state: slates, pending and organic clicks, sessions, event ids, tags and erasures.

Without servers one state holds everything. Live, each transaction fills a new one with the rows that its
batch can reach, and writes back what `changes` lists.
"""

import heapq
import math
from bisect import bisect_left, bisect_right, insort
from collections import defaultdict
from collections.abc import Collection, Iterator
from operator import attrgetter
from typing import NamedTuple

from schemas.joining import OrganicClick, PendingClick, Session, Signal, Slate, user_digest
from streams.stages.impressions import ImpressionIndex

_CLICK_TIME = attrgetter("signal.time")


class Changes(NamedTuple):
    """The keys of what was added, changed or removed, and of what the results depended on."""

    slates: set[str]
    waiting: set[int]
    organic: set[int]
    sessions: set[str]
    events: set[str]
    taggings: set[tuple[str, str, str]]  # user, tag key, item
    taggers: set[str]
    linked: set[str]  # sessions that were seen with a user
    anonymous: set[str]  # sessions that were looked up for a click without one
    resolved: list[Signal]  # clicks that were matched by their visitor, or found to have no impression


class JoinState:
    """What the join remembers, with the indexes and queues that it asks."""

    def __init__(self) -> None:
        self.slates: dict[str, Slate] = {}
        self.impressions = ImpressionIndex()
        self.waiting: dict[int, PendingClick] = {}
        self.organic: dict[int, OrganicClick] = {}
        self.sessions: dict[str, Session] = {}
        self.events: dict[str, float] = {}  # event ids, with the time when each is forgotten
        self.taggings: dict[str, dict[str, dict[str, str]]] = {}  # user → tag key → item → spelling
        self.erased: dict[str, float] = {}  # user digests, with the time of the erasure
        self.unloaded_from = math.inf  # when the first unresolved click that was left in the database is due
        self.held_from = math.inf  # the same, of any shard's click that may belong to an open window here
        self.shards: Collection[int] = (0,)  # those whose slates may be changed
        self.owners: dict[str, int] = {}  # the shards of the slates that are others', by request id
        self.changes = Changes(set(), set(), set(), set(), set(), set(), set(), set(), set(), [])
        self._waiting_for: dict[tuple[str | None, str | None], dict[int, PendingClick]] = defaultdict(dict)
        self._unresolved: dict[int, PendingClick] = {}
        self._organic_of: dict[str, dict[str, list[OrganicClick]]] = defaultdict(dict)  # visitor → item
        self._sessions_of: dict[str | None, set[str]] = defaultdict(set)
        # Heaps, which may hold keys that have since gone or changed.
        self._closing: list[tuple[float, str]] = []
        self._waiting_expiry: list[tuple[float, int]] = []
        self._expiry: list[tuple[float, str, str | int]] = []  # with the kind of thing and its key

    def slate(self, request_id: str) -> Slate | None:
        """None also where it is another shard's."""
        return None if request_id in self.owners else self.slates.get(request_id)

    def is_repeat(self, request_id: str, time: float) -> bool:
        known = self.slates.get(request_id)
        return known is not None and time <= known.expires_at

    def add_slate(self, slate: Slate) -> None:
        """In place of any other of its request id."""
        request_id = slate.shown.request_id
        self._remove_slate(request_id)
        self.slates[request_id] = slate
        self.impressions.add(slate.summary())
        self.owners.pop(request_id, None)
        if slate.shard not in self.shards:
            self.owners[request_id] = slate.shard
        elif not slate.closed:
            heapq.heappush(self._closing, (slate.closes_at, request_id))
        heapq.heappush(self._expiry, (slate.expires_at, "slate", request_id))

    def due(self, clock: float) -> Iterator[Slate]:
        """The open slates whose windows end by `clock`."""
        while self._closing and self._closing[0][0] <= clock:
            closes_at, request_id = heapq.heappop(self._closing)
            slate = self.slates.get(request_id)
            if slate and not slate.closed and slate.closes_at == closes_at:
                yield slate

    def add_waiting(self, click: PendingClick) -> None:
        self.waiting[click.number] = self._waiting_for[click.request_id, click.user_id][click.number] = click
        if click.unresolved:
            self._unresolved[click.number] = click
        elif click.handed_to is None:
            heapq.heappush(self._waiting_expiry, (click.expires_at, click.number))

    def remove_waiting(self, click: PendingClick) -> None:
        key = click.request_id, click.user_id
        del self.waiting[click.number], self._waiting_for[key][click.number]
        if not self._waiting_for[key]:
            del self._waiting_for[key]
        self._unresolved.pop(click.number, None)
        self.changes.waiting.add(click.number)

    def waiting_for(self, request_id: str | None = None, user_id: str | None = None) -> list[PendingClick]:
        return [click for _, click in sorted(self._waiting_for.get((request_id, user_id), {}).items())]

    def resolvable(self, decided: float) -> list[PendingClick]:
        """The clicks that name no request and whose earlier decisions have all been read, oldest first."""
        until = min(decided, self.unloaded_from)
        ready = [click for click in self._unresolved.values() if click.due <= until]
        return sorted(ready, key=attrgetter("due", "number"))

    def first_unresolved(self) -> float:
        if not self._unresolved:
            return self.held_from
        return min(self.held_from, *(click.due for click in self._unresolved.values()))

    def expired_waiting(self, time: float) -> Iterator[PendingClick]:
        while self._waiting_expiry and self._waiting_expiry[0][0] < time:
            if click := self.waiting.get(heapq.heappop(self._waiting_expiry)[1]):
                yield click

    def add_organic(self, click: OrganicClick) -> None:
        self.organic[click.number] = click
        insort(self._organic_of[click.visitor].setdefault(click.signal.item_id, []), click, key=_CLICK_TIME)
        heapq.heappush(self._expiry, (click.expires_at, "organic", click.number))

    def remove_organic(self, click: OrganicClick) -> None:
        by_item = self._organic_of[click.visitor]
        clicks = by_item[click.signal.item_id]
        del clicks[clicks.index(click, bisect_left(clicks, click.signal.time, key=_CLICK_TIME))]
        del self.organic[click.number]
        if not clicks:
            del by_item[click.signal.item_id]
        if not by_item:
            del self._organic_of[click.visitor]
        self.changes.organic.add(click.number)

    def organic_between(self, visitor: str, item_id: str, after: float, until: float) -> list[OrganicClick]:
        clicks = self._organic_of.get(visitor, {}).get(item_id, [])
        first, end = (bisect_right(clicks, time, key=_CLICK_TIME) for time in (after, until))
        return clicks[first:end]

    def organic_of(self, visitor: str) -> list[OrganicClick]:
        return [click for clicks in self._organic_of.get(visitor, {}).values() for click in clicks]

    def put_session(self, session: Session, *, changed: bool = True) -> None:
        self._remove_session(session.session_id)
        self.sessions[session.session_id] = session
        self._sessions_of[session.user_id].add(session.session_id)
        heapq.heappush(self._expiry, (session.expires_at, "session", session.session_id))
        if changed:
            self.changes.sessions.add(session.session_id)

    def sessions_of(self, user_id: str) -> list[Session]:
        return [self.sessions[each] for each in self._sessions_of.get(user_id, ())]

    def is_spent(self, event_key: str | None, time: float) -> bool:
        """Whether an event with this id has taken effect, and is still remembered at `time`."""
        return event_key is not None and time <= self.events.get(event_key, -math.inf)

    def spend(self, event_key: str | None, until: float) -> None:
        if event_key is not None:
            self.events[event_key] = until
            heapq.heappush(self._expiry, (until, "event", event_key))
            self.changes.events.add(event_key)

    def erased_at(self, user_id: str | None) -> float:
        return self.erased.get(user_digest(user_id), -math.inf) if self.erased and user_id else -math.inf

    def was_erased(self, user_id: str | None, time: float) -> bool:
        """Whether something that the user did at `time` is covered by an erasure."""
        return time < self.erased_at(user_id)

    def forget(self, clock: float) -> None:
        """Drops what expired before `clock`, and the list of changes. Live, the database's sweep does this."""
        while self._expiry and self._expiry[0][0] < clock:
            expires_at, kind, key = heapq.heappop(self._expiry)
            if isinstance(key, int):
                if key in self.organic:
                    self.remove_organic(self.organic[key])
            elif kind == "event" and self.events.get(key) == expires_at:
                del self.events[key]
            elif kind == "slate" and key in self.slates and self.slates[key].expires_at == expires_at:
                self._remove_slate(key)
            elif kind == "session" and key in self.sessions and self.sessions[key].expires_at == expires_at:
                self._remove_session(key)
        for changed in self.changes:
            changed.clear()

    def _remove_slate(self, request_id: str) -> None:
        if slate := self.slates.pop(request_id, None):
            self.impressions.remove(slate.summary())

    def _remove_session(self, session_id: str) -> None:
        if session := self.sessions.pop(session_id, None):
            self._sessions_of[session.user_id].remove(session_id)
            if not self._sessions_of[session.user_id]:
                del self._sessions_of[session.user_id]
