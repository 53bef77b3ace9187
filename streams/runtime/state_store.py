"""Loads the part of the join's state that one transaction needs from the database, and saves what changed."""

import math
from collections.abc import Collection, Iterable, Sequence

from infra.store import joining, pending_clicks, slates
from infra.store.catalog import load_erasures
from schemas.config.loop import JoinConfig
from schemas.events import Click, TagEvent
from schemas.joining import PendingClick, Signal, Slate, SlateSummary, session_key
from schemas.log import DecisionRecord, Scope
from schemas.tags import tag_key
from streams.runtime.footprints import note_footprint
from streams.runtime.transaction import Transaction
from streams.stages.join import redacted
from streams.stages.join_state import JoinState
from streams.stages.rewards import event_key, signal_of


class JoinStateStore(JoinState):
    """The join's state for one transaction. It changes only the slates of the shards in its step's scope."""

    def __init__(self, transaction: Transaction, config: JoinConfig) -> None:
        super().__init__()
        self._transaction, self._connection = transaction, transaction.connection
        self._config, self._tally = config, transaction.state.tally
        # Without a scope there is one shard, as there was in 0.1.0.
        self._scope = transaction.step.scope or Scope([0], transaction.began)
        self.shards = self._scope.shards
        self._summaries: dict[str, SlateSummary] = {}  # of slates that are indexed, and not loaded
        self._stored_slates: dict[str, Slate] = {}
        self._stored_waiting: dict[int, int | None] = {}  # with the shard that each was handed to
        self._stored_organic: set[int] = set()
        self._stored_events: set[str] = set()
        self.has_more = False  # more was due than one transaction takes

    def slate(self, request_id: str) -> Slate | None:
        if request_id in self._summaries and request_id not in self.owners:
            self._load_own_slates([request_id])
            self._load_visitors([slate.shown] if (slate := self.slates.get(request_id)) else [])
        return super().slate(request_id)

    def load_batch(self, decisions: Sequence[DecisionRecord], feedback: Sequence[Click | TagEvent]) -> None:
        """Loads what these events can reach, and as many of the due windows and clicks as the step allows."""
        connection = self._connection
        clicks = [event for event in feedback if event.type == "click"]
        tags = [event for event in feedback if event.type == "tag"]
        decided = {shown.request_id for shown in decisions}
        waiting = self._pending(decided)
        self._load_due_slates()
        self._load_organic([shown for shown in decisions if shown.time < self._tally.organic_until])
        self._load_slates(slates.load_slates(connection, decided - self.slates.keys()))
        clicked = {click.request_id for click in clicks if click.request_id}
        clicked |= {click.request_id for click in waiting if click.request_id}
        self._load_own_slates(clicked - decided - self.slates.keys())
        self._load_waiting(waiting)
        self._load_impressions(
            [signal_of(click, self._config) for click in clicks if click.request_id is None]
            + [click.signal for click in waiting if click.unresolved]
        )
        pending = [click.signal for click in waiting]
        keys = {*map(event_key, feedback), *(signal.event_key for signal in pending)}
        self.events = joining.load_event_ids(connection, [key for key in keys if key])
        self._stored_events = set(self.events)
        self._load_taggings({(event.user_id, tag_key(tag)) for event in tags for tag in event.tags}, ())
        held = [signal for slate in self.slates.values() for signal in slate.held]
        anonymous = [slate.shown for slate in self.slates.values() if slate.shown.user_id is None]
        self._load_visitors([*decisions, *clicks, *pending, *held, *anonymous], {tag.user_id for tag in tags})
        self._transaction.footprint.expiry = self._earliest_expiry()

    def load_users(self, user_ids: Collection[str], to_erase: Collection[str]) -> None:
        """Loads when these users were last erased, and the clicks, tags and sessions of those `to_erase`."""
        connection = self._connection
        self._load_visitors([], user_ids)
        self._load_waiting(pending_clicks.clicks_by(connection, "user_id", to_erase))
        self._load_taggings((), to_erase)
        for session in joining.load_sessions(connection, (), to_erase):
            self.put_session(session, changed=False)

    def erase_stored(self, user_ids: Collection[str]) -> None:
        """Erases what `load_users` left in the database, since a user may have any amount of it."""
        slates.redact_slates(self._connection, user_ids, redacted)
        joining.delete_organic(self._connection, user_ids)

    def save(self, wall: float) -> bool:
        """Writes back what changed, and says whether anything did."""
        connection, changes, stored = self._connection, self.changes, self._stored_slates
        new, updated = list[Slate](), list[Slate]()
        for request_id in sorted(changes.slates):
            slate = self.slates[request_id]
            (updated if stored.get(request_id) is slate else new).append(slate)
        slates.save_slates(connection, new, stored, wall)
        slates.save_windows(connection, updated)
        waiting = [self.waiting[each] for each in sorted(changes.waiting) if each in self.waiting]
        stale = changes.waiting & self._stored_waiting.keys()
        pending_clicks.save_clicks(connection, waiting, stale, home=min(self._scope.shards, default=0))
        organic = [self.organic[each] for each in sorted(changes.organic) if each in self.organic]
        claimed = changes.organic & self._stored_organic
        joining.save_organic(connection, organic, claimed, wall)
        self._transaction.sessions += (self.sessions[each] for each in sorted(changes.sessions))
        events = {each: self.events[each] for each in sorted(changes.events)}
        joining.save_event_ids(connection, events, self._stored_events, wall)
        spellings = {
            use: self.taggings.get(use[0], {}).get(use[1], {}).get(use[2]) for use in changes.taggings
        }
        joining.save_taggings(connection, spellings)
        replaced = [stored[each.shown.request_id] for each in new if each.shown.request_id in stored]
        # A click that was handed to one of these shards is no other's to touch.
        contested = {each for each in stale if self._stored_waiting[each] not in self._scope.shards}
        note_footprint(self._transaction, self, new, replaced, waiting, contested | claimed)
        return any(changes)

    def _pending(self, decided: Collection[str]) -> list[PendingClick]:
        """Other shards add clicks at any time, so the scope notes which were found, for a restored database."""
        connection, step, scope = self._connection, self._transaction.step, self._scope
        assert step.watermarks is not None
        found: list[PendingClick] = []
        if scope.pending is not None:
            found = pending_clicks.clicks_by(connection, "number", scope.pending)
        elif self._tally.waiting:
            due = pending_clicks.due_clicks(connection, scope.shards, step.watermarks.decided, step.most_due)
            found, scope.unloaded_from, scope.held_from, self.has_more = due
            found += pending_clicks.clicks_by(connection, "request_id", decided)
        by_number = {click.number: click for click in found}
        scope.pending = sorted(by_number)
        self.unloaded_from, self.held_from = scope.unloaded_from, scope.held_from
        return list(by_number.values())

    def _load_due_slates(self) -> None:
        step = self._transaction.step
        assert step.watermarks is not None
        if self._tally.open_slates and self._scope.shards:
            clock = min(step.watermarks.clock, self.held_from)
            due = slates.due_slates(self._connection, self._scope.shards, clock, step.most_due)
            self._load_slates(due)
            self.has_more |= len(due) == step.most_due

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
            for slate in slates.slate_summaries(self._connection, by, keys, span, self._config.remembered):
                is_new = slate.request_id not in self.slates and slate.request_id not in self._summaries
                if is_new and not clicked.isdisjoint(slate.item_ids):
                    self._summaries[slate.request_id] = slate
                    self.impressions.add(slate)
        found = {self.impressions.latest(click) for click in clicks}
        self._load_own_slates([each for each in found if each is not None and each in self._summaries])

    def _load_visitors(
        self, named: Sequence[DecisionRecord | Click | Signal], user_ids: Collection[str] = ()
    ) -> None:
        session_ids = {each.session_id for each in named if each.session_id} - self.sessions.keys()
        for session in joining.load_sessions(self._connection, session_ids, ()):
            self.put_session(session, changed=False)
        if self._tally.erased:
            user_ids = {*user_ids, *(each.user_id for each in named if each.user_id)}
            self.erased |= load_erasures(self._connection, user_ids)

    def _load_own_slates(self, request_ids: Collection[str]) -> None:
        own, owners = slates.load_own_slates(self._connection, request_ids, self._scope.shards)
        self._load_slates(own)
        self.owners |= owners

    def _load_slates(self, found: Iterable[Slate]) -> None:
        for slate in found:
            if summary := self._summaries.pop(slate.shown.request_id, None):
                self.impressions.remove(summary)
            self.add_slate(slate)
            self._stored_slates[slate.shown.request_id] = slate

    def _load_waiting(self, clicks: Iterable[PendingClick]) -> None:
        """Their slates are loaded first, since where those are decides who is to have each click."""
        for click in clicks:
            self._stored_waiting[click.number] = click.handed_to
            if click.request_id and click.handed_to != (owner := self.owners.get(click.request_id)):
                click.handed_to = owner
                self.changes.waiting.add(click.number)
            self.add_waiting(click)

    def _load_taggings(self, user_tags: Collection[tuple[str, str]], user_ids: Collection[str]) -> None:
        for user_id, key, item_id, spelling in joining.load_taggings(self._connection, user_tags, user_ids):
            self.taggings.setdefault(user_id, {}).setdefault(key, {})[item_id] = spelling

    def _earliest_expiry(self) -> float:
        rows = self.slates, self._summaries, self.organic, self.sessions
        expiries = (row.expires_at for by_key in rows for row in by_key.values())
        return min((*expiries, *self.events.values()), default=math.inf)
