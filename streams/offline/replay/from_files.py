"""Learns from events in files, in the order of their times."""

import logging
import math
import time
from collections.abc import Collection, Iterable
from dataclasses import dataclass

from policy.features.base import FeatureSet
from schemas.config import Config
from schemas.errors import UserError
from schemas.events import Click, Decision, Request, TagEvent, UserEvent
from schemas.joining import user_digest
from schemas.log import DecisionRecord, Entry, Observation, Tagging
from schemas.records import Record
from schemas.times import format_time
from streams.history.ordering import Event, Ordering
from streams.history.scratch import scratch_database
from streams.log.reader import Place, Progress, log_span, read_log
from streams.loop import Loop
from streams.offline.replay.plan import Plan, ReplayTarget, erase_users
from streams.servers import Servers
from streams.stages.intake import BadRecord, Ignored, Intake, decode

logger = logging.getLogger(__name__)

_OUTPUTS = ("outcome", "dead_letter")
_WARNINGS = 10


@dataclass
class Span:
    first: float = math.inf
    last: float = -math.inf

    def add(self, moment: float) -> None:
        self.first, self.last = min(self.first, moment), max(self.last, moment)

    def __contains__(self, moment: float) -> bool:
        return self.first <= moment <= self.last


class FileReplay:
    def __init__(
        self, config: Config, plan: Plan, targets: Collection[ReplayTarget], progress: Progress
    ) -> None:
        if plan.by_offsets:
            raise UserError("files have no offsets; use --since and --until")
        self._config, self._plan, self._targets, self._progress = config, plan, targets, progress
        self._sets: dict[str, FeatureSet] = {target.features.key: target.features for target in targets}
        self._intake, self._started = Intake(config), time.time()
        self._erased_later: set[str] = set()
        self._clicks = 0
        self.decisions, self.tags = Span(), Span()
        self.left_out = 0

    def run(self, records: Iterable[Record]) -> None:
        loop = Loop(self._plan.joining(self._config), self._sets)
        with scratch_database() as scratch:
            ordering = Ordering(scratch, self._read)
            self._sort(records, ordering)
            for done, (event, record) in enumerate(ordering, 1):
                if usable := self._shown(event) if isinstance(event, Decision) else event:
                    self._note(usable)
                    try:
                        self._learn(loop.handle(usable, record).entries)
                    except BadRecord as error:
                        self._leave_out(record, str(error))
                self._progress("Replaying the files", done, ordering.count)
        self._learn(loop.finish().entries)
        if self.decisions.first == math.inf and self.tags.first == math.inf:
            raise UserError("the files hold no decisions or tags to learn from; see docs/replay.md")
        if self.decisions.first < math.inf and not self._clicks:
            logger.warning("The files hold no clicks, so every impression was learned as a zero.")
        if loop.tally.orphans:
            logger.warning("%d clicks matched no impression in time, and were left out.", loop.tally.orphans)
        if self.left_out > _WARNINGS:
            logger.warning("%d lines were left out in all.", self.left_out)
        for target in self._targets:
            erase_users(target.model, self._erased_later)
            target.place = Place(loop.tally.outcomes, 0)

    def refuse_overlap(self, servers: Servers, features: str) -> None:
        """A model from files goes on with the whole log, so the log must not hold the same history."""
        first, end = log_span(servers)
        for record, _ in read_log(servers, Place(0, first), end, self._progress, "Checking the log"):
            for entry in record.entries:
                if (isinstance(entry, Observation) and entry.decided_at in self.decisions) or (
                    isinstance(entry, Tagging) and entry.time in self.tags
                ):
                    raise UserError(
                        f"the log has events from the time that the files cover (one at {format_time(entry.time)}), "
                        "which might be learned twice; `slateloop send` what it lacks, and replay without files"
                    )
                if isinstance(entry, Observation) and features not in entry.vectors:
                    raise UserError(
                        f"the log has outcomes from before the feature set {features}; "
                        "`slateloop send` the files, and replay without them"
                    )

    def _sort(self, records: Iterable[Record], ordering: Ordering) -> None:
        latest, done = None, 0
        for done, record in enumerate(records, 1):
            try:
                event = self._read(record)
            except BadRecord as error:
                self._leave_out(record, str(error))
                continue
            if event is not None:
                # As in `pipe`, an event without a time has the latest so far.
                if event.time is None:
                    event.time = self._started if latest is None else latest
                else:
                    latest = event.time if latest is None else max(latest, event.time)
                ordering.add(event, record)
            self._progress("Sorting the files", done, None)
        self._progress("Sorting the files", done, done)

    def _read(self, record: Record) -> Event | None:
        """None for what has no part in learning."""
        try:
            event = self._intake.read(record, None, self._started)
        except Ignored:
            return None
        except BadRecord as error:
            if str(error).startswith("type:") and decode(record.value).get("type") in _OUTPUTS:
                return None
            raise
        return None if isinstance(event, Request) else event

    def _shown(self, decision: Decision) -> DecisionRecord | None:
        """Vectors that a set of the same key but another size made are made anew."""
        shown = self._intake.shown(decision)
        if shown:
            shown.vectors = {
                key: (user, items)
                for key, (user, items) in shown.vectors.items()
                if (each := self._sets.get(key))
                and (len(user), len(items))
                == (4 * each.sizes.user, 4 * each.sizes.item * len(shown.item_ids))
            }
        return shown

    def _note(self, event: Event) -> None:
        assert event.time is not None
        self._clicks += isinstance(event, Click)
        if isinstance(event, DecisionRecord | TagEvent):
            (self.decisions if isinstance(event, DecisionRecord) else self.tags).add(event.time)
        elif isinstance(event, UserEvent) and event.removed and event.time >= self._plan.until:
            self._erased_later.add(user_digest(event.user_id))

    def _learn(self, entries: list[Entry]) -> None:
        for target in self._targets if entries else ():
            target.learn((entry for entry in entries if entry.time < self._plan.until), None)

    def _leave_out(self, record: Record, reason: str) -> None:
        self.left_out += 1
        if self.left_out <= _WARNINGS:
            logger.warning("%s, line %d is left out: %s", record.origin, record.offset, reason)
