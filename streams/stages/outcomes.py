"""The public form of an outcome."""

from typing import Any

from schemas.events import SCHEMA_VERSION
from schemas.log import Observation
from schemas.times import format_time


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
