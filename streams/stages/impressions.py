"""Finds a visitor's latest impression of an item, for clicks that name no request."""

from bisect import bisect_right, insort
from collections import defaultdict
from operator import attrgetter

from schemas.joining import Signal, SlateSummary, session_key

_SCANNED = 16  # a visitor with more slates than this gets an index by item, at their first click
_TIME = attrgetter("time")


class _Visitor:
    """The slates of one user or session."""

    __slots__ = ("by_item", "removed", "slates")

    def __init__(self) -> None:
        self.slates: dict[str, SlateSummary] = {}
        self.by_item: dict[str, list[SlateSummary]] | None = None  # oldest first, with some that are removed
        self.removed = 0

    def latest(self, item_id: str, time: float) -> SlateSummary | None:
        if self.by_item is None and len(self.slates) <= _SCANNED:
            holding = sorted(each for each in self.slates.values() if item_id in each.item_ids)
        else:
            holding = self._indexed().get(item_id, [])
        for place in reversed(range(bisect_right(holding, time, key=_TIME))):
            slate = holding[place]
            if slate.expires_at < time:
                break
            if self.slates.get(slate.request_id) is slate:
                return slate
        return None

    def _indexed(self) -> dict[str, list[SlateSummary]]:
        if self.by_item is None:
            self.by_item, self.removed = defaultdict(list), 0
            for slate in sorted(self.slates.values()):
                for item_id in slate.item_ids:
                    self.by_item[item_id].append(slate)
        return self.by_item


class ImpressionIndex:
    """Slates by user and by session. A look-up takes about as long however many slates the visitor has."""

    def __init__(self) -> None:
        self._visitors: dict[str, _Visitor] = defaultdict(_Visitor)

    def add(self, slate: SlateSummary) -> None:
        for key in _keys(slate):
            visitor = self._visitors[key]
            visitor.slates[slate.request_id] = slate
            if visitor.by_item is not None:
                for item_id in slate.item_ids:
                    insort(visitor.by_item[item_id], slate)

    def remove(self, slate: SlateSummary) -> None:
        for key in _keys(slate):
            visitor = self._visitors[key]
            del visitor.slates[slate.request_id]
            visitor.removed += 1
            if not visitor.slates:
                del self._visitors[key]
            elif visitor.removed > len(visitor.slates):
                visitor.by_item = None

    def requests_of(self, user_id: str) -> list[str]:
        return list(self._visitors[user_id].slates) if user_id in self._visitors else []

    def latest(self, click: Signal) -> str | None:
        """The request id of the latest slate that showed the click's item to its visitor, up to the click's time."""
        if not self._visitors:
            return None
        found = []
        for key in (click.user_id, click.session_id and session_key(click.session_id)):
            if key in self._visitors and (slate := self._visitors[key].latest(click.item_id, click.time)):
                found.append(slate)
        if click.user_id:
            # Someone else may have been signed in to the same session.
            found = [slate for slate in found if slate.user_id in (None, click.user_id)]
        return max(found).request_id if found else None


def _keys(slate: SlateSummary) -> list[str]:
    return [key for key in (slate.user_id, slate.session_id and session_key(slate.session_id)) if key]
