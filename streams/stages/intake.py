"""Parses a record's bytes into an event, or gives the reason for its dead letter."""

import json
from base64 import b64decode
from collections.abc import Collection
from typing import Any

import msgspec
from pydantic import ValidationError

from schemas import limits
from schemas.config import Config
from schemas.config.loop import EXTERNAL
from schemas.errors import describe, suggest
from schemas.events import INPUT_TYPES, SEEN, Decision, InputEvent, Request
from schemas.fields import FeatureValue
from schemas.log import DecisionRecord, decode_trace
from schemas.records import Record
from schemas.times import format_time
from streams.stages.mapping import MAPPED, rename

# A schema registry's serialisers put a zero byte and a four-byte schema id before the JSON.
_REGISTRY_PREFIX = 5
_TOO_DEEP = f"the record is nested more than {limits.NESTING} levels deep"


class BadRecord(Exception):
    """A record that gives no usable event. Its message is the dead letter's reason."""


class Ignored(BadRecord):
    """Feedback of an action that does not concern us. It makes no dead letter."""


def decode(value: bytes | None) -> dict[str, Any]:
    if value is None:
        raise BadRecord(
            "the record has no value; a tombstone needs a key, and removes only an item or a user"
        )
    if len(value) > limits.RECORD_BYTES:
        raise BadRecord(f"the record has {len(value):,} bytes, and the limit is {limits.RECORD_BYTES:,}")
    if value.startswith(b"\0"):
        value = value[_REGISTRY_PREFIX:]
    try:
        # Unlike faster parsers this one lets NaN and lone surrogates by, so the reason can name their field.
        fields = json.loads(value.decode("utf-8-sig"))
    except UnicodeDecodeError:
        raise BadRecord("the record is not JSON: it is not UTF-8 text") from None
    except RecursionError:
        raise BadRecord(_TOO_DEEP) from None
    except ValueError as error:
        raise BadRecord(f"the record is not JSON: {error}") from None
    if not isinstance(fields, dict):
        raise BadRecord("the record is not a JSON object")
    if value.count(b"{") + value.count(b"[") > limits.NESTING and _is_too_deep(fields):
        raise BadRecord(_TOO_DEEP)
    return fields


def _is_too_deep(fields: dict[str, Any]) -> bool:
    level: list[Any] = [fields]
    for _ in range(limits.NESTING):
        inner = (value for each in level for value in (each.values() if isinstance(each, dict) else each))
        level = [value for value in inner if isinstance(value, dict | list)]
    return bool(level)


def type_of(fields: dict[str, Any]) -> str:
    """The type that an event in a file gives itself."""
    name = fields.get("type")
    if name is None:
        raise BadRecord(
            f"type: is required outside a topic; use one of {', '.join(INPUT_TYPES)}, or send rows as a table"
        )
    if not isinstance(name, str) or name not in INPUT_TYPES:
        raise BadRecord(f"type: {name!a:.60} is not an input; {suggest(str(name)[:60], INPUT_TYPES)}")
    return name


def is_tombstone(record: Record, topic_type: str | None) -> bool:
    return record.value is None and bool(record.key) and topic_type in ("item", "user")


class Intake:
    """Parses, maps and validates records, by the configuration."""

    def __init__(self, config: Config) -> None:
        self._mappings = {
            name: mapping for name, mapping in config.mapping if mapping and name in INPUT_TYPES
        }
        self._actions = config.mapping.actions
        self._counted = {"click", SEEN, *self._actions.values(), *config.join.rewards}
        self._placements = config.placements
        self._max_future = config.join.max_future
        self._external = [name for name, policy in config.policies.items() if policy.kind == EXTERNAL]

    def read(self, record: Record, topic_type: str | None, wall: float) -> InputEvent:
        """The record's event. `topic_type` is None in a file, where an event may be left without a time."""
        name, fields = self.fields(record, topic_type)
        if name == "click" and self._actions and fields.get("action") is not None:
            fields["action"] = self._our_action(str(fields["action"]))
        try:
            event = INPUT_TYPES[name].model_validate(fields)
        except ValidationError as error:
            field = next(iter(error.errors()[0]["loc"]), "")
            theirs = self._mappings.get(name, {}).get(str(field))
            mapped = f" ({field} is mapped from {theirs!a})" if theirs and isinstance(theirs, str) else ""
            raise BadRecord(describe(error) + mapped) from None
        if isinstance(event, Request | Decision) and event.placement is not None:
            event.placement = known_placement(event.placement, self._placements)
        if event.time is None:
            event.time = record.timestamp
        if event.time is not None:
            self._refuse_future(event.time, wall)
        return event

    def fields(self, record: Record, topic_type: str | None) -> tuple[str, dict[str, Any]]:
        """The record's type, and its fields under our names, not yet checked."""
        if record.fault:
            raise BadRecord(record.fault)
        if is_tombstone(record, topic_type):
            return str(topic_type), {f"{topic_type}_id": _key_text(record), "removed": True}
        fields = decode(record.value)
        name = topic_type or type_of(fields)
        if name in self._mappings and fields.get(MAPPED) is not True:
            fields = rename(fields, name, self._mappings[name])
        return name, fields

    def read_decision(self, record: Record, wall: float) -> DecisionRecord | None:
        """A record of the decisions topic. Our own are read from their trace, which spares parsing the clouds."""
        if record.trace and (shown := _traced(record.trace)):
            self._refuse_future(shown.time, wall)
            return shown
        decision = self.read(record, "decision", wall)
        assert isinstance(decision, Decision)
        return self.shown(decision)

    def shown(self, decision: Decision) -> DecisionRecord | None:
        """None for the answer that a request is not ours, since the platform's own decision is to follow."""
        if not decision.items and (decision.external or decision.policy in self._external):
            return None
        if decision.trace and (shown := _traced(decision.trace)):
            return shown
        assert decision.time is not None
        placement = known_placement(decision.placement, self._placements)
        return DecisionRecord(
            decision.request_id,
            decision.user_id,
            decision.policy or next(iter(self._external), EXTERNAL),
            decision.time,
            [item.item_id for item in decision.items],
            [item.position or place for place, item in enumerate(decision.items, 1)],
            context=model_context(decision.context, placement),
            session_id=decision.session_id,
            placement=placement,
        )

    def _our_action(self, theirs: str) -> str:
        if (action := self._actions.get(theirs, theirs)) not in self._counted:
            raise Ignored(f"action: {theirs!a:.60} is not in mapping.actions")
        return action

    def _refuse_future(self, time: float, wall: float) -> None:
        if time > wall + self._max_future:
            raise BadRecord(f"time: {format_time(time)} is in the future by more than join.max_future")


def known_placement(name: str | None, placements: Collection[str]) -> str | None:
    """The placement that an event names. While none is configured the field may mean something else, and is ignored."""
    if name is None or not placements:
        return None
    if name not in placements:
        raise BadRecord(f"placement: {name!a:.70} is not configured; {suggest(name[:70], placements)}")
    return name


def present(features: dict[str, FeatureValue | None] | None) -> dict[str, FeatureValue]:
    return {name: value for name, value in features.items() if value is not None} if features else {}


def model_context(
    context: dict[str, FeatureValue | None] | None, placement: str | None
) -> dict[str, FeatureValue]:
    """A request's context as feature sets see it."""
    return present(context) if placement is None else present(context) | {"placement": placement}


def _key_text(record: Record) -> str:
    try:
        return (record.key or b"").decode()
    except UnicodeDecodeError:
        raise BadRecord("key: a tombstone's key must be the id, as UTF-8 text") from None


def _traced(trace: bytes | str) -> DecisionRecord | None:
    try:
        shown = decode_trace(b64decode(trace) if isinstance(trace, str) else trace).shown
    except (msgspec.DecodeError, ValueError):
        return None
    count = len(shown.item_ids)
    return shown if len(shown.positions) == count and len(shown.priors) in (0, count) else None
