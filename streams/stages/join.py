"""The join stage: holds each impression until it is clicked or its window ends."""

from msgspec.structs import replace

from schemas.config import Config
from schemas.events import SEEN, Click, TagEvent
from schemas.joining import EVERYONE, Cooldown, PendingClick, Signal, Slate, Tally, user_digest
from schemas.log import DecisionRecord, Entry, Observation, OutcomeKind, Watermarks
from schemas.records import Record, Rejection
from streams.stages.join_state import JoinState
from streams.stages.tagging import apply_tags, withdraw_all


class Join:
    """What it makes gathers in `entries`, `orphans` and `cooldowns`, for its driver to take."""

    def __init__(self, config: Config, state: JoinState, tally: Tally) -> None:
        self._join, self._slate = config.join, config.slate
        self._state, self._tally = state, tally
        self.entries: list[Entry] = []
        self.orphans: list[Rejection] = []
        self.cooldowns: list[Cooldown] = []

    def decision(self, shown: DecisionRecord, source: tuple[int, int] | None = None) -> bool:
        """Opens a slate's window. False for a repeat, since the first decision stands."""
        state, tally = self._state, self._tally
        if state.is_repeat(shown.request_id, shown.time):
            tally.duplicates += 1
            return False
        if (older := state.slates.get(shown.request_id)) and not older.closed:
            self._close(older)
        if state.was_erased(shown.user_id, shown.time):
            shown = _anonymous(shown)
        closes_at = round(shown.time + self._join.window, 6)
        slate = Slate(tally.slates, shown, closes_at, round(closes_at + self._join.late, 6), source=source)
        tally.slates += 1
        tally.open_slates += 1
        state.add_slate(slate)
        state.changes.slates.add(shown.request_id)
        if self._slate.shown_cooldown and shown.user_id is not None:
            self.cooldowns.append(
                Cooldown(shown.user_id, shown.item_ids, shown.time + self._slate.shown_cooldown)
            )
        if state.waiting:
            self._claim_waiting(slate)
        return True

    def click(self, click: Click, record: Record, clock: float) -> None:
        assert click.time is not None
        if self._is_repeat(click):
            return
        reward = (
            self._join.rewards.get(click.action or "click", 1.0) if click.reward is None else click.reward
        )
        signal = Signal(click.item_id, click.time, None if click.action == SEEN else reward)
        if click.request_id is not None and (slate := self._state.slates.get(click.request_id)):
            self._attach(slate, signal, record)
            return
        user_id = click.user_id if click.request_id is None else None
        expires_at = max(click.time, clock) + self._join.late
        waiting = PendingClick(self._tally.parked, click.request_id, user_id, signal, expires_at, record)
        self._tally.parked += 1
        self._tally.waiting += 1
        self._state.add_waiting(waiting)
        self._state.changes.waiting.add(waiting.number)

    def tag(self, event: TagEvent) -> None:
        assert event.time is not None
        if self._is_repeat(event) or self._state.was_erased(event.user_id, event.time):
            return
        if tagging := apply_tags(self._state, event):
            self.entries.append(tagging)

    def advance(self, watermarks: Watermarks) -> None:
        state = self._state
        if state.waiting:
            for waiting in state.take_unresolved(watermarks.decided):
                self._resolve(waiting)
            for waiting in state.expired_waiting(watermarks.decided):
                self._unpark(waiting)
                if not waiting.organic:
                    self._orphan(waiting.record, "request_id: no decision with this id came within join.late")
        # A click that is still to be matched may belong to a window that would close now.
        for slate in state.due(min(watermarks.clock, state.first_unresolved())):
            self._close(slate)

    def erase(self, user_id: str, time: float) -> None:
        """Withdraws the user's tags, and lets their impressions run out as anonymous ones."""
        state = self._state
        self._tally.erased += 1
        state.erased[user_digest(user_id)] = max(time, state.erased.get(user_digest(user_id), time))
        self.entries += withdraw_all(state, user_id, time)
        for slate in state.take_slates_of(user_id):
            slate.shown = _anonymous(slate.shown)
            state.changes.slates.add(slate.shown.request_id)
        for waiting in state.waiting_for(user_id=user_id):
            self._unpark(waiting)

    def _is_repeat(self, event: Click | TagEvent) -> bool:
        assert event.time is not None
        remember = self._join.window + self._join.late
        if event.event_id is None or self._state.is_new_event(event_key(event), event.time, remember):
            return False
        self._tally.duplicates += 1
        return True

    def _claim_waiting(self, slate: Slate) -> None:
        shown = slate.shown
        for waiting in self._state.waiting_for(request_id=shown.request_id):
            self._unpark(waiting)
            self._attach(slate, waiting.signal, waiting.record)
        for waiting in self._state.waiting_for(user_id=shown.user_id):
            signal = waiting.signal
            if (
                waiting.organic
                and shown.time <= signal.time <= slate.expires_at
                and signal.item_id in shown.item_ids
            ):
                self._tally.organic -= signal.reward is not None
                self._unpark(waiting)
                self._attach(slate, signal, waiting.record)

    def _resolve(self, waiting: PendingClick) -> None:
        """Gives a click that names a user to that user's latest impression of the item."""
        assert waiting.user_id is not None
        signal = waiting.signal
        if slate := self._state.latest_impression(waiting.user_id, signal.item_id, signal.time):
            self._unpark(waiting)
            self._attach(slate, signal, waiting.record)
            return
        self._tally.organic += signal.reward is not None
        if self._state.was_erased(waiting.user_id, signal.time):
            self._unpark(waiting)
            return
        waiting.organic = True
        self._state.changes.waiting.add(waiting.number)
        self._start_cooldown(waiting.user_id, signal)

    def _unpark(self, waiting: PendingClick) -> None:
        self._state.remove_waiting(waiting)
        self._tally.waiting -= 1

    def _attach(self, slate: Slate, signal: Signal, record: Record) -> None:
        if signal.item_id not in slate.shown.item_ids:
            self._orphan(record, "item_id: this item was not shown in that request's slate")
        elif signal.time > slate.expires_at:
            self._orphan(record, "time: the click is too late, past join.window and join.late")
        else:
            self._state.changes.slates.add(slate.shown.request_id)
            self._start_cooldown(slate.shown.user_id, signal)
            if signal.time >= slate.closes_at and not slate.closed:
                slate.held.append(signal)
            else:
                self._apply(slate, signal)

    def _apply(self, slate: Slate, signal: Signal) -> None:
        index = slate.shown.item_ids.index(signal.item_id)
        if signal.reward is None:
            if not slate.closed and index not in slate.seen:
                slate.seen.append(index)
            elif slate.closed and index not in slate.counted:
                self._emit(slate, "timeout", slate.closes_at, [index], 0.0)
            return
        before = slate.rewards.get(index)
        if before is None:
            reward = signal.reward
            self._tally.late += slate.closed
        elif self._join.rule == "first":
            self._tally.duplicates += 1
            return
        else:
            reward = max(before, signal.reward) if self._join.rule == "max" else before + signal.reward
        slate.rewards[index] = reward
        if index not in slate.counted:
            self._emit(slate, "click", signal.time, [index], reward)
        elif difference := reward - (before or 0.0):
            self._emit(slate, "correction", signal.time, [index], difference)

    def _close(self, slate: Slate) -> None:
        slate.closed = True
        self._tally.open_slates -= 1
        self._state.changes.slates.add(slate.shown.request_id)
        eligible = sorted(slate.seen) if self._join.require_seen else range(len(slate.shown.item_ids))
        if silent := [index for index in eligible if index not in slate.rewards]:
            self._emit(slate, "timeout", slate.closes_at, silent, 0.0)
        for signal in slate.held:
            self._apply(slate, signal)
        slate.held, slate.seen = [], []

    def _emit(self, slate: Slate, kind: OutcomeKind, time: float, indices: list[int], reward: float) -> None:
        shown = slate.shown
        vectors = {}
        for key, (user, items) in shown.vectors.items():
            width = len(items) // len(shown.item_ids)
            vectors[key] = user, b"".join([items[index * width : (index + 1) * width] for index in indices])
        self.entries.append(
            Observation(
                shown.request_id,
                shown.user_id,
                shown.policy,
                kind,
                time,
                shown.time,
                [shown.item_ids[index] for index in indices],
                [shown.positions[index] for index in indices],
                [reward] * len(indices),
                vectors,
                shown.context,
                slate.outcomes,
                self._tally.outcomes,
            )
        )
        slate.outcomes += 1
        self._tally.outcomes += 1
        if kind != "correction":
            slate.counted += indices

    def _start_cooldown(self, user_id: str | None, signal: Signal) -> None:
        who = EVERYONE if self._slate.cooldown_scope == "everyone" else user_id
        if who is not None and signal.reward is not None and self._slate.cooldown:
            self.cooldowns.append(Cooldown(who, [signal.item_id], signal.time + self._slate.cooldown))

    def _orphan(self, record: Record, reason: str) -> None:
        self._tally.orphans += 1
        self.orphans.append(Rejection(record, reason))


def event_key(event: Click | TagEvent) -> str:
    """Clicks and tags may come from systems that each number their events from 1."""
    return f"{event.type}:{event.event_id}"


def _anonymous(shown: DecisionRecord) -> DecisionRecord:
    vectors = {key: (bytes(len(user)), items) for key, (user, items) in shown.vectors.items()}
    return replace(shown, user_id=None, vectors=vectors, context={})
