"""Cuts the log, and with it the snapshots and the erasures that are older than `retention.history`."""

import logging
import math
from typing import NamedTuple

from sqlalchemy import Connection

from infra.kafka.cluster import KafkaDown, Partition
from infra.kafka.scan import scan
from infra.store import erasures
from infra.store.commits import published_offset
from infra.store.dead_letters import delete_older
from infra.store.flushes import flush_model
from infra.store.models import StoredModel, flushed_models, live_models
from infra.store.monitoring.rewards import read_state
from infra.store.offsets import read_progress
from infra.store.retention import Mark, Retention, add_mark, mark_at, may_cut, read_retention, save_retention
from infra.store.snapshots import discard, snapshots
from schemas.errors import UserError
from streams.admin.retention.settings import letters_kept
from streams.log.reader import Place, log_span
from streams.models.snapshots import expired
from streams.servers import Servers

logger = logging.getLogger(__name__)


class Hold(NamedTuple):
    """Something that needs the log from a place on."""

    place: Place
    model: StoredModel | None  # None for the monitor


def round_length(state: Retention) -> float:
    """The time between two cuts."""
    return min(60.0, max(0.5, min(state.history, letters_kept(state)) / 20))


def holds(connection: Connection, first: int) -> list[Hold]:
    """Of a log that begins at offset `first`. Every stored policy counts, whichever files declare it."""
    stored = [*flushed_models(connection).values(), *snapshots(connection)]
    found = [Hold(Place.of(each), each) for each in stored if each.live or each.next_offset >= first]
    monitor = read_state(connection)
    if monitor.next_offset >= max(1, first):
        found.append(Hold(Place(monitor.sequence, monitor.next_offset), None))
    return found


def cut(servers: Servers, now: float) -> None:
    """Does one round, unless another worker just has. It is safe to stop at any point, and to run side by side."""
    with servers.database.write() as connection:
        state = read_retention(connection, lock=True)
        if 0 <= now - state.cut_at < round_length(state):
            return
        state.cut_at = now
        save_retention(connection, state)
    doomed: dict[Partition, int] = {}
    if (kept := letters_kept(state)) < math.inf:
        delete_older(servers.database, now - kept)
    if servers.cluster.is_embedded:
        return  # the mock broker can't delete records
    if kept < math.inf:
        doomed |= servers.cluster.offsets_at(servers.partitions("dead-letters"), now - kept)
    mark, finished = None, []
    if state.history < math.inf:
        _flush_older(servers, now - state.history / 4)
        _mark(servers, now)
        _discard_expired(servers, now)
        state, mark = _move_cut(servers, now)
        doomed[servers.log] = state.cut_offset
    if mark:
        finished = _finished_erasures(servers, state, mark)
    if mark and finished:
        # Others read these topics, so they are cut only as far as an erasure asks.
        doomed |= {at: max(offset, doomed.get(at, 0)) for at, offset in mark.outputs.items()}
        delete_older(servers.database, mark.time)
    if _delete(servers, doomed, state) and mark and finished:
        with servers.database.write() as connection:
            erasures.complete(connection, finished, mark.time)


def _flush_older(servers: Servers, time: float) -> None:
    """A model holds the log from its last flush, which a short history or a stopped learner leaves too far back."""
    with servers.database.read() as connection:
        live, flushed = live_models(connection), flushed_models(connection)
    for name, each in flushed.items():
        if each.saved_at < time and name in live and live[name].position != each.position:
            flush_model(servers.database, each.id)


def _mark(servers: Servers, now: float) -> None:
    """Notes what a backup that is taken now would need."""
    with servers.database.read() as connection:
        live, published = flushed_models(connection), published_offset(connection)
        joined = read_progress(connection, "join")
    # While the outbox is being published, a restored database would need more than its learners do.
    if published < min((each.next_offset for each in live.values()), default=math.inf):
        return
    outputs = servers.cluster.end_offsets(servers.partitions("outcomes", "dead-letters"))
    outputs |= {at: joined[at].next_offset for at in servers.partitions("decisions") if at in joined}
    with servers.database.write() as connection:
        read_retention(connection, lock=True)
        # One that has gone back meanwhile has lowered only the mark before this.
        lowest = [
            min(each, live.get(name, each), key=lambda stored: stored.next_offset)
            for name, each in flushed_models(connection).items()
        ]
        add_mark(connection, now, lowest, outputs)


def _discard_expired(servers: Servers, now: float) -> None:
    with servers.database.write() as connection:
        state = read_retention(connection, lock=True)
        if not may_cut(connection):
            return
        mark = mark_at(connection, now - state.history)
        state.due = {name: sequence for name, (sequence, _) in mark.learners.items()} if mark else {}
        save_retention(connection, state)
        # In this order, the start of a generation that begins meanwhile is not among them.
        kept, live = snapshots(connection), live_models(connection)
    old = [
        each.id
        for name, due in state.due.items()
        if name in live
        for each in expired(live[name], [each for each in kept if each.name == name], due)
    ]
    if old:
        discard(servers.database, old)


def _move_cut(servers: Servers, now: float) -> tuple[Retention, Mark | None]:
    """Stores the new beginning of the log, so that no model starts before it, and only then may Kafka be told."""
    first = log_span(servers)[0]
    with servers.database.write() as connection:
        state = read_retention(connection, lock=True)
        if not may_cut(connection) or (mark := mark_at(connection, now - state.history)) is None:
            return state, None
        held = holds(connection, max(first, state.cut_offset))
        stored = [hold.model for hold in held if hold.model]
        with_snapshot = {(each.name, each.generation) for each in stored if not each.live}
        # Until its learner has taken one, only the whole log leads to such a model.
        if not first and any((each.name, each.generation) not in with_snapshot for each in stored):
            return state, mark
        backups = [Place(*each) for each in mark.learners.values()]
        place = min([*backups, *(hold.place for hold in held)], key=lambda each: each[::-1])
        if place.offset > state.cut_offset:
            state.cut_sequence, state.cut_offset = place
            state.cut_time = mark.time
            save_retention(connection, state)
    return state, mark


def _finished_erasures(servers: Servers, state: Retention, mark: Mark) -> list[str]:
    """The digests of those that a cut at `mark` completes. It spares the decisions that the join had yet to read."""
    with servers.database.read() as connection:
        if not erasures.pending_before(connection, state.cut_sequence, mark.time):
            return []
    spared = {
        at: (offset, offset + 1)
        for at, (first, end) in servers.spans("decisions").items()
        if (offset := max(first, mark.outputs.get(at, 0))) < end
    }
    until = min([mark.time, *(each.timestamp or mark.time for each in scan(servers.config.kafka, spared))])
    with servers.database.read() as connection:
        return erasures.pending_before(connection, state.cut_sequence, until)


def _delete(servers: Servers, offsets: dict[Partition, int], before: Retention) -> bool:
    """False if Kafka refuses, which `status` then shows. The loop itself has no need to stop."""
    firsts, refusal = servers.cluster.first_offsets(offsets), None
    try:
        servers.cluster.delete_records({at: offset for at, offset in offsets.items() if offset > firsts[at]})
    except KafkaDown:
        raise
    except UserError as error:
        refusal = str(error)
    if refusal != before.refusal:
        if refusal:
            logger.warning("Old records stay in their topics: %s", refusal)
        with servers.database.write() as connection:
            state = read_retention(connection, lock=True)
            state.refusal = refusal
            save_retention(connection, state)
    return refusal is None
