"""The users as a decider holds them: their features, and the items that rest for them."""

from policy.features.base import Metadata
from schemas.joining import EVERYONE, Rest
from schemas.log import User


class Visitors:
    def __init__(self) -> None:
        self._features: dict[str, Metadata] = {}
        self._rests: dict[str, dict[str, float]] = {}

    def put(self, user: User) -> None:
        if user.removed:
            self.forget(user.user_id)
        else:
            self._features[user.user_id] = user.features

    def forget(self, user_id: str) -> None:
        self._features.pop(user_id, None)
        self._rests.pop(user_id, None)

    def features(self, user_id: str | None) -> Metadata:
        return self._features.get(user_id or EVERYONE, {})

    def rest(self, rest: Rest) -> None:
        until = self._rests.setdefault(rest.user_id, {})
        for item_id in rest.item_ids:
            until[item_id] = max(rest.until, until.get(item_id, rest.until))

    def resting(self, user_id: str | None, time: float) -> list[str]:
        """The items that rest for this user at `time`. Rests that have ended are dropped."""
        item_ids: list[str] = []
        for who in (EVERYONE, user_id):
            if who is not None and (until := self._rests.get(who)):
                if min(until.values()) <= time:
                    until = self._rests[who] = {item_id: end for item_id, end in until.items() if end > time}
                item_ids += until
        return item_ids
