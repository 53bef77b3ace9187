"""Featurize and join as transactions. Each depends on its records, its `Step` and the database alone."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from infra.kafka.cluster import Partition
from infra.store import catalog, joining, snapshots
from infra.store.feature_sets import stored_sets
from infra.store.offsets import Progress, save_progress
from policy.features.base import FeatureSet
from schemas.config import Config
from schemas.config.servers import TYPE_OF_STREAM
from schemas.events import Click, InputEvent, ItemEvent, TagEvent, UserEvent
from schemas.joining import user_digest
from schemas.log import DecisionRecord, Entry, Item, Observation, User
from schemas.records import Record, Rejection
from streams.features.active_sets import ActiveFeatureSets
from streams.runtime.state_store import JoinStateStore
from streams.runtime.transaction import Transaction
from streams.stages.featurize import Featurizer
from streams.stages.intake import BadRecord, Ignored, Intake
from streams.stages.join import Join

_SWEEP_EVERY = 5.0
# When history is played fast, a day passes while a restarted decider has yet to repeat its last decisions.
# So ids are kept for this much wall time at least.
_KEEP_AT_LEAST = 600.0


class Parsed(NamedTuple):
    events: list[tuple[Record, InputEvent | DecisionRecord]]  # in the order in which they reached Kafka
    rejections: list[Rejection]
    times: dict[Partition, float]  # of each partition's last event

    @property
    def latest(self) -> float:
        """Tags need no window, so they move no clock."""
        times = (event.time for _, event in self.events if not isinstance(event, TagEvent))
        return max((time for time in times if time is not None), default=-math.inf)


class Steps:
    def __init__(self, config: Config, feature_sets: Iterable[FeatureSet]) -> None:
        self._config = config
        self._intake = Intake(config)
        self._types = {config.kafka.topic(stream): name for stream, name in TYPE_OF_STREAM.items()}
        self.featurizer = Featurizer(feature_sets)
        self._active_sets = ActiveFeatureSets()

    def parse(self, records: list[Record], wall: float) -> Parsed:
        """Needs no lock, so workers do it side by side."""
        parsed = Parsed([], [], {})
        for record in _in_arrival_order(records):
            name = self._types[record.origin]
            if record.timestamp is None:
                record.timestamp = wall
            try:
                event = (
                    self._intake.read_decision(record, wall)
                    if name == "decision"
                    else self._intake.read(record, name, wall)
                )
            except Ignored:
                continue
            except BadRecord as error:
                parsed.rejections.append(Rejection(record, str(error)))
                continue
            if event is not None:
                assert event.time is not None and record.partition is not None
                parsed.events.append((record, event))
                parsed.times[record.origin, record.partition] = event.time
        return parsed

    def featurize(self, transaction: Transaction, parsed: Parsed) -> None:
        connection, tally = transaction.connection, transaction.state.tally
        user_events = [event for _, event in parsed.events if isinstance(event, UserEvent)]
        item_ids = {event.item_id for _, event in parsed.events if isinstance(event, ItemEvent)}
        items = catalog.load_items(connection, item_ids)
        featurizer, announced = self._active_sets.featurizer(connection), set()
        users = catalog.load_users(connection, {event.user_id for event in user_events})
        erased = {event.user_id for event in user_events if event.removed}
        join_state = JoinStateStore(connection, tally)
        join_state.load_users(erased)
        join = Join(self._config, join_state, tally)
        self._read_inputs(transaction, parsed)
        for record, event in parsed.events:
            try:
                if isinstance(event, ItemEvent):
                    known = items.get(event.item_id)
                    items[event.item_id] = featurizer.merge_item(
                        known,
                        event,
                        tally,
                        tombstone=record.value is None,
                        filter_only=self._config.features.filter_only,
                    )
                    join.entries.append(items[event.item_id])
                    if "image" in event.model_fields_set:
                        announced.add(event.item_id)
                elif isinstance(event, UserEvent):
                    user = users[event.user_id] = featurizer.merge_user(users.get(event.user_id), event)
                    if user.removed:
                        join.erase(user.user_id, user.time)
                    join.entries.append(user)
            except BadRecord as error:
                transaction.rejections.append(Rejection(record, str(error)))
        transaction.entries += join.entries
        catalog.save_items(connection, items.values(), transaction.version)
        self._active_sets.queue_images(connection, items.values(), announced)
        catalog.save_users(connection, users.values(), transaction.version)
        catalog.save_erasures(
            connection, {each: join_state.erased[user_digest(each)] for each in erased}, transaction.version
        )
        snapshots.erase_from_inactive(connection, erased, self._config.policies)
        join_state.save(transaction.step.wall)

    def join(self, transaction: Transaction, parsed: Parsed) -> bool:
        """True when more is due than it took."""
        connection, state, step = transaction.connection, transaction.state, transaction.step
        assert step.watermarks is not None
        decisions = [(record, event) for record, event in parsed.events if isinstance(event, DecisionRecord)]
        feedback = [(record, event) for record, event in parsed.events if isinstance(event, Click | TagEvent)]
        shown = [event for _, event in decisions]
        self._add_missing_vectors(transaction, shown, self.featurizer)
        join_state = JoinStateStore(connection, state.tally)
        join_state.load_for(shown, [event for _, event in feedback], step.watermarks)
        join = Join(self._config, join_state, state.tally)
        for record, decision in decisions:
            join.decision(decision, (record.partition or 0, record.offset))
        for record, event in feedback:
            if isinstance(event, Click):
                join.click(event, record, step.watermarks.clock)
            else:
                join.tag(event)
        join.advance(step.watermarks)
        self._add_new_sets(transaction, join.entries)

        self._read_inputs(transaction, parsed)
        transaction.entries += join.entries
        transaction.rejections += join.orphans
        transaction.changed = join_state.save(step.wall)
        catalog.save_cooldowns(connection, join.cooldowns, transaction.version)
        state.hear(parsed.latest, step.wall)
        if (transaction.changed or step.ranges) and step.watermarks.clock > -math.inf:
            state.clock = step.watermarks.clock
            if step.wall > state.swept_at + _SWEEP_EVERY:
                state.swept_at = step.wall
                joining.sweep(
                    connection,
                    min(step.watermarks.clock, join_state.first_unresolved()),
                    step.wall - _KEEP_AT_LEAST,
                )
        return join_state.has_more

    def _add_new_sets(self, transaction: Transaction, entries: list[Entry]) -> None:
        """A set that came into use after a decision was made still gets vectors in its outcomes."""
        outcomes = [entry for entry in entries if isinstance(entry, Observation)]
        active = self._active_sets.featurizer(transaction.connection).feature_sets if outcomes else {}
        if any(not active.keys() <= seen.vectors.keys() for seen in outcomes):
            # While a set is being filled, some items have no vector in it. `replay` makes up for those outcomes.
            stored = stored_sets(transaction.connection)
            filled = Featurizer(each for key, each in active.items() if stored[key].state == "filled")
            self._add_missing_vectors(transaction, outcomes, filled)

    def _add_missing_vectors(
        self,
        transaction: Transaction,
        decisions: Sequence[DecisionRecord | Observation],
        featurizer: Featurizer,
    ) -> None:
        keys = featurizer.feature_sets.keys()
        lacking = [shown for shown in decisions if not keys <= shown.vectors.keys()]
        connection = transaction.connection
        items: dict[str, Item] = catalog.load_items(
            connection, {each for shown in lacking for each in shown.item_ids}
        )
        users: dict[str, User] = catalog.load_users(
            connection, {shown.user_id for shown in lacking if shown.user_id}
        )
        for shown in lacking:
            featurizer.add_vectors(shown, users.get(shown.user_id or ""), items)

    def _read_inputs(self, transaction: Transaction, parsed: Parsed) -> None:
        step = transaction.step
        progress = {
            (topic, partition): Progress(reached, parsed.times.get((topic, partition)))
            for topic, partition, _, reached in step.ranges
        }
        save_progress(transaction.connection, step.stage, progress)
        transaction.rejections += parsed.rejections


def _in_arrival_order(records: list[Record]) -> list[Record]:
    """By timestamp across partitions, but never against the order within one."""
    latest: dict[tuple[str, int | None], float] = {}

    def place(record: Record) -> tuple[float, str, int | None, int]:
        at = record.origin, record.partition
        latest[at] = max(latest.get(at, 0.0), record.timestamp or 0.0)
        return latest[at], *at, record.offset

    return sorted(records, key=place)
