"""Featurize and join as transactions. Each depends on its records, its `Step` and the database alone."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from infra.kafka.cluster import Partition
from infra.registry.formats import decoder_of
from infra.store import catalog, joining, snapshots
from infra.store.commits import Access
from infra.store.erased_clicks import redact_waiting_clicks
from infra.store.feature_sets import stored_sets
from infra.store.offsets import Progress, save_progress
from policy.features.base import FeatureSet
from schemas import timing
from schemas.config import Config
from schemas.config.servers import TYPE_OF_STREAM
from schemas.events import Click, InputEvent, ItemEvent, TagEvent, UserEvent
from schemas.log import DecisionRecord, Item, SessionLink, SlateFeedback, Step, User
from schemas.records import Record, Rejection
from streams.features.active_sets import ActiveFeatureSets
from streams.runtime.known_vectors import KnownVectors
from streams.runtime.state_store import JoinStateStore
from streams.runtime.transaction import Transaction
from streams.runtime.watermarks import clock_time
from streams.servers import TYPES_READ
from streams.stages.featurize import Featurizer
from streams.stages.ingest import Ingest
from streams.stages.intake import BadRecord, Ignored, Intake
from streams.stages.item_changes import as_changes
from streams.stages.vector_references import by_reference

_MOST_PARTITIONS, _MOST_IN_A_BATCH = 2**12, 2**14


class MustBeAlone(Exception):
    """A transaction of the join has to add to the catalogue, which a shard may not."""


@dataclass
class Parsed:
    """A batch of records as events."""

    events: list[tuple[Record, InputEvent | DecisionRecord]] = field(default_factory=list)  # as they arrived
    rejections: list[Rejection] = field(default_factory=list)
    times: dict[Partition, float] = field(default_factory=dict)  # of each one's last event not dated ahead
    latest: float = -math.inf  # of any but tags, which need no window and so move no clock

    @property
    def erases(self) -> bool:
        return any(isinstance(event, UserEvent) and event.removed for _, event in self.events)


class Steps:
    """Runs a batch through a stage: loads the state that it needs, applies it, and saves the state."""

    def __init__(self, config: Config, feature_sets: Iterable[FeatureSet]) -> None:
        self._config = config
        self._intake = Intake(config, decoder_of(config))
        self._types = {config.kafka.topic(stream): name for stream, name in TYPE_OF_STREAM.items()}
        self._clicks = config.kafka.topic("clicks")
        self._featurizer = Featurizer(feature_sets)
        self._active_sets = ActiveFeatureSets()
        self.known_vectors = KnownVectors(config.retention.history)

    def parse(self, records: list[Record], wall: float, stage: str) -> Parsed:
        """Reads a batch's events. It needs no lock, so workers do it side by side."""
        parsed = Parsed()
        for record in _in_arrival_order(records):
            name = self._types[record.origin]
            if record.timestamp is None:
                record.timestamp = wall
            try:
                event = (
                    self._intake.read_decision(record, wall)
                    if name == "decision"
                    else self._intake.read(record, TYPES_READ[stage], wall)
                )
            except Ignored:
                continue
            except BadRecord as error:
                parsed.rejections.append(Rejection(record, str(error)))
                continue
            if event is not None:
                assert event.time is not None and record.partition is not None
                parsed.events.append((record, event))
                time = self._clock_time(event, record, wall)
                if event.time <= time + timing.PRODUCER_SKEW:
                    parsed.times[record.origin, record.partition] = event.time
                if not isinstance(event, TagEvent):
                    parsed.latest = max(parsed.latest, time)
        return parsed

    def featurize(self, transaction: Transaction, parsed: Parsed) -> None:
        """Merges one batch of items and users, and carries out its erasures."""
        connection, tally, version = transaction.connection, transaction.state.tally, transaction.version
        events = [(record, each) for record, each in parsed.events if isinstance(each, ItemEvent | UserEvent)]
        item_events = [event for _, event in events if event.type == "item"]
        user_events = [event for _, event in events if event.type == "user"]
        user_ids = {event.user_id for event in user_events}
        state = JoinStateStore(transaction, self._config.join)
        state.load_users(user_ids, {event.user_id for event in user_events if event.removed})
        ingest = Ingest(self._config, self._active_sets.featurizer(connection), state, tally)
        known = catalog.load_items(connection, {event.item_id for event in item_events})
        ingest.items = dict(known)
        ingest.users = catalog.load_users(connection, user_ids)
        self._read_inputs(transaction, parsed)
        for record, event in events:
            try:
                ingest.apply(event, record, tombstone=record.value is None)
            except BadRecord as error:
                transaction.rejections.append(Rejection(record, str(error)))
        transaction.entries += as_changes(ingest.take_entries(), known)

        changed = [item for item_id, item in ingest.items.items() if item is not known.get(item_id)]
        catalog.save_items(connection, changed, version)
        announced = {event.item_id for event in item_events if "image" in event.model_fields_set}
        self._active_sets.queue_images(connection, ingest.items.values(), announced)
        users = [entry for entry in transaction.entries if isinstance(entry, User)]
        erased = {user.user_id: state.erased_at(user.user_id) for user in users if user.removed}
        catalog.save_users(connection, users, version)
        catalog.save_erasures(connection, erased, version)
        state.erase_stored(erased)
        snapshots.erase_from_inactive(connection, erased.keys(), self._config.policies)
        state.save(transaction.step.wall)
        redact_waiting_clicks(connection, erased)

    def join(self, transaction: Transaction, parsed: Parsed) -> bool:
        """Joins one batch and closes the windows that are due. True if more are due than fit in this transaction."""
        connection, commit, step = transaction.connection, transaction.state, transaction.step
        assert step.watermarks is not None
        clock = step.watermarks.clock
        decisions = [(record, event) for record, event in parsed.events if isinstance(event, DecisionRecord)]
        feedback = [(record, event) for record, event in parsed.events if isinstance(event, Click | TagEvent)]
        shown = [event for _, event in decisions]
        self._add_missing_vectors(transaction, shown, self._featurizer)
        vectors: dict[bytes, bytes] = {}
        decisions = [(record, by_reference(event, vectors)) for record, event in decisions]
        state = JoinStateStore(transaction, self._config.join)
        state.load_batch(shown, [event for _, event in feedback])
        if step.scope:
            commit.tally.slates = commit.tally.parked = self._first_number(step, step.scope.began)
        ingest = Ingest(self._config, self._featurizer, state, commit.tally)
        ingest.join.makes_settlements = not step.legacy  # models learn all of that log's clicks at once
        ingest.join.take_handed_over()
        for record, event in (*decisions, *feedback):
            ingest.apply(event, record, clock=clock, now=self._clock_time(event, record, step.wall))
        ingest.join.advance(step.watermarks)
        if unknown := ingest.unknown_items():
            ingest.items = catalog.load_items(connection, unknown)
            implied = ingest.imply_items(self._active_sets.featurizer(connection))
            if implied and transaction.access is not Access.ALONE:
                raise MustBeAlone
            catalog.save_items(connection, implied, transaction.version)
        entries = transaction.entries = ingest.take_entries()
        self._add_new_sets(transaction, [entry for entry in entries if isinstance(entry, SlateFeedback)])
        self.known_vectors.provide(transaction, vectors)

        self._read_inputs(transaction, parsed)
        transaction.rejections += ingest.join.orphans
        transaction.changed = state.save(step.wall)
        links = [entry for entry in entries if isinstance(entry, SessionLink)]
        transaction.cooldowns = catalog.prepare_cooldowns(connection, ingest.join.cooldowns, links)
        commit.hear(parsed.latest, step.wall)
        if (transaction.changed or step.ranges) and clock > -math.inf:
            commit.clock = clock
            # The first shard sweeps for all.
            if 0 in state.shards and step.wall > commit.swept_at + timing.SWEEP_EVERY:
                commit.swept_at, until = step.wall, min(clock, state.first_unresolved())
                if joining.sweep(connection, until, step.wall - timing.IDS_KEPT):
                    transaction.footprint.swept = until
        return state.has_more

    def _first_number(self, step: Step, began: int) -> int:
        """For a transaction's slates and clicks. Those that run side by side read other partitions of the clicks."""
        clicks = (partition for topic, partition, *_ in step.ranges if topic == self._clicks)
        return ((began + 1) * _MOST_PARTITIONS + min(clicks, default=0)) * _MOST_IN_A_BATCH

    def _clock_time(self, event: InputEvent | DecisionRecord, record: Record, wall: float) -> float:
        assert event.time is not None
        return clock_time(event.time, record.timestamp, wall, self._config.join.max_future)

    def _add_new_sets(self, transaction: Transaction, outcomes: list[SlateFeedback]) -> None:
        """Gives outcomes vectors in the feature sets that came into use after their decisions were made."""
        active = self._active_sets.featurizer(transaction.connection).feature_sets if outcomes else {}
        if any(not active.keys() <= seen.vectors.keys() for seen in outcomes):
            # While a set is being filled, some items have no vector in it. `replay` makes up for those outcomes.
            stored = stored_sets(transaction.connection)
            filled = Featurizer(each for key, each in active.items() if stored[key].state == "filled")
            self._add_missing_vectors(transaction, outcomes, filled)

    def _add_missing_vectors(
        self,
        transaction: Transaction,
        decisions: Sequence[DecisionRecord | SlateFeedback],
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
