"""An outcome, as the log has it and as its topic does."""

from typing import Any

from schemas.events import SCHEMA_VERSION
from schemas.joining import Slate
from schemas.log import Form, Observation, OutcomeKind
from schemas.times import format_time


def entry_of(
    form: type[Form],
    slate: Slate,
    kind: OutcomeKind,
    time: float,
    indices: list[int],
    reward: float,
    sequence: int,
) -> Form:
    """The slate's next outcome or settlement, for the impressions at `indices`."""
    shown, vectors = slate.shown, {}
    for key, (user, items) in shown.vectors.items():
        width = len(items) // len(shown.item_ids)
        vectors[key] = user, b"".join([items[index * width : (index + 1) * width] for index in indices])
    return form(
        shown.request_id,
        shown.user_id,
        shown.policy,
        kind,
        time,
        shown.time,
        [shown.item_ids[index] for index in indices],
        [shown.positions[index] for index in indices],
        [reward] * len(indices),
        vectors,
        shown.context,
        slate.outcomes,
        sequence,
        shown.session_id,
        shown.placement,
        [shown.priors[index] for index in indices] if shown.priors else [],
        provisional=indices[0] in slate.unsettled,
    )


def outcome_event(seen: Observation) -> dict[str, Any]:
    """As `schemas.events.Outcome`, ready for JSON."""
    return {
        "type": "outcome",
        "schema_version": SCHEMA_VERSION,
        # A request id may be used again once it is forgotten, so the decision's time is part of it.
        "outcome_id": f"{seen.request_id}:{seen.decided_at * 1000:.0f}:{seen.number}",
        "sequence": seen.sequence,
        "request_id": seen.request_id,
        "user_id": seen.user_id,
        "policy": seen.policy,
        "time": format_time(seen.time),
        "kind": seen.kind,
        "items": [
            {"item_id": item_id, "position": position, "reward": reward}
            for item_id, position, reward in zip(seen.item_ids, seen.positions, seen.rewards, strict=True)
        ],
    }
