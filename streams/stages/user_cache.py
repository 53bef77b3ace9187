"""The visitors as a decider holds them: users' features, and the items that cool down."""

from collections.abc import Iterator
from itertools import islice

from policy.features.base import Metadata
from schemas import limits
from schemas.config.loop import SlateConfig
from schemas.joining import EVERYONE, Cooldown
from schemas.log import User

# By item, in order of arrival: when its cooldown began, if that is known, and when it ends at the latest.
_Spans = dict[str, tuple[float | None, float]]
_FEWEST_TO_SWEEP = 1024


class UserCache:
    """Its keys are user ids, and the `session_key`s of anonymous visitors."""

    def __init__(self) -> None:
        self._features: dict[str, Metadata] = {}
        self._cooldowns: dict[tuple[str, bool], _Spans] = {}  # by visitor, and whether they were only shown
        self._sweep_at = _FEWEST_TO_SWEEP

    def put(self, user: User) -> None:
        if user.removed:
            self.forget(user.user_id)
        else:
            self._features[user.user_id] = user.features

    def forget(self, visitor: str) -> None:
        self._features.pop(visitor, None)
        for shown in (False, True):
            self._cooldowns.pop((visitor, shown), None)

    def features(self, user_id: str | None) -> Metadata:
        return self._features.get(user_id or EVERYONE, {})

    def start_cooldown(self, cooldown: Cooldown) -> None:
        spans = self._cooldowns.setdefault((cooldown.user_id, cooldown.shown), {})
        span = cooldown.since, cooldown.until
        for item_id in cooldown.item_ids:
            old = spans.pop(item_id, span)
            spans[item_id] = max(span, old, key=lambda each: (each[1], each[0] or 0.0))
        if cooldown.user_id != EVERYONE and (surplus := len(spans) - limits.COOLDOWN_ITEMS) > 0:
            for item_id in list(islice(spans, surplus)):
                del spans[item_id]

    def cooldowns(self) -> Iterator[Cooldown]:
        """All that it holds, in the order in which to start them again."""
        for (visitor, shown), spans in self._cooldowns.items():
            for item_id, (since, until) in spans.items():
                yield Cooldown(visitor, [item_id], until, since, shown)

    def pass_on(self, session: str, user_id: str) -> None:
        """Moves the cooldowns under a session's key to the user whom it was seen with."""
        for shown in (False, True):
            for item_id, (since, until) in self._cooldowns.pop((session, shown), {}).items():
                self.start_cooldown(Cooldown(user_id, [item_id], until, since, shown))

    def cooling_down(self, visitor: str | None, time: float, slate: SlateConfig | None = None) -> list[str]:
        """The items held back from this visitor at `time`, under the spans of `slate` or else the longest."""
        item_ids: list[str] = []
        for who, shown in (EVERYONE, False), (visitor, False), (visitor, True):
            if who is not None and (spans := self._cooldowns.get((who, shown))):
                after = time - _span(slate, who, shown) if slate else float("-inf")
                running = [
                    item_id
                    for item_id, (since, until) in spans.items()
                    if until > time and (since is None or since > after)
                ]
                if len(running) < len(spans) // 2:
                    self._cooldowns[who, shown] = {key: each for key, each in spans.items() if each[1] > time}
                item_ids += running
        if len(self._cooldowns) > self._sweep_at:
            self._drop_ended(time)
        return item_ids

    def _drop_ended(self, time: float) -> None:
        """Sessions come and go without a word, and nothing else would free their memory."""
        self._cooldowns = {
            key: spans
            for key, spans in self._cooldowns.items()
            if any(until > time for _, until in spans.values())
        }
        self._sweep_at = max(2 * len(self._cooldowns), _FEWEST_TO_SWEEP)


def _span(slate: SlateConfig, who: str, shown: bool) -> float:
    """How long a cooldown of this sort holds in `slate`. Minus infinity also passes over clicks dated ahead."""
    if shown:
        return slate.shown_cooldown or float("-inf")
    applies = (who == EVERYONE) == (slate.cooldown_scope == "everyone")
    return (applies and slate.cooldown) or float("-inf")
