"""What a click earns: its reward, the rule for several on one impression, and the counts by action."""

import logging

from schemas.config.loop import JoinConfig
from schemas.events import SEEN, Click, TagEvent
from schemas.joining import ActionTotals, Signal, Tally

logger = logging.getLogger(__name__)

DEFAULT_REWARD = 1.0
_OTHER_ACTIONS = "(other)"
_MOST_ACTIONS = 100  # the tally is rewritten by every transaction


def event_key(event: Click | TagEvent) -> str | None:
    """Its id with its type, since clicks and tags may come from systems that each number theirs from 1."""
    return event.event_id and f"{event.type}:{event.event_id}"


def signal_of(click: Click, config: JoinConfig) -> Signal:
    assert click.time is not None
    action, reward, is_default = click.action or "click", click.reward, False
    if action == SEEN:
        reward = None
    elif reward is None:
        reward = config.rewards.get(action, DEFAULT_REWARD)
        is_default = action != "click" and action not in config.rewards
    return Signal(
        click.item_id,
        click.time,
        reward,
        action,
        click.user_id,
        click.session_id,
        event_key(click),
        is_default,
        is_presumed=click.request_id is None,
    )


def combined(rule: str, before: float, reward: float, *, is_latest: bool) -> float | None:
    """An impression's reward after one more click. None where that click is a duplicate."""
    if rule == "sum":
        return before + reward
    if rule == "last":
        return reward if is_latest else None
    if (before < 0) != (reward < 0):
        # A dislike stands, whichever came first.
        return reward if reward < 0 else before if rule == "max" else None
    return max(before, reward) if rule == "max" else None


def count_action(tally: Tally, signal: Signal) -> None:
    """Counts a click under its action, and warns the first time that an action earns the default reward."""
    action = signal.action
    if action not in tally.actions and len(tally.actions) >= _MOST_ACTIONS:
        action = _OTHER_ACTIONS
    totals = tally.actions.get(action) or tally.actions.setdefault(action, ActionTotals())
    if signal.is_default and not totals.by_default:
        logger.warning("%s", default_reward_warning(signal.action))
    totals.clicks += 1
    totals.reward += signal.reward or 0.0
    totals.by_default += signal.is_default


def default_reward_warning(action: str) -> str:
    return (
        f"The action {action!a:.70} is not in join.rewards, so it earns the default reward of {DEFAULT_REWARD:g}. "
        f"Give it a reward there, or map it to {SEEN!a} in mapping.actions."
    )
