"""Pause, rollback and resume."""

import math
import time
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from infra.store import unfinished
from infra.store.commits import read_last_commit
from infra.store.flushes import flush_model
from infra.store.models import StoredModel, live_models
from infra.store.offsets import read_progress
from infra.store.snapshots import copy_model, discard, overwrite, snapshots
from schemas.errors import UserError, suggest
from schemas.log import Observation
from schemas.times import format_time
from streams.log.reader import BEGINNING, Place, log_span, reaches, read_log
from streams.models.generations import change_spec, misfit, retire, start_generation
from streams.models.snapshots import bases
from streams.servers import INPUTS, Servers
from streams.stages.learn import unlearned

_ROLLBACK = "rollback to"


class Restart(NamedTuple):
    """The model that a policy goes on from after a rollback or a resume."""

    live: StoredModel
    skipped: tuple[float, float] | None  # the times of the decisions that it will not learn from


def live_model(servers: Servers, name: str | None) -> StoredModel:
    """Without a name, that of the only configured policy."""
    if name is None and len(servers.config.policies) > 1:
        raise UserError(f"say which policy: {', '.join(servers.config.policies)}")
    name = next(iter(servers.config.policies)) if name is None else name
    with servers.database.read() as connection:
        stored = live_models(connection)
    if name not in stored:
        way_out = "run `slateloop init`" if name in servers.config.policies else suggest(name, stored)
        raise UserError(f"the database has no model of {name[:80]!r}; {way_out}")
    return stored[name]


def find_snapshot(servers: Servers, snapshot_id: int, name: str | None = None) -> StoredModel:
    with servers.database.read() as connection:
        found = [each for each in snapshots(connection, name) if each.id == snapshot_id]
    if not found:
        raise UserError(f"{name or 'the database'} has no snapshot {snapshot_id}; see `slateloop model list`")
    return found[0]


def delete_snapshot(servers: Servers, snapshot_id: int) -> StoredModel:
    snapshot = find_snapshot(servers, snapshot_id)
    live = live_model(servers, snapshot.name)
    with servers.database.read() as connection:
        needed = bases(live, snapshots(connection, live.name))[:1] if live.generation > 1 else []
    # In place of one that was taken by hand, and so may hold the log, the learner takes another.
    if snapshot in needed and not snapshot.pinned:
        raise UserError(
            f"generation {live.generation} of {live.name} starts from snapshot {snapshot_id}, so it stays"
        )
    discard(servers.database, [snapshot_id])
    return snapshot


def pause(servers: Servers, name: str | None) -> StoredModel:
    """Deciders go on with the model as it stands, and the log waits for it."""
    live = live_model(servers, name)
    name = live.name
    flush_model(servers.database, live.id)  # so that little is left to flush while the join waits
    with servers.database.write() as connection:
        read_last_commit(connection, lock=True)
        live = overwrite(connection, replace(live_models(connection, lock=True)[name], paused=True))
    retire(servers.database, live)
    return live_model(servers, name)


def roll_back(servers: Servers, name: str | None, to: int | None, since: float | None) -> Restart:
    """To snapshot `to`, or else the last from before `since`. Outcomes from `since` until now are left out."""
    live = live_model(servers, name)
    snapshot = find_snapshot(servers, to, live.name) if to is not None else _last_before(servers, live, since)
    old = snapshot.model_spec
    if cause := misfit(old, live.model_spec):
        raise UserError(f"snapshot {snapshot.id} {cause}; export it, and import it under another name")
    if not reaches(servers, Place.of(snapshot)):
        raise UserError(
            f"retention has cut the log since snapshot {snapshot.id}; "
            f"`slateloop model export --snapshot {snapshot.id}` and import it, to go on from the present"
        )
    span = _bad_hours(servers, snapshot, since, None)
    spec = live.model_spec.leaving_out_as(old).skipping(*live.model_spec.skips, *filter(None, [span]))
    with servers.database.write() as connection:
        staged = copy_model(connection, snapshot, f"{_ROLLBACK} {snapshot.id}")
        started = start_generation(connection, replace(staged, spec=spec.model_dump_json()), live)
    retire(servers.database, live)
    return Restart(started, span)


def resume(
    servers: Servers, name: str | None, since: float | None, until: float | None, *, learn_all: bool = False
) -> Restart:
    """Outcomes from `since` to `until` are left out: by default, all that the model has not learned so far."""
    live = live_model(servers, name)
    if not live.paused:
        raise UserError(f"{live.name} is not paused")
    if learn_all and (since, until) != (None, None):
        raise UserError("--learn-all leaves nothing out, so it takes neither --since nor --until")
    spec = live.model_spec
    span = None if learn_all else _bad_hours(servers, live, since, until)
    if (
        span
        and since is None
        and live.note.startswith(_ROLLBACK)
        and spec.skips
        and spec.skips[-1][1] > span[0]
    ):
        # The rollback has said where the bad hours begin, and what lies before them is to be learned again.
        span = spec.skips[-1][0], span[1]
    spec = spec.skipping(*filter(None, [span]))
    return Restart(change_spec(servers.database, live, spec, "resume", resume=True), span)


def _last_before(servers: Servers, live: StoredModel, since: float | None) -> StoredModel:
    if since is None:
        raise UserError(
            "say --since TIME when the trouble began, or --to SNAPSHOT from `slateloop model list`"
        )
    with servers.database.read() as connection:
        sound = [each for each in snapshots(connection, live.name) if each.event_time <= since]
    if not sound:
        rebuild = f"`slateloop replay --skip SINCE..UNTIL --into {live.name}`"
        way_out = (
            "import an earlier export, or roll back --to the oldest in `slateloop model list`. "
            f"Retention has cut the log, so {rebuild} would lose all that was learned before the cut"
            if log_span(servers)[0]
            else f"rebuild it with {rebuild}"
        )
        raise UserError(f"{live.name} has no snapshot from before {format_time(since)}; {way_out}")
    return max(sound, key=lambda each: (each.generation, each.sequence))


def _bad_hours(
    servers: Servers, start: StoredModel, since: float | None, until: float | None
) -> tuple[float, float] | None:
    """By default, the times of all decisions so far whose impressions `start` has not learned."""
    if since is not None and until is not None and since >= until:
        raise UserError("--since must be earlier than --until")
    with servers.database.read() as connection:
        read = {stage: read_progress(connection, stage) for stage in INPUTS}
        heard = math.nextafter(read_last_commit(connection).state.latest, math.inf)
    unread = [
        end > (read[stage][at].next_offset if at in read[stage] else 0)
        for stage, partitions in (
            ("decide", servers.partitions("requests")),
            ("join", servers.partitions("decisions")),
        )
        for at, end in servers.cluster.end_offsets(partitions).items()
    ]
    if until is None:
        until = max(heard, time.time()) if any(unread) else heard
    if since is None:
        since = min(_unlearned_times(servers, start), default=max(heard, start.event_time))
    return (since, until) if since < until else None


def _unlearned_times(servers: Servers, start: StoredModel) -> Iterator[float]:
    with servers.database.read() as connection:
        yield from (shown.time for shown in unfinished.open_decisions(connection))
    spec, is_kept = start.model_spec, start.next_offset >= log_span(servers)[0]
    for record, _ in read_log(servers, Place.of(start) if is_kept else BEGINNING):
        # A late click on an impression from the good hours is still welcome.
        yield from (
            entry.decided_at
            for entry in unlearned(record, spec)
            if isinstance(entry, Observation) and entry.kind != "correction"
        )
