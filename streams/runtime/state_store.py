"""Loads the part of the join's state that one transaction needs from the database, and saves what changed."""

from collections.abc import Collection, Iterable, Sequence

from sqlalchemy import Connection

from infra.store import joining
from infra.store.catalog import load_erasures
from schemas.config.loop import JoinConfig
from schemas.events import Click, TagEvent
from schemas.joining import PendingClick, Signal, Slate, SlateSummary, Tally, session_key
from schemas.log import DecisionRecord, Watermarks
from schemas.tags import tag_key
from streams.stages.join import redacted
from streams.stages.join_state import JoinState
from streams.stages.rewards import event_key, signal_of


class JoinStateStore(JoinState):
    """The join's state for one transaction. Use it under the commit lock."""

    def __init__(self, connection: Connection, config: JoinConfig, tally: Tally) -> None:
        super().__init__()
        self._connection, self._config, self._tally = connection, config, tally
        self._summaries: dict[str, SlateSummary] = {}  # of slates that are indexed, and not loaded
        self._stored_slates: set[str] = set()
        self._stored_waiting: set[int] = set()
        self._stored_organic: set[int] = set()
        self._stored_events: set[str] = set()
        self.has_more = False  # more was due than one transaction takes

    def slate(self, request_id: str) -> Slate | None:
        if request_id in self._summaries:
            self._load_slates(joining.load_slates(self._connection, [request_id]))
            self._load_visitors([self.slates[request_id].shown])
        return super().slate(request_id)

    def load_batch(
        self,
        decisions: Sequence[DecisionRecord],
        feedback: Sequence[Click | TagEvent],
        watermarks: Watermarks,
        most_due: int,
    ) -> None:
        """Loads what these events can reach, and up to `most_due` each of the windows and clicks that are due."""
        connection = self._connection
        clicks = [event for event in feedback if event.type == "click"]
        tags = [event for event in feedback if event.type == "tag"]
        request_ids = {shown.request_id for shown in decisions}
        self._load_due(request_ids, watermarks, most_due)
        self._load_organic([shown for shown in decisions if shown.time < self._tally.organic_until])
        request_ids |= {click.request_id for click in clicks if click.request_id}
        self._load_slates(joining.load_slates(connection, request_ids - self.slates.keys()))
        self._load_impressions(
            [signal_of(click, self._config) for click in clicks if click.request_id is None]
            + [click.signal for click in self.waiting.values() if click.unresolved]
        )
        pending = [click.signal for click in self.waiting.values()]
        keys = {*map(event_key, feedback), *(signal.event_key for signal in pending)}
        self.events = joining.load_event_ids(connection, [key for key in keys if key])
        self._stored_events = set(self.events)
        self._load_taggings({(event.user_id, tag_key(tag)) for event in tags for tag in event.tags}, ())
        slates = self.slates.values()
        held = [signal for slate in slates for signal in slate.held]
        anonymous = [slate.shown for slate in slates if slate.shown.user_id is None]
        self._load_visitors([*decisions, *clicks, *pending, *held, *anonymous], {tag.user_id for tag in tags})

    def load_users(self, user_ids: Collection[str], to_erase: Collection[str]) -> None:
        """Loads when these users were last erased, and the clicks, tags and sessions of those `to_erase`."""
        connection = self._connection
        self._load_visitors([], user_ids)
        self._load_waiting(joining.waiting_for(connection, (), to_erase))
        self._load_taggings((), to_erase)
        for session in joining.load_sessions(connection, (), to_erase):
            self.put_session(session, changed=False)

    def erase_stored(self, user_ids: Collection[str], wall: float) -> None:
        """Erases what `load_users` left in the database, since a user may have any amount of it."""
        joining.redact_slates(self._connection, user_ids, redacted, wall)
        joining.delete_organic(self._connection, user_ids)

    def save(self, wall: float) -> bool:
        """Writes back what changed, and says whether anything did."""
        connection, changes = self._connection, self.changes
        slates = [self.slates[each] for each in sorted(changes.slates)]
        joining.save_slates(connection, slates, self._stored_slates, wall)
        waiting = [self.waiting[each] for each in sorted(changes.waiting) if each in self.waiting]
        joining.save_waiting(connection, waiting, changes.waiting & self._stored_waiting)
        organic = [self.organic[each] for each in sorted(changes.organic) if each in self.organic]
        joining.save_organic(connection, organic, changes.organic & self._stored_organic, wall)
        joining.save_sessions(connection, [self.sessions[each] for each in changes.sessions], wall)
        events = {each: self.events[each] for each in changes.events}
        joining.save_event_ids(connection, events, self._stored_events, wall)
        spellings = {
            use: self.taggings.get(use[0], {}).get(use[1], {}).get(use[2]) for use in changes.taggings
        }
        joining.save_taggings(connection, spellings)
        return any(changes)

    def _load_due(self, request_ids: Collection[str], watermarks: Watermarks, most: int) -> None:
        connection = self._connection
        if self._tally.waiting:
            ready, self.unloaded_from = joining.ready_clicks(connection, watermarks.decided, most)
            expired = joining.expired_clicks(connection, watermarks.decided, most)
            self._load_waiting([*ready, *expired, *joining.waiting_for(connection, request_ids, ())])
            self.has_more = most in (len(ready), len(expired))
        if self._tally.open_slates:
            due = joining.due_slates(connection, min(watermarks.clock, self.unloaded_from), most)
            self._load_slates(due)
            self.has_more |= len(due) == most

    def _load_organic(self, late: Sequence[DecisionRecord]) -> None:
        visitors = {shown.user_id for shown in late if shown.user_id}
        visitors |= {session_key(shown.session_id) for shown in late if shown.session_id}
        if visitors:
            for click in joining.organic_after(self._connection, visitors, min(each.time for each in late)):
                self.add_organic(click)
                self._stored_organic.add(click.number)

    def _load_impressions(self, clicks: Sequence[Signal]) -> None:
        """Indexes the visitors' slates without their vectors, and loads only those that the clicks lead to."""
        if not clicks:
            return
        span = min(click.time for click in clicks), max(click.time for click in clicks)
        clicked = {click.item_id for click in clicks}
        for by in ("user_id", "session_id"):
            keys = {key for click in clicks if (key := getattr(click, by))}
            for slate in joining.slate_summaries(self._connection, by, keys, span, self._config.remembered):
                is_new = slate.request_id not in self.slates and slate.request_id not in self._summaries
                if is_new and not clicked.isdisjoint(slate.item_ids):
                    self._summaries[slate.request_id] = slate
                    self.impressions.add(slate)
        found = {self.impressions.latest(click) for click in clicks}
        wanted = [each for each in found if each is not None and each in self._summaries]
        self._load_slates(joining.load_slates(self._connection, wanted))

    def _load_visitors(
        self, named: Sequence[DecisionRecord | Click | Signal], user_ids: Collection[str] = ()
    ) -> None:
        session_ids = {each.session_id for each in named if each.session_id} - self.sessions.keys()
        for session in joining.load_sessions(self._connection, session_ids, ()):
            self.put_session(session, changed=False)
        if self._tally.erased:
            user_ids = {*user_ids, *(each.user_id for each in named if each.user_id)}
            self.erased |= load_erasures(self._connection, user_ids)

    def _load_slates(self, slates: Iterable[Slate]) -> None:
        for slate in slates:
            if summary := self._summaries.pop(slate.shown.request_id, None):
                self.impressions.remove(summary)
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
