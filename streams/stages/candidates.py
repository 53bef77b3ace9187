"""Finds what a request may be shown: its own candidates or retrieved ones, and its pins."""

import logging
import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from policy.arrays import Rows, Vectors
from policy.model import Model
from policy.next_item import Profile
from policy.ranking import Choice
from policy.retrieval.attributes import none_of
from policy.retrieval.catalog import Catalog
from policy.retrieval.retriever import Retriever, Search
from policy.visitor import Visitor
from schemas.config.loop import PlacementConfig, SlateConfig
from schemas.errors import printable
from schemas.events import Request
from schemas.filters import both
from schemas.joining import session_key
from streams.stages.user_cache import UserCache

logger = logging.getLogger(__name__)

# Past this many live items per candidate, a sample seldom meets the best ones.
_THIN_SAMPLE = 50
_FEWEST_UNKNOWN = 3  # items of one history, before the ids are doubted
_FEWEST_TO_RETRIEVE = 32  # fewer candidates leave the sources no room, and are little better than a sample


def visitor_keys(request: Request) -> list[str]:
    """The keys under which the rows of the request's user and session are kept."""
    return [key for key in (request.user_id, request.session_id and session_key(request.session_id)) if key]


class CandidateFinder:
    """Applies filters, exclusions and cooldowns, so that nothing that it returns may not be shown."""

    def __init__(self, catalog: Catalog, user_cache: UserCache) -> None:
        self._catalog, self._user_cache = catalog, user_cache
        self.retriever = Retriever(catalog)
        self.thin_pool = 0  # the pool's size, while it dwarfs the sample
        self._warned = self._warned_of_ids = False

    def find(
        self,
        request: Request,
        slate: SlateConfig,
        choice: Choice,
        policy: str,
        model: Model,
        profile: Profile,
        user_vector: Vectors,
        rng: np.random.Generator,
        *,
        explores: bool,
    ) -> Search | None:
        """Fills in the candidates and pins of `choice`. Returns the search, unless the request named them."""
        catalog, visitor, search = self._catalog, choice.visitor, None
        own_filter = slate.item_filter if isinstance(slate, PlacementConfig) else None
        item_filter = both(own_filter, request.item_filter)
        left_out = {*(request.exclude or ()), *visitor.similar_to}
        positions = {
            pin.item_id: pin.position - 1
            for pin in request.pinned or ()
            if pin.position <= choice.size and pin.item_id not in left_out
        }
        pinned = catalog.given(list(positions), (), item_filter)[0] if positions else []
        left_out.update(pinned)
        own = catalog.rows_by(request.user_id)
        if request.candidates is not None:
            wanted = [each for each in request.candidates if each not in left_out]
            choice.given_ids, choice.rows = catalog.given(wanted, own, item_filter)
        else:
            blocked = catalog.rows_of([*left_out, *self._cooling_down(request, slate, choice)]) | own
            if slate.cooldown == math.inf:  # also for clicks from before that was set
                blocked.update(profile.history.tolist())
            self._watch_ids(profile)
            search = Search(
                policy,
                model,
                visitor,
                profile,
                user_vector,
                choice.time,
                choice.size,
                max(slate.candidates, choice.size),
                np.fromiter(blocked, np.intp, len(blocked)),
                item_filter,
                slate.max_item_age,
                slate.retrieval,
                explores,
            )
            choice.rows = self.retriever.retrieve(search, rng)
            if slate.retrieval == "sample" or slate.candidates < _FEWEST_TO_RETRIEVE:
                self._watch_pool(slate, choice.time)
        if pinned:
            choice.pins = {positions[each]: len(choice.rows) + place for place, each in enumerate(pinned)}
            self._add(choice, catalog.rows_or_new(pinned), pinned)
        return search

    def widen(self, search: Search, choice: Choice, taken: Rows, rng: np.random.Generator) -> bool:
        """For a slate that caps leave short: adds candidates that fit beside `taken`, and says if there are any."""
        item_filter = search.item_filter
        for name, cap in choice.caps.items():
            keys = self._catalog.attributes.values(name, choice.rows[taken])[1]
            keys, counts = np.unique(keys, return_counts=True)
            if full := keys[counts >= cap].tolist():
                item_filter = both(item_filter, none_of(name, full))
        blocked = np.concatenate([search.blocked, choice.rows[choice.rows >= 0]])
        count = max(search.count // 4, choice.size)
        rows = self.retriever.retrieve(
            replace(search, blocked=blocked, item_filter=item_filter, count=count), rng
        )
        self._add(choice, rows, self._catalog.ids(rows))
        return bool(len(rows))

    def _add(self, choice: Choice, rows: Rows, item_ids: list[str]) -> None:
        if choice.given_ids is None and (rows < 0).any():
            choice.given_ids = self._catalog.ids(choice.rows)
        if choice.given_ids is not None:
            choice.given_ids = [*choice.given_ids, *item_ids]
        choice.rows = np.concatenate([choice.rows, rows])

    def _cooling_down(self, request: Request, slate: SlateConfig, choice: Choice) -> list[str]:
        """Recent items count as clicks that were made just now."""
        item_ids = list(choice.visitor.recent_items) if slate.cooldown else []
        keys: Sequence[str | None] = visitor_keys(request)
        for key in keys or [None]:
            item_ids += self._user_cache.cooling_down(key, choice.time, slate)
        return item_ids

    def _watch_ids(self, profile: Profile) -> None:
        """Warns once where clicks and the catalogue seem to name items differently."""
        unknown, fewest = profile.unknown, 1 if profile.wants_similar else _FEWEST_UNKNOWN
        if len(unknown) >= max(len(profile.history) + 1, fewest) and not self._warned_of_ids:
            self._warned_of_ids = True
            logger.warning(
                "The catalogue lacks %d of the %d items of a request's %s, such as '%s', and can't go by them. "
                "Check that the ids are the same, and that all items were sent.",
                len(unknown),
                len(unknown) + len(profile.history),
                "similar_to" if profile.wants_similar else "history",
                printable(unknown[0][:80]),
            )

    def _watch_pool(self, slate: SlateConfig, time: float) -> None:
        pool = len(self._catalog.pool(None if slate.max_item_age is None else time - slate.max_item_age))
        self.thin_pool = pool if pool > _THIN_SAMPLE * slate.candidates else 0
        if self.thin_pool and not self._warned:
            self._warned = True
            logger.warning(
                "The pool has %d items and a request samples only %d, so it seldom meets the best ones. "
                'Raise slate.candidates, set slate.retrieval = "auto" or slate.max_item_age, '
                "or send candidates with each request.",
                pool,
                slate.candidates,
            )


def visitor_of(request: Request) -> Visitor:
    return Visitor(request.user_id, request.session_id, request.recent_items or (), request.similar_to or ())
