"""The market's items as a site's catalogue, and slates drawn from it under all the rules that a request can set."""

from collections.abc import Iterator

import numpy as np
from msgspec.structs import replace

from policy.arrays import Floats
from policy.conformance.market import Market
from policy.conformance.subject import FEATURES
from policy.features.hashed import HashedFeatures
from policy.model import Model
from policy.ranking import Choice, profile_of, rank
from policy.retrieval.catalog import Catalog
from policy.retrieval.retriever import Retriever, Search
from policy.selection import Selection
from policy.visitor import Visitor
from schemas.filters import Filter
from schemas.log import Interaction

_SIZE, _CANDIDATES = 3, 6
_FILTER = Filter.parse({"shelf": {"$ne": 0}})


class Site:
    """Teaches `model` a session's like and dislike, and draws slates with a filter, a pin and a cap."""

    def __init__(self, market: Market, model: Model) -> None:
        self._market, self._model, ids = market, model, market.item_ids
        self._catalog = Catalog([HashedFeatures(FEATURES, market.sizes)])
        for item in market.catalogue():
            self._catalog.put(replace(item, attributes={"shelf": item.number % 5}))
        for item_id, reward in (ids[2], 1.0), (ids[3], -1.0):
            model.apply(Interaction(None, "session", item_id, model.state.now, reward))
        self.visitors = Visitor(None, "session", ids[4:5]), Visitor(market.user_ids[0], similar_to=ids[5:6])

    def slates(self, visitor: Visitor, epsilon: float, count: int) -> Iterator[tuple[Selection, Floats]]:
        """Slates from one set of candidates, each with every candidate's chance at every position."""
        model, catalog, rng, time = self._model, self._catalog, self._market.rng, self._model.state.now
        profile, user, pin = profile_of(model, catalog, visitor, time), self._market.users[0], np.array([1])
        search = Search("main", model, visitor, profile, user, time, _SIZE, _CANDIDATES, pin, _FILTER)
        rows = np.concatenate([pin, Retriever(catalog).retrieve(search, rng)])
        choice = Choice(visitor, time, "shelves", _SIZE, rows, None, {1: 0}, {"shelf": 2})
        for _ in range(count):
            slates = rank(model, epsilon, catalog, choice, profile, user, rng).slates
            yield slates.select(), slates.position_probabilities()
