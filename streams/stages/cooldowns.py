"""Which cooldowns a click or a decision starts."""

from schemas.config import Config
from schemas.joining import EVERYONE, Cooldown, visitor_key
from schemas.log import DecisionRecord

# Sessions are many and never erased by name, so even "forever" ends for them.
_LONGEST_FOR_A_SESSION = 30 * 86400.0


class CooldownRules:
    """The cooldowns of `[slate]` and of all placements together.

    Each is kept as long as any placement needs it. A decider applies its own placement's span from `since`.
    """

    def __init__(self, config: Config) -> None:
        slates = config.slates
        self._own = max((each.cooldown for each in slates if each.cooldown_scope == "user"), default=0.0)
        self._shared = max((each.cooldown for each in slates if each.cooldown_scope != "user"), default=0.0)
        self._shown = max(each.shown_cooldown or 0.0 for each in slates)
        self._slate, self._placements = config.slate, config.placements

    def clicked(
        self, user_id: str | None, session_id: str | None, item_id: str, time: float
    ) -> list[Cooldown]:
        started = [Cooldown(EVERYONE, [item_id], time + self._shared, time)] if self._shared else []
        if self._own and (visitor := visitor_key(user_id, session_id)):
            span = self._own if user_id else min(self._own, _LONGEST_FOR_A_SESSION)
            started.append(Cooldown(visitor, [item_id], time + span, time))
        return started

    def shown(self, decision: DecisionRecord) -> list[Cooldown]:
        """Only a slate whose own placement has a `shown_cooldown` starts one."""
        if not (self._shown and self._placements.get(decision.placement or "", self._slate).shown_cooldown):
            return []
        visitor, time = visitor_key(decision.user_id, decision.session_id), decision.time
        return [Cooldown(visitor, decision.item_ids, time + self._shown, time, True)] if visitor else []
