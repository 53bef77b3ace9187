"""Folds the log into models."""

import math
from collections.abc import Collection

from infra.store.snapshots import erasures_after
from schemas.log import LogRecord, Observation
from streams.live.servers import Servers
from streams.replay.log import Place, Progress, read_log
from streams.replay.past import Past
from streams.replay.plan import Plan, Pupil, erase_users
from streams.stages.learn import unlearned


def fold_log(
    servers: Servers, plan: Plan, pupils: Collection[Pupil], end: int, past: Past, progress: Progress
) -> None:
    """Leaves each pupil at the place from which a live learner takes exactly what it has not."""
    start = Place(min(each.place.sequence for each in pupils), min(each.place.offset for each in pupils))
    end = end if plan.until_offset is None else min(end, plan.until_offset)
    for pupil in pupils:
        _compare(servers, pupil)
    left_out_at: Place | None = None
    last = start.sequence
    for record, offset in read_log(servers, start, end, progress):
        if plan.until < math.inf:
            earlier = [entry for entry in record.entries if entry.time < plan.until]
            if left_out_at is None and len(earlier) < len(record.entries):
                left_out_at = Place(last, offset)
            record.entries = earlier
        if offset < plan.since_offset:
            record.entries = [entry for entry in record.entries if not isinstance(entry, Observation)]
        for pupil in pupils:
            if _wants(pupil, record):
                pupil.learn(unlearned(record, pupil.model.spec), past)
                pupil.place = Place(record.sequence, offset + 1)
                _compare(servers, pupil)
        last = record.sequence
    for pupil in pupils:
        if left_out_at:
            # The log is not in the order of its times, so early entries lie beyond the first late one.
            pupil.place = left_out_at
            pupil.model.spec = pupil.model.spec.model_copy(update={"replayed": (last, plan.until)})
        erase_later_users(servers, pupil, plan.until, last if left_out_at else pupil.place.sequence)


def erase_later_users(servers: Servers, pupil: Pupil, until: float, sequence: int) -> None:
    """Erases the users whose erasure the replay did not come to, by time or by sequence."""
    with servers.database.read() as connection:
        digests = set(erasures_after(connection, sequence))
        if until < math.inf:
            digests |= {digest for digest, time in erasures_after(connection, 0).items() if time >= until}
    erase_users(pupil.model, digests)


def _wants(pupil: Pupil, record: LogRecord) -> bool:
    live = pupil.rebuilding
    return record.sequence > pupil.place.sequence and not (
        live and live.paused and record.sequence > live.sequence
    )


def _compare(servers: Servers, pupil: Pupil) -> None:
    live = pupil.rebuilding
    if live and pupil.place.sequence == live.sequence:
        if live.paused:
            erase_later_users(servers, pupil, math.inf, live.sequence)
        pupil.matches_live = pupil.summary()["checksum"] == live.checksum
