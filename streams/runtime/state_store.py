"""The part of the join's memory that one transaction needs."""

from collections.abc import Collection, Iterable, Sequence

from sqlalchemy import Connection

from infra.store import joining
from infra.store.catalog import load_erasures
from schemas.events import Click, TagEvent
from schemas.joining import PendingClick, Slate, Tally
from schemas.log import DecisionRecord, Watermarks
from schemas.tags import tag_key
from streams.stages.join import event_key
from streams.stages.join_state import JoinState


class JoinStateStore(JoinState):
    def __init__(self, connection: Connection, tally: Tally) -> None:
        super().__init__()
        self._connection, self._tally = connection, tally
        self._stored_slates: set[str] = set()
        self._stored_waiting: set[int] = set()
        self._stored_events: set[str] = set()
        self.has_more = False  # more was due than one transaction takes

    def load_for(
        self,
        decisions: Sequence[DecisionRecord],
        feedback: Sequence[Click | TagEvent],
        watermarks: Watermarks,
    ) -> None:
        connection, tally = self._connection, self._tally
        clicks = [event for event in feedback if isinstance(event, Click)]
        tags = [event for event in feedback if isinstance(event, TagEvent)]
        request_ids = {shown.request_id for shown in decisions}
        user_ids = {shown.user_id for shown in decisions if shown.user_id}
        named = {(click.user_id, click.item_id) for click in clicks if click.request_id is None}
        if tally.waiting:
            ready, self.unloaded_from = joining.ready_clicks(connection, watermarks.decided)
            expired = joining.expired_clicks(connection, watermarks.decided)
            self._load_waiting([*ready, *expired, *joining.waiting_for(connection, request_ids, user_ids)])
            self.has_more = joining.MOST_DUE in (len(ready), len(expired))
            named |= {
                (click.user_id, click.signal.item_id) for click in self.waiting.values() if click.unresolved
            }
        if tally.open_slates:
            due = joining.due_slates(connection, min(watermarks.clock, self.unloaded_from))
            self._load_slates(due)
            self.has_more |= len(due) == joining.MOST_DUE
        namers = {user_id for user_id, _ in named if user_id}
        request_ids |= {click.request_id for click in clicks if click.request_id}
        for request_id, user_id, item_ids in joining.requests_of(connection, namers):
            if any((user_id, item_id) in named for item_id in item_ids):
                request_ids.add(request_id)
        self._load_slates(joining.load_slates(connection, request_ids - self.slates.keys()))
        self.events = joining.load_event_ids(
            connection, {event_key(event) for event in feedback if event.event_id}
        )
        self._stored_events = set(self.events)
        self._load_taggings({(event.user_id, tag_key(tag)) for event in tags for tag in event.tags}, ())
        if tally.erased:
            self.erased = load_erasures(connection, user_ids | namers | {event.user_id for event in tags})

    def load_users(self, user_ids: Collection[str]) -> None:
        """All that the join holds of these users, for their erasure."""
        connection = self._connection
        self._load_slates(
            joining.load_slates(connection, [each[0] for each in joining.requests_of(connection, user_ids)])
        )
        self._load_waiting(joining.waiting_for(connection, (), user_ids))
        self._load_taggings((), user_ids)
        self.erased = load_erasures(connection, user_ids)

    def save(self, wall: float) -> bool:
        """Writes back what changed, and says whether anything did."""
        connection, changes = self._connection, self.changes
        joining.save_slates(
            connection, [self.slates[each] for each in sorted(changes.slates)], self._stored_slates, wall
        )
        still_waiting = [self.waiting[number] for number in sorted(changes.waiting) if number in self.waiting]
        joining.save_waiting(connection, still_waiting, changes.waiting & self._stored_waiting)
        joining.save_event_ids(
            connection, {each: self.events[each] for each in changes.events}, self._stored_events, wall
        )
        spellings = {
            use: self.taggings.get(use[0], {}).get(use[1], {}).get(use[2]) for use in changes.taggings
        }
        joining.save_taggings(connection, spellings)
        return bool(changes.slates or changes.waiting or changes.events or changes.taggings)

    def _load_slates(self, slates: Iterable[Slate]) -> None:
        for slate in slates:
            self.add_slate(slate)
            self._stored_slates.add(slate.shown.request_id)

    def _load_waiting(self, clicks: Iterable[PendingClick]) -> None:
        for click in clicks:
            if click.number not in self._stored_waiting:
                self.add_waiting(click)
                self._stored_waiting.add(click.number)

    def _load_taggings(self, user_tags: Collection[tuple[str, str]], user_ids: Collection[str]) -> None:
        for user_id, key, item_id, spelling in joining.load_taggings(self._connection, user_tags, user_ids):
            self.taggings.setdefault(user_id, {}).setdefault(key, {})[item_id] = spelling
