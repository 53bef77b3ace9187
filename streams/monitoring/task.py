"""The monitor: reads the log, and counts each outcome once, when its window has closed.

A click is known at once, but that the other items were passed over is known only at the window's end. Counted as
they come, the latest decisions would all look like hits. So clicks are held until their windows close.
"""

import logging
import math
import time
from collections.abc import Mapping, Sequence

from msgspec.structs import replace
from sqlalchemy import Connection

from infra.kafka.cluster import Partition
from infra.kafka.task import Batch, Reposition, Task
from infra.store.monitoring import rewards as stored
from infra.store.monitoring.periods import erase_units
from schemas.joining import user_digest
from schemas.log import LogRecord, Observation, User
from schemas.monitoring import NO_PLACEMENT, MonitorState, Result
from streams.admin.shared_settings import SharedSettings
from streams.monitoring.coverage import count_items
from streams.monitoring.experiments import count_units, forget_units
from streams.monitoring.progress import JoinProgress
from streams.monitoring.rewards import count_rewards
from streams.monitoring.silence import watch_silence
from streams.servers import Servers
from streams.stages.learn import read_log_record

logger = logging.getLogger(__name__)

_FORGET_EVERY = 600.0


class MonitorTask(Task):
    """Counts rewards and A/B totals from the log, and stores its offset with them."""

    name = "monitor"
    wait = 0.5
    linger = 0.5
    most_records = 32

    def __init__(self, servers: Servers) -> None:
        self.topics = servers.topics("log")
        self._servers, self._join = servers, servers.config.join
        self._state: MonitorState | None = None
        self._progress = JoinProgress([])
        self._forgot_at = -math.inf

    def start(self, committed: Mapping[Partition, int | None]) -> dict[Partition, int]:
        log, cluster = self._servers.log, self._servers.cluster
        self._state = None
        if log not in committed:
            return {}
        with self._servers.database.write() as connection:
            state = stored.read_state(connection, lock=True)
        first, end = cluster.first_offsets([log])[log], cluster.end_offsets([log])[log]
        if not first <= state.next_offset <= end:
            logger.warning(
                "The log has no offset %d, so the monitor goes on from %d.", state.next_offset, first
            )
            with self._servers.database.write() as connection:
                state = replace(stored.read_state(connection, lock=True), next_offset=first)
                stored.save_state(connection, state)
        self._state = state
        self._progress = JoinProgress(shard for _, shard in self._servers.partitions("decisions"))
        return {log: state.next_offset}

    def handle(self, batch: Batch) -> None:
        assert self._state
        first, reached = batch.spans.get(self._servers.log, (self._state.next_offset,) * 2)
        idle_at = time.time() if first == reached else None
        if idle_at and self._state.closed >= self._closed(self._state, idle_at):
            return
        records = [record for each in batch.records if (record := read_log_record(each.value))]
        with self._servers.database.write() as connection:
            state = stored.read_state(connection, lock=True)
            if state.next_offset != first:
                raise Reposition
            self._join = SharedSettings.read(connection).applied_to(self._servers.config).join
            results = self._take(connection, state, records)
            state.closed = self._closed(state, idle_at or self._progress.wall)
            self._count_or_hold(connection, state, results)
            state.next_offset = reached
            stored.save_state(connection, state)
        self._state = state

    def durable(self) -> Mapping[Partition, int]:
        return {self._servers.log: state.next_offset} if (state := self._state) else {}

    def _take(
        self, connection: Connection, state: MonitorState, records: Sequence[LogRecord]
    ) -> list[Result]:
        results: list[Result] = []
        for record in records:
            # Unlike a model, a chart can go on after a gap. So this drops repeats without a `LogCursor`.
            if record.sequence <= state.sequence:
                continue
            state.sequence = record.sequence
            self._progress.see(record, self._join.window)
            if record.step and record.step.watermarks:
                state.clock = max(state.clock, record.step.watermarks.clock)
            for entry in record.entries:
                if isinstance(entry, Observation):
                    results.append(_result(entry))
                elif isinstance(entry, User) and entry.removed:
                    results = _erase(connection, entry.user_id, results)
        return results

    def _closed(self, state: MonitorState, wall: float) -> float:
        return max(state.closed, self._progress.closed(wall, state.clock, self._join.window))

    def _count_or_hold(self, connection: Connection, state: MonitorState, results: Sequence[Result]) -> None:
        stored.hold(connection, [each for each in results if each.decided_at > state.closed])
        due = stored.take_held(connection, state.closed)
        if due := due + [each for each in results if each.decided_at <= state.closed]:
            self._count(connection, state, due)

    def _count(self, connection: Connection, state: MonitorState, results: Sequence[Result]) -> None:
        watch_silence(state, results)
        for each in results:
            state.impressions[each.policy] = state.impressions.get(each.policy, 0) + each.impressions
            state.reward[each.policy] = state.reward.get(each.policy, 0.0) + each.reward
            impressions, reward = state.placements.get(each.placement, (0, 0.0))
            state.placements[each.placement] = impressions + each.impressions, reward + each.reward
        state.clicks += sum(each.delay is not None for each in results)
        remember = self._join.window + self._join.late
        count_rewards(connection, results, state.closed, self._join.window)
        count_items(connection, results, state.closed)
        count_units(connection, results, remember)
        if time.monotonic() > self._forgot_at + _FORGET_EVERY:
            self._forgot_at = time.monotonic()
            forget_units(connection, state.closed, remember)


def _result(seen: Observation) -> Result:
    return Result(
        seen.request_id,
        seen.user_id,
        seen.policy,
        seen.decided_at,
        0 if seen.kind == "correction" else len(seen.item_ids),
        sum(seen.rewards),
        None if seen.kind == "timeout" else seen.time - seen.decided_at,
        seen.placement or NO_PLACEMENT,
        seen.session_id if seen.user_id is None else None,
        dict(zip(seen.item_ids, seen.rewards, strict=True)),
    )


def _erase(connection: Connection, user_id: str, results: Sequence[Result]) -> list[Result]:
    """As in the join, what is under way runs out as anonymous."""
    erase_units(connection, [user_digest(user_id)])
    return [
        replace(each, user_id=None) if each.user_id == user_id else each
        for each in [*stored.take_held_of(connection, [user_id]), *results]
    ]
