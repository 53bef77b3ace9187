"""Turns tag events into changes of counts, by remembering who put which tag on what."""

from schemas.events import TagEvent
from schemas.log import Tagging, TagUse
from schemas.tags import tag_key
from streams.stages.join_state import JoinState


def apply_tags(state: JoinState, event: TagEvent) -> Tagging | None:
    """None where the event changes nothing: it has no tags, or withdraws some that were never given."""
    assert event.time is not None
    spellings: dict[str, str] = {}
    for tag in event.tags:
        if key := tag_key(tag):
            spellings.setdefault(key, " ".join(tag.split()))
    if event.removed:
        uses = [use for key in spellings if (use := _withdraw(state, event.user_id, key, event.item_id))]
    else:
        uses = [
            _give(state, event.user_id, key, event.item_id, spelling) for key, spelling in spellings.items()
        ]
    reward = 1.0 if event.reward is None else event.reward
    return Tagging(event.user_id, event.item_id, event.time, uses, reward) if uses else None


def withdraw_all(state: JoinState, user_id: str, time: float) -> list[Tagging]:
    by_item: dict[str, list[TagUse]] = {}
    given = sorted(
        (item_id, key) for key, items in state.taggings.get(user_id, {}).items() for item_id in items
    )
    for item_id, key in given:
        if use := _withdraw(state, user_id, key, item_id):
            by_item.setdefault(item_id, []).append(use)
    state.taggings.pop(user_id, None)
    return [Tagging(user_id, item_id, time, uses) for item_id, uses in by_item.items()]


def _give(state: JoinState, user_id: str, key: str, item_id: str, spelling: str) -> TagUse:
    items = state.taggings.setdefault(user_id, {}).setdefault(key, {})
    if item_id in items:
        return TagUse(key, items[item_id], uses=0, taggers=0)
    items[item_id] = spelling
    state.changes.taggings.add((user_id, key, item_id))
    return TagUse(key, spelling, uses=1, taggers=int(len(items) == 1))


def _withdraw(state: JoinState, user_id: str, key: str, item_id: str) -> TagUse | None:
    items = state.taggings.get(user_id, {}).get(key, {})
    if item_id not in items:
        return None
    spelling = items.pop(item_id)
    state.changes.taggings.add((user_id, key, item_id))
    return TagUse(key, spelling, uses=-1, taggers=-int(not items))
