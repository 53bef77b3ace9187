"""A `History` from public events, in files or in the input topics."""

import time
from collections.abc import Iterable, Iterator

from pydantic import ValidationError

from schemas.config import Config
from schemas.config.features import FeaturesConfig
from schemas.config.loop import PolicyConfig
from schemas.errors import describe
from schemas.events import Click, Decision, InputEvent, ItemEvent, Outcome, Request, TagEvent, UserEvent
from schemas.log import Observation
from schemas.records import Record
from streams.history.feature_history import History
from streams.loop import Loop
from streams.stages.intake import BadRecord, Ignored, Intake, decode, present

# At one time, a thing comes before what refers to it.
_ORDER = (ItemEvent, UserEvent, Request, Decision, Click, Outcome)

_Read = tuple[InputEvent | Outcome, Record]


def history_of_events(
    config: Config, records: Iterable[tuple[Record, str | None]], most_impressions: int = 0
) -> History:
    """Each record comes with its topic's type, or None from a file. Files may be in any order.

    Rewards are those of the outcomes. Where there are none, the decisions are joined with the clicks.
    """
    history = History(most_impressions)
    events = _in_time_order(_read(config, records, history))
    has_outcomes = any(isinstance(event, Outcome) for event, _ in events)
    # The stages merge and join as they did live. Nothing is decided, so the cheapest policy will do.
    plain = {
        "policies": {"main": PolicyConfig.model_validate({"kind": "uniform"})},
        "features": FeaturesConfig(),
    }
    loop = Loop(config.model_copy(update=plain))
    requests: dict[str, Request | Decision | Outcome] = {}
    outcome_ids: set[str] = set()
    for event, record in events:
        if isinstance(event, Request | Decision | Outcome):
            first = requests.setdefault(event.request_id, event)
            context = {} if isinstance(first, Outcome) else first.context
            if context and first is event:
                history.contexts.append(present(context))
        if isinstance(event, Outcome) and event.outcome_id not in outcome_ids:
            outcome_ids.add(event.outcome_id)
            history.add(_observation(event, first))
        elif isinstance(event, ItemEvent | UserEvent) or (
            isinstance(event, Decision | Click) and not has_outcomes
        ):
            if isinstance(event, Decision):
                event.context = event.context or context
            try:
                entries = loop.handle(event, record, tombstone=record.value is None).entries
            except BadRecord as error:
                history.skip(record, str(error))
                continue
            for entry in entries:
                history.add(entry)
    for entry in loop.finish().entries:
        history.add(entry)
    return history


def _read(config: Config, records: Iterable[tuple[Record, str | None]], history: History) -> Iterator[_Read]:
    intake = Intake(config)
    latest: dict[str, float] = {}
    for record, topic_type in records:
        try:
            fields = {} if topic_type or record.fault else decode(record.value)
            if fields.get("type") == "dead_letter":
                continue
            outcome = fields.get("type") == "outcome"
            event = (
                Outcome.model_validate(fields) if outcome else intake.read(record, topic_type, time.time())
            )
        except Ignored:
            continue
        except BadRecord as error:
            history.skip(record, str(error))
        except ValidationError as error:
            history.skip(record, describe(error))
        else:
            if event.time is None:
                event.time = latest.get(record.origin, 0.0)
            latest[record.origin] = event.time
            if isinstance(event, Decision) and event.trace and (shown := intake.shown(event)):
                event.context, event.trace = {**shown.context}, None
            if not isinstance(event, TagEvent):
                yield event, record


def _in_time_order(events: Iterable[_Read]) -> list[_Read]:
    """Each item's and user's first description leads, since a catalogue is often exported after the log."""
    ordered = sorted(events, key=lambda read: (read[0].time, _ORDER.index(type(read[0]))))
    earliest = ordered[0][0].time if ordered else None
    described: set[tuple[str, str]] = set()
    firsts: list[_Read] = []
    rest: list[_Read] = []
    for event, record in ordered:
        if isinstance(event, ItemEvent | UserEvent):
            subject = event.type, event.item_id if isinstance(event, ItemEvent) else event.user_id
            if subject not in described and not event.removed:
                described.add(subject)
                event.time = earliest
                firsts.append((event, record))
                continue
        rest.append((event, record))
    return firsts + rest


def _observation(outcome: Outcome, request: Request | Decision | Outcome) -> Observation:
    """`request` is the first event that had its request id."""
    assert request.time is not None
    return Observation(
        outcome.request_id,
        outcome.user_id,
        outcome.policy,
        outcome.kind,
        outcome.time,
        request.time,
        [item.item_id for item in outcome.items],
        [item.position for item in outcome.items],
        [item.reward for item in outcome.items],
        context={} if isinstance(request, Outcome) else present(request.context),
    )
