"""The users as a decider holds them: their features, and the items that rest for them."""

from policy.features.base import Metadata
from schemas.joining import EVERYONE, Cooldown
from schemas.log import User


class UserCache:
    def __init__(self) -> None:
        self._features: dict[str, Metadata] = {}
        self._cooldowns: dict[str, dict[str, float]] = {}

    def put(self, user: User) -> None:
        if user.removed:
            self.forget(user.user_id)
        else:
            self._features[user.user_id] = user.features

    def forget(self, user_id: str) -> None:
        self._features.pop(user_id, None)
        self._cooldowns.pop(user_id, None)

    def features(self, user_id: str | None) -> Metadata:
        return self._features.get(user_id or EVERYONE, {})

    def start_cooldown(self, cooldown: Cooldown) -> None:
        until = self._cooldowns.setdefault(cooldown.user_id, {})
        for item_id in cooldown.item_ids:
            until[item_id] = max(cooldown.until, until.get(item_id, cooldown.until))

    def pass_on(self, session: str, user_id: str) -> None:
        """Moves the cooldowns under a session's key to the user whom it was seen with."""
        for item_id, until in self._cooldowns.pop(session, {}).items():
            self.start_cooldown(Cooldown(user_id, [item_id], until))

    def cooling_down(self, user_id: str | None, time: float) -> list[str]:
        """The items that rest for this user at `time`. Rests that have ended are dropped."""
        item_ids: list[str] = []
        for who in (EVERYONE, user_id):
            if who is not None and (until := self._cooldowns.get(who)):
                if min(until.values()) <= time:
                    until = self._cooldowns[who] = {
                        item_id: end for item_id, end in until.items() if end > time
                    }
                item_ids += until
        return item_ids
