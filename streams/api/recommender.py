"""The whole loop in the caller's process."""

import logging
import os
import time
from collections import OrderedDict
from collections.abc import Mapping
from itertools import count
from pathlib import Path
from typing import Any, Self

from policy.features.base import FeatureSet
from schemas.config import Config
from schemas.errors import UserError, suggest
from schemas.events import Decision, InputEvent
from schemas.log import User
from schemas.records import Record
from streams.api.results import BadInput, Fault, Receipt
from streams.api.saving import restore, save
from streams.api.sources import place_of
from streams.api.verbs import Verbs
from streams.features.binding import bind_feature_sets
from streams.loop import Handled, Loop
from streams.settings import check_config, load_config
from streams.stages.intake import BadRecord, Ignored, Intake

logger = logging.getLogger(__name__)

ConfigSource = Config | Mapping[str, Any] | str | os.PathLike[str] | None

_DECISIONS_KEPT = 1000
_TICK = 1e-6


class Recommender(Verbs):
    """Ranks and learns in this process, with no servers. Each event has its effect before the next call.

    `config` is the path of a configuration file, or its tables as a dict. An event without a time happens now.
    Use it from one thread at a time.
    """

    def __init__(self, config: ConfigSource = None) -> None:
        checked = _config(config)
        feature_sets = bind_feature_sets(checked, None)
        self._start(checked, feature_sets, Loop(checked, feature_sets))

    @classmethod
    def load(cls, path: str | os.PathLike[str], config: ConfigSource = None) -> Self:
        """Goes on from a file of `save` or of `slateloop model export`. The latter holds no items, so send them.

        Where `config` declares no policies, the file's own is used.
        """
        recommender = cls.__new__(cls)
        recommender._start(*restore(Path(path), _config(config)))
        return recommender

    def save(self, path: str | os.PathLike[str], policy: str | None = None) -> None:
        """Closes the open windows, and writes a model file for `load` or for `slateloop model import`.

        `policy` says whose model, where there are several.
        """
        policies = self.config.policies
        if policy is None and len(policies) > 1:
            raise UserError(f"say which policy to save: {', '.join(policies)}")
        if policy is not None and policy not in policies:
            raise UserError(f"the configuration has no policy {policy!r}; {suggest(policy, policies)}")
        self.close_windows()
        policy = policy or next(iter(policies))
        save(Path(path), self._loop, policy, self._feature_sets[policy])

    def close_windows(self) -> None:
        """Learns now that what was shown and not clicked earned nothing, instead of after `join.window`."""
        self._note(self._loop.advance(self._now() + self.config.join.window))

    def _start(self, config: Config, feature_sets: dict[str, FeatureSet], loop: Loop) -> None:
        self.config, self._feature_sets, self._loop, self._intake = config, feature_sets, loop, Intake(config)
        self._decisions: OrderedDict[str, dict[str, Any]] = OrderedDict()
        self._numbers, self._latest = count(1), 0.0

    def _new_request_id(self) -> str:
        # A decision's randomness comes from its id, so a program gets the same slates each time it runs.
        return f"slate-{next(self._numbers)}"

    def _rank(self, request: Record) -> Decision:
        try:
            event = self._read(request)
            self._handle(event, request)
        except BadRecord as error:
            raise BadInput(str(error)) from None
        assert event.type == "request"
        if event.request_id not in self._decisions:
            raise BadInput(f"request_id: {event.request_id!r} was used before; give a new one, or none")
        if not (self._loop.items or event.candidates):
            logger.warning("The slate is empty because no item has been sent.")
        return Decision.model_validate(self._decisions[event.request_id])

    def _send(self, records: list[Record], skip_bad: bool) -> Receipt:
        # Events are read twice, since they take several times the memory of their records.
        if not skip_bad and (faults := [fault for record in records if (fault := self._check(record))]):
            raise BadInput.of(faults)
        accepted, ignored, faults = 0, 0, []
        for record in records:
            try:
                self._handle(self._read(record), record)
                accepted += 1
            except Ignored:
                ignored += 1
            except BadRecord as error:
                faults.append(Fault(place_of(record), str(error)))
                if not skip_bad:
                    raise BadInput.of(faults, accepted) from None
        return Receipt(accepted, ignored, faults)

    def _check(self, record: Record) -> Fault | None:
        try:
            self._read(record)
        except BadRecord as error:
            return None if isinstance(error, Ignored) else Fault(place_of(record), str(error))
        return None

    def _read(self, record: Record) -> InputEvent:
        return self._intake.read(record, None, time.time())

    def _handle(self, event: InputEvent, record: Record) -> None:
        now = self._now()
        if event.time is None:
            event.time = now
        self._note(self._loop.handle(event, record, wall=now))

    def _note(self, handled: Handled) -> None:
        decisions = self._decisions
        if handled.answer:
            decisions[handled.answer.event["request_id"]] = handled.answer.event
            if len(decisions) > _DECISIONS_KEPT:
                decisions.popitem(last=False)
        for erased in (
            entry.user_id for entry in handled.entries if isinstance(entry, User) and entry.removed
        ):
            for request_id in [key for key, decision in decisions.items() if decision["user_id"] == erased]:
                del decisions[request_id]
        for orphan in handled.orphans:
            logger.warning("A click was not learned: %s", orphan.reason)

    def _now(self) -> float:
        """The wall clock, but always later than before, so that events keep the order of the calls."""
        self._latest = max(time.time(), self._latest + _TICK)
        return self._latest


def _config(source: ConfigSource) -> Config:
    if isinstance(source, Config):
        return source
    if isinstance(source, str | os.PathLike):
        return load_config(Path(source))
    if not isinstance(source, Mapping | None):
        raise UserError(f"config must be a path or a dict of tables, not a {type(source).__name__}")
    return check_config(dict(source or {}))
