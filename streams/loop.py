"""All four stages in one process, with no broker and no database."""

import math
from collections.abc import Mapping
from typing import NamedTuple

from policy.features.base import FeatureSet
from policy.model import Model, ModelSpec
from schemas.config import Config
from schemas.events import Click, Decision, InputEvent, ItemEvent, Request, TagEvent, UserEvent
from schemas.joining import Tally
from schemas.log import DecisionRecord, Entry, Item, User, Watermarks
from schemas.records import Record, Rejection
from streams.features.binding import bind_feature_sets
from streams.features.local_images import LocalImages
from streams.stages.decide import Answer, Decider, Served
from streams.stages.featurize import Featurizer
from streams.stages.intake import Intake
from streams.stages.join import Join
from streams.stages.join_state import JoinState
from streams.stages.learn import model_version

__all__ = ["Handled", "Loop"]

_NO_RECORD = Record("", None, 0, None)


class Handled(NamedTuple):
    answer: Answer | None  # to a request, unless its id was a repeat
    entries: list[Entry]  # what the log would get, in order
    orphans: list[Rejection]


class Loop:
    """Each event, which must have a time, has its full effect before the next is handled.

    With `hand_over`, models take in the log only once in that many seconds of event time, as in the survey.
    """

    def __init__(
        self,
        config: Config,
        feature_sets: Mapping[str, FeatureSet] | None = None,
        hand_over: float | None = None,
    ) -> None:
        sets = feature_sets or bind_feature_sets(config, None)
        self.models = {
            name: Model(ModelSpec.from_config(config, name, sets[name])) for name in config.policies
        }
        self.decider = Decider(
            config, sets, {name: Served(m, model_version(1, 0)) for name, m in self.models.items()}
        )
        self.tally = Tally()
        self.items: dict[str, Item] = {}
        self.users: dict[str, User] = {}
        self._intake, self._featurizer = Intake(config), Featurizer(sets.values())
        self._filter_only = config.features.filter_only
        self._images = LocalImages(config.features.image, sets.values())
        self._state = JoinState()
        self._join = Join(config, self._state, self.tally)
        self._hand_over, self._next_hand_over = hand_over, -math.inf
        self._unlearned: list[Entry] = []
        self._learned = 0
        self._entries: list[Entry] = []

    def handle(
        self, event: InputEvent | DecisionRecord, record: Record = _NO_RECORD, *, tombstone: bool = False
    ) -> Handled:
        """Closes the windows that end by the event's time, then handles it. It may raise `BadRecord`."""
        assert event.time is not None
        self._advance(event.time)
        answer = None
        match event:
            case Request():
                answer = self._request(event)
            case Click():
                self._join.click(event, record, event.time)
            case TagEvent():
                self._join.tag(event)
            case ItemEvent():
                self._item(event, tombstone)
            case UserEvent():
                self._user(event)
            case Decision() | DecisionRecord():
                if shown := event if isinstance(event, DecisionRecord) else self._intake.shown(event):
                    self._featurizer.add_vectors(shown, self.users.get(shown.user_id or ""), self.items)
                    self._join.decision(shown)
        return self.advance(event.time)._replace(answer=answer)

    def advance(self, time: float) -> Handled:
        self._advance(time)
        self._state.forget(time)
        handled = Handled(None, self._entries, self._join.orphans)
        self._entries, self._join.orphans = [], []
        return handled

    def finish(self) -> Handled:
        """The end of input: every window closes, and clicks that still wait are orphans."""
        return self.advance(math.inf)

    def _request(self, request: Request) -> Answer | None:
        assert request.time is not None
        if self._state.is_repeat(request.request_id, request.time):
            self.tally.duplicates += 1
            return None
        answer = self.decider.decide(request)
        if answer.trace:
            self._join.decision(answer.trace.shown)
        return answer

    def _item(self, event: ItemEvent, tombstone: bool) -> None:
        item = self._featurizer.merge_item(
            self.items.get(event.item_id),
            event,
            self.tally,
            tombstone=tombstone,
            filter_only=self._filter_only,
        )
        if (pictured := self._images.embed(item, announced="image" in event.model_fields_set)) is not item:
            item = self._featurizer.with_vectors(pictured)
        self.items[item.item_id] = item
        self.decider.catalog.put(item)
        self._join.entries.append(item)

    def _user(self, event: UserEvent) -> None:
        user = self.users[event.user_id] = self._featurizer.merge_user(self.users.get(event.user_id), event)
        self.decider.user_cache.put(user)
        if user.removed:
            self._join.erase(user.user_id, user.time)
            del self.users[user.user_id]
        self._join.entries.append(user)

    def _advance(self, time: float) -> None:
        join = self._join
        join.advance(Watermarks(clock=time, decided=time))
        for cooldown in join.cooldowns:
            self.decider.user_cache.start_cooldown(cooldown)
        self._entries += join.entries
        self._unlearned += join.entries
        join.entries, join.cooldowns = [], []
        if self._unlearned and time >= self._next_hand_over:
            self._learn()
        if self._hand_over and self._next_hand_over <= time < math.inf:
            self._next_hand_over = (time // self._hand_over + 1) * self._hand_over

    def _learn(self) -> None:
        self._learned += len(self._unlearned)
        for served in self.decider.served.values():
            for entry in self._unlearned:
                served.model.apply(entry)
            served.version = model_version(1, self._learned)
        self._unlearned = []
