"""The join's memory.

Without servers a book holds everything. Live, each transaction fills a new one with the rows that its
batch can reach, and writes back what `changes` lists.
"""

import heapq
import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

from schemas.joining import PendingClick, Slate, user_digest


@dataclass
class Changes:
    slates: set[str] = field(default_factory=set)
    waiting: set[int] = field(default_factory=set)
    events: set[str] = field(default_factory=set)
    taggings: set[tuple[str, str, str]] = field(default_factory=set)  # user, tag key, item


class JoinState:
    def __init__(self) -> None:
        self.slates: dict[str, Slate] = {}
        self.waiting: dict[int, PendingClick] = {}
        self.events: dict[str, float] = {}  # event ids, with the time when each is forgotten
        self.taggings: dict[str, dict[str, dict[str, str]]] = {}  # user → tag key → item → spelling
        self.erased: dict[str, float] = {}  # user digests, with the time of the erasure
        self.unloaded_from = math.inf  # the time of the first unresolved click that was left in the database
        self.changes = Changes()
        self._by_user: dict[str, dict[str, Slate]] = defaultdict(dict)
        self._waiting_for: dict[tuple[str | None, str | None], dict[int, PendingClick]] = defaultdict(dict)
        self._unresolved: dict[int, PendingClick] = {}
        self._closing: list[tuple[float, str]] = []
        self._slate_expiry: list[tuple[float, str]] = []
        self._event_expiry: list[tuple[float, str]] = []
        self._waiting_expiry: list[tuple[float, int]] = []

    def add_slate(self, slate: Slate) -> None:
        request_id = slate.shown.request_id
        self._remove_slate(request_id)
        self.slates[request_id] = slate
        if slate.shown.user_id is not None:
            self._by_user[slate.shown.user_id][request_id] = slate
        if not slate.closed:
            heapq.heappush(self._closing, (slate.closes_at, request_id))
        heapq.heappush(self._slate_expiry, (slate.expires_at, request_id))

    def latest_impression(self, user_id: str, item_id: str, time: float) -> Slate | None:
        slates = (
            slate
            for slate in self._by_user.get(user_id, {}).values()
            if slate.shown.time <= time <= slate.expires_at and item_id in slate.shown.item_ids
        )
        return max(slates, key=lambda slate: (slate.shown.time, slate.number), default=None)

    def due(self, clock: float) -> Iterator[Slate]:
        while self._closing and self._closing[0][0] <= clock:
            closes_at, request_id = heapq.heappop(self._closing)
            slate = self.slates.get(request_id)
            if slate and not slate.closed and slate.closes_at == closes_at:
                yield slate

    def take_slates_of(self, user_id: str) -> list[Slate]:
        return list(self._by_user.pop(user_id, {}).values())

    def add_waiting(self, click: PendingClick) -> None:
        self.waiting[click.number] = self._waiting_for[click.request_id, click.user_id][click.number] = click
        if click.unresolved:
            self._unresolved[click.number] = click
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

    def take_unresolved(self, decided: float) -> list[PendingClick]:
        """The clicks that name a user, once all decisions from before them have been read."""
        ready = sorted(number for number, click in self._unresolved.items() if click.signal.time <= decided)
        return [self._unresolved.pop(number) for number in ready]

    def first_unresolved(self) -> float:
        return min([self.unloaded_from, *(click.signal.time for click in self._unresolved.values())])

    def expired_waiting(self, time: float) -> Iterator[PendingClick]:
        while self._waiting_expiry and self._waiting_expiry[0][0] < time:
            click = self.waiting.get(heapq.heappop(self._waiting_expiry)[1])
            if click and not click.unresolved:
                yield click

    def is_new_event(self, event_id: str, time: float, remember: float) -> bool:
        if time <= self.events.get(event_id, -math.inf):
            return False
        self.events[event_id] = time + remember
        heapq.heappush(self._event_expiry, (time + remember, event_id))
        self.changes.events.add(event_id)
        return True

    def was_erased(self, user_id: str | None, time: float) -> bool:
        """Whether something that the user did at `time` is covered by an erasure."""
        return bool(self.erased and user_id and time < self.erased.get(user_digest(user_id), -math.inf))

    def is_repeat(self, request_id: str, time: float) -> bool:
        known = self.slates.get(request_id)
        return known is not None and time <= known.expires_at

    def forget(self, clock: float) -> None:
        """Drops the ids and closed slates that expired before `clock`."""
        while self._slate_expiry and self._slate_expiry[0][0] < clock:
            request_id = heapq.heappop(self._slate_expiry)[1]
            if request_id in self.slates and self.slates[request_id].expires_at < clock:
                self._remove_slate(request_id)
        while self._event_expiry and self._event_expiry[0][0] < clock:
            event_id = heapq.heappop(self._event_expiry)[1]
            if self.events.get(event_id, math.inf) < clock:
                del self.events[event_id]
        self.changes = Changes()

    def _remove_slate(self, request_id: str) -> None:
        slate = self.slates.pop(request_id, None)
        if slate and (user_id := slate.shown.user_id) is not None:
            del self._by_user[user_id][request_id]
            if not self._by_user[user_id]:
                del self._by_user[user_id]
