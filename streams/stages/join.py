"""The join stage: matches clicks with impressions, closes windows, and corrects rewards after late clicks."""

import math

from msgspec.structs import replace

from schemas.config import Config
from schemas.events import Click, TagEvent
from schemas.joining import (
    Cooldown,
    OrganicClick,
    PendingClick,
    Signal,
    Slate,
    Tally,
    session_key,
    user_digest,
    visitor_key,
)
from schemas.log import DecisionRecord, Entry, Observation, OutcomeKind, Settlement, Watermarks
from schemas.records import Record, Rejection
from streams.stages.interactions import Interactions
from streams.stages.join_state import JoinState
from streams.stages.outcomes import entry_of
from streams.stages.rewards import combined, count_action, event_key, signal_of
from streams.stages.tagging import apply_tags, withdraw_all


class Join:
    """Joins decisions, clicks and tags. What it makes gathers in `entries`, `orphans` and `cooldowns`."""

    def __init__(self, config: Config, state: JoinState, tally: Tally) -> None:
        self._config, self._state, self._tally = config.join, state, tally
        self.entries: list[Entry] = []
        self.orphans: list[Rejection] = []
        self.cooldowns: list[Cooldown] = []
        self.makes_settlements = True
        self._interactions = Interactions(config, state, self.entries, self.cooldowns)

    def decision(self, shown: DecisionRecord, source: tuple[int, int] | None = None) -> None:
        """Opens a slate's window, unless it is a repeat: the first decision stands."""
        state, tally = self._state, self._tally
        if state.is_repeat(shown.request_id, shown.time):
            tally.duplicates += 1
            return
        if (older := state.slates.get(shown.request_id)) and not older.closed:
            self._close(older)
        self._interactions.link(shown.user_id, shown.session_id, shown.time)
        if state.was_erased(shown.user_id, shown.time):
            shown = _anonymous(shown)
        closes_at = round(shown.time + self._config.window, 6)
        slate = Slate(tally.slates, shown, closes_at, round(closes_at + self._config.late, 6), source=source)
        slate.shard = source[0] if source and source[0] in state.shards else 0
        tally.slates += 1
        tally.open_slates += 1
        state.add_slate(slate)
        state.changes.slates.add(shown.request_id)
        self._interactions.shown(shown)
        for waiting in state.waiting_for(request_id=shown.request_id) if state.waiting else ():
            self._unpark(waiting)
            self._attach(slate, waiting.signal, waiting.record)
        if shown.time < tally.organic_until:
            self._claim_organic(slate)

    def click(
        self, click: Click, record: Record, clock: float, arrived: float = math.inf, *, in_order: bool = False
    ) -> None:
        """Gives a click to its request's slate. Without one it waits, until `advance` or its decision.

        `in_order` says that all earlier decisions have been read, so a click that names no request need not wait.
        """
        state, tally, signal = self._state, self._tally, signal_of(click, self._config)
        number, tally.parked = tally.parked, tally.parked + 1
        if self._is_repeat(signal):
            return
        self._interactions.link(signal.user_id, signal.session_id, signal.time)
        request_id = click.request_id
        if request_id is not None and (slate := state.slate(request_id)):
            self._attach(slate, signal, record)
            return
        expires_at = max(signal.time, clock) + self._config.late
        if request_id is None and in_order:
            self._resolve(signal, record, number, expires_at)
            return
        user_id = signal.user_id if request_id is None else None
        self._park(PendingClick(number, request_id, user_id, signal, expires_at, record, False, arrived))

    def take_handed_over(self) -> None:
        """Gives the clicks that other shards have read to their slates here."""
        for _, waiting in sorted(self._state.waiting.items()):
            if waiting.request_id and (slate := self._state.slate(waiting.request_id)):
                self._unpark(waiting)
                self._attach(slate, waiting.signal, waiting.record)

    def tag(self, event: TagEvent) -> None:
        assert event.time is not None
        state, key = self._state, event_key(event)
        state.changes.taggers.add(event.user_id)
        if state.is_spent(key, event.time):
            self._tally.duplicates += 1
        elif not state.was_erased(event.user_id, event.time) and (tagging := apply_tags(state, event)):
            state.spend(key, event.time + self._config.remembered)
            self.entries.append(tagging)

    def advance(self, watermarks: Watermarks) -> None:
        """Resolves the clicks that name no request, gives up on orphans, and closes the windows that are due."""
        state = self._state
        if state.waiting:
            for waiting in state.resolvable(watermarks.decided):
                self._unpark(waiting)
                self._resolve(waiting.signal, waiting.record, waiting.number, waiting.expires_at)
            for waiting in state.expired_waiting(watermarks.decided):
                self._unpark(waiting)
                if not (waiting.organic or self._is_repeat(waiting.signal)):
                    self._orphan(waiting.record, "request_id: no decision with this id came within join.late")
        # A click that is still to be matched may belong to a window that would close now.
        if self._tally.open_slates:
            for slate in state.due(min(watermarks.clock, state.first_unresolved())):
                self._close(slate)

    def erase(self, user_id: str, time: float) -> None:
        """Withdraws the user's tags and clicks, and lets their impressions run out as anonymous ones."""
        state = self._state
        self._tally.erased += 1
        state.erased[user_digest(user_id)] = max(time, state.erased_at(user_id))
        self.entries += withdraw_all(state, user_id, time)
        for request_id in state.impressions.requests_of(user_id):
            state.add_slate(redacted(state.slates[request_id]))
            state.changes.slates.add(request_id)
        for waiting in state.waiting_for(user_id=user_id):
            self._unpark(waiting)
        for click in state.organic_of(user_id):
            state.remove_organic(click)
        for session in state.sessions_of(user_id):
            state.put_session(replace(session, user_id=None))

    def _is_repeat(self, signal: Signal) -> bool:
        is_spent = self._state.is_spent(signal.event_key, signal.time)
        self._tally.duplicates += is_spent
        return is_spent

    def _spend(self, signal: Signal) -> None:
        """Only a click that took effect spends its id, so that a wrong one can be sent again, corrected."""
        self._state.spend(signal.event_key, signal.time + self._config.remembered)

    def _park(self, waiting: PendingClick) -> None:
        state = self._state
        waiting.handed_to = state.owners.get(waiting.request_id) if waiting.request_id else None
        state.add_waiting(waiting)
        state.changes.waiting.add(waiting.number)
        self._tally.waiting += 1

    def _unpark(self, waiting: PendingClick) -> None:
        self._state.remove_waiting(waiting)
        self._tally.waiting -= 1

    def _resolve(self, signal: Signal, record: Record, number: int, expires_at: float) -> None:
        """Gives a click to its visitor's latest impression of the item. With none, it is an interaction."""
        state, tally = self._state, self._tally
        state.changes.resolved.append(signal)
        if (request_id := state.impressions.latest(signal)) and (slate := state.slate(request_id)):
            self._attach(slate, signal, record)
            return
        if request_id in state.owners:
            self._park(PendingClick(number, request_id, None, signal, expires_at, record))
            return
        if self._is_repeat(signal):
            return
        self._spend(signal)
        count_action(tally, signal)
        tally.organic += signal.reward is not None
        if state.was_erased(signal.user_id, signal.time):
            return
        if signal.reward is not None:
            self._interactions.learn(signal)
            self._interactions.cool_down(signal)
        visitor = visitor_key(signal.user_id, signal.session_id)
        assert visitor
        signal.is_learned, tally.organic_until = True, max(tally.organic_until, signal.time)
        state.add_organic(OrganicClick(number, visitor, signal, expires_at))
        state.changes.organic.add(number)

    def _claim_organic(self, slate: Slate) -> None:
        """Gives a decision that came late the clicks that were taken for organic."""
        state, shown = self._state, slate.shown
        clicks = [
            click
            for visitor in (shown.user_id, shown.session_id and session_key(shown.session_id))
            if visitor
            for item_id in shown.item_ids
            for click in state.organic_between(visitor, item_id, shown.time, slate.expires_at)
        ]
        for click in sorted(clicks, key=lambda click: click.number):
            state.remove_organic(click)
            self._tally.organic -= click.signal.reward is not None
            self._accept(slate, click.signal)

    def _attach(self, slate: Slate, signal: Signal, record: Record) -> None:
        if self._is_repeat(signal):
            return
        if signal.item_id not in slate.shown.item_ids:
            self._orphan(record, "item_id: this item was not shown in that request's slate")
        elif signal.time > slate.expires_at:
            self._orphan(record, "time: the click is too late, past join.window and join.late")
        else:
            count_action(self._tally, signal)
            if signal.reward is not None:
                self._interactions.cool_down(signal, slate.shown)
            if self._accept(slate, signal):
                self._spend(signal)

    def _accept(self, slate: Slate, signal: Signal) -> bool:
        """Applies a click, or holds a late one until the window has closed. False for a duplicate."""
        self._state.changes.slates.add(slate.shown.request_id)
        if signal.time < slate.closes_at or slate.closed:
            return self._apply(slate, signal)
        slate.held.append(signal)
        return True

    def _apply(self, slate: Slate, signal: Signal) -> bool:
        """Emits a click's outcome, which is a correction where the impression was counted. False for a duplicate."""
        index = slate.shown.item_ids.index(signal.item_id)
        if signal.reward is None:
            if not slate.closed and index not in slate.seen:
                slate.seen.append(index)
            elif slate.closed and index not in slate.counted:
                self._emit(slate, "timeout", slate.closes_at, [index], 0.0)
            return True
        before, reward = slate.rewards.get(index), signal.reward
        if before is None:
            self._tally.late += slate.closed
        else:
            is_latest = signal.time >= slate.rewarded_at.get(index, -math.inf)
            if (both := combined(self._config.rule, before, reward, is_latest=is_latest)) is None:
                self._tally.duplicates += 1
                return False
            reward = both
        slate.rewards[index], slate.rewarded_at[index] = reward, signal.time
        if index not in slate.counted:
            if self.makes_settlements and not slate.closed:
                slate.unsettled.append(index)
            self._emit(slate, "click", signal.time, [index], reward)
        elif difference := reward - (before or 0.0):
            self._emit(slate, "correction", signal.time, [index], difference)
        if reward != before and not signal.is_learned:
            self._interactions.learn(signal, slate.shown)
        return True

    def _close(self, slate: Slate) -> None:
        slate.closed = True
        self._tally.open_slates -= 1
        self._state.changes.slates.add(slate.shown.request_id)
        unsettled, slate.unsettled = slate.unsettled, []
        self.entries += (
            entry_of(
                Settlement,
                slate,
                "click",
                slate.closes_at,
                [index],
                slate.rewards[index],
                self._tally.outcomes,
            )
            for index in unsettled
        )
        eligible = sorted(slate.seen) if self._config.require_seen else range(len(slate.shown.item_ids))
        if silent := [index for index in eligible if index not in slate.rewards]:
            self._emit(slate, "timeout", slate.closes_at, silent, 0.0)
        for signal in slate.held:
            self._apply(slate, signal)
        slate.held, slate.seen = [], []

    def _emit(self, slate: Slate, kind: OutcomeKind, time: float, indices: list[int], reward: float) -> None:
        self.entries.append(entry_of(Observation, slate, kind, time, indices, reward, self._tally.outcomes))
        slate.outcomes += 1
        self._tally.outcomes += 1
        if kind != "correction":
            slate.counted += indices

    def _orphan(self, record: Record, reason: str) -> None:
        self._tally.orphans += 1
        self.orphans.append(Rejection(record, reason))


def redacted(slate: Slate) -> Slate:
    """The slate without anything of its visitor."""
    held = [replace(signal, user_id=None, session_id=None) for signal in slate.held]
    return replace(slate, shown=_anonymous(slate.shown), held=held)


def _anonymous(shown: DecisionRecord) -> DecisionRecord:
    vectors = {key: (bytes(len(user)), items) for key, (user, items) in shown.vectors.items()}
    return replace(shown, user_id=None, session_id=None, vectors=vectors, context={}, priors=[])
