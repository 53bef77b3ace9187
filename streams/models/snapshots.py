"""Takes snapshots on a schedule, and prunes them."""

import logging
import math
import time
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace

from infra.store.database import Database
from infra.store.erasures import erasures_after
from infra.store.flushes import flush_model
from infra.store.models import StoredModel, live_models
from infra.store.retention import read_retention
from infra.store.snapshots import copy_model, discard, erase_pending, overwrite, snapshots
from schemas.config.operations import WorkerConfig
from schemas.errors import UserError

logger = logging.getLogger(__name__)

SCHEDULED, NEW_BASE = "scheduled", "for replay"
_SPREAD = 4  # about this many snapshots are kept across `retention.history`
_LOOK_EVERY = 1.0
# After each round it pauses for this many times as long, so a stream of erasures cannot keep the database copying.
_PAUSE_FACTOR = 20


def take_snapshot(database: Database, live: StoredModel, note: str, *, pinned: bool = False) -> StoredModel:
    flush_model(database, live.id)
    with database.write() as connection:
        [copy] = erase_pending(connection, [copy_model(connection, live, note)])
        return overwrite(connection, replace(copy, pinned=pinned))


def bases(live: StoredModel, kept: Sequence[StoredModel]) -> list[StoredModel]:
    """The snapshots from which the log leads to `live` exactly, oldest first."""
    return [each for each in kept if each.generation == live.generation and not each.scrubbed]


def surplus(
    live: StoredModel, kept: Sequence[StoredModel], most: int, history: float, due: int
) -> list[StoredModel]:
    """All but the pinned ones, a few from which `replay` can start, and the latest `most` of the others.

    Those few are the earliest from sequence `due` on, and later ones spread over `history`, to take its place.
    """
    own = [each for each in kept if each.generation == live.generation]
    needed: list[StoredModel] = []
    for each in bases(live, kept):
        last = needed[-1] if needed else None
        if (
            not last
            or last.sequence < due <= each.sequence
            or each.saved_at >= last.saved_at + history / _SPREAD
        ):
            needed.append(each)
    others = [each for each in kept if not each.pinned and each not in (needed or own[-1:])]
    # These were only ever wanted as a base, and would crowd out the ones to roll back to.
    spent = [each for each in others if each.note == NEW_BASE]
    return spent + [each for each in others if each not in spent][:-most]


def expired(live: StoredModel, kept: Sequence[StoredModel], due: int) -> list[StoredModel]:
    """Those from before sequence `due`, but for the pinned ones, and for one that nothing stands in for yet."""
    own = [each for each in kept if each.generation == live.generation]
    needed = [] if any(each.sequence >= due for each in own) else (bases(live, kept) or own)[-1:]
    return [each for each in kept if each.sequence < due and not each.pinned and each not in needed]


class SnapshotScheduler:
    """Takes and prunes one policy's snapshots, on a thread of its own, so that learning goes on meanwhile."""

    def __init__(self, database: Database, config: WorkerConfig, policy: str) -> None:
        self._database, self._config, self._policy = database, config, policy
        self._thread = ThreadPoolExecutor(1, f"snapshots.{policy}")
        self._round: Future[None] | None = None
        self._started_at, self._not_before = time.time(), 0.0
        self._history = math.inf  # as of the last round

    def poll(self) -> None:
        if self._round and self._round.done():
            self._round.result()
            self._round = None
        if self._round is None and time.monotonic() >= self._not_before:
            self._round = self._thread.submit(self._do_round)

    def _do_round(self) -> None:
        began = time.monotonic()
        try:
            self.keep()
        except UserError as error:
            logger.warning("The snapshots of %s have to wait: %s", self._policy, error)
        # The log is not cut past the last snapshot, so one slow round must not put the next off for long.
        pause = min(_PAUSE_FACTOR * (time.monotonic() - began), self._history / _SPREAD)
        self._not_before = time.monotonic() + max(_LOOK_EVERY, pause)

    def keep(self) -> None:
        with self._database.read() as connection:
            # In this order, the start of a generation that begins meanwhile is not among those to prune.
            kept, live = snapshots(connection, self._policy), live_models(connection).get(self._policy)
            if live is None:
                return
            retention = read_retention(connection)
            self._history, due = retention.history, min(retention.due.get(self._policy, 0), live.sequence)
            # An erasure changes snapshots. A copy made before the learner has reached it would be changed too.
            lacks_base = (
                (live.generation > 1 or due > 0)
                and not any(each.sequence >= due for each in bases(live, kept))
                and (live.paused or not erasures_after(connection, live.sequence))
            )
        if lacks_base or self._is_due(live, kept):
            kept.append(take_snapshot(self._database, live, NEW_BASE if lacks_base else SCHEDULED))
        if spare := surplus(live, kept, self._config.keep_snapshots, retention.history, due):
            discard(self._database, [each.id for each in spare])

    def _is_due(self, live: StoredModel, kept: Sequence[StoredModel]) -> bool:
        """At each multiple of the period, which restarts don't put off, unless nothing has been learned."""
        period, lasting = self._config.snapshot_every, [each for each in kept if each.note != NEW_BASE]
        if not period or live.sequence == (lasting[-1].sequence if lasting else 0):
            return False
        return time.time() // period > (lasting[-1].saved_at if lasting else self._started_at) // period
