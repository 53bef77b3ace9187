"""From a request to its candidates."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from policy.arrays import Rows, Vectors
from policy.model import Model
from policy.next_item.profile import Profile
from policy.retrieval import bitmaps
from policy.retrieval.catalog import Catalog
from policy.sampling import sample
from policy.visitor import Visitor
from schemas.filters import Filter


@dataclass(slots=True)
class Search:
    """What one request asks of retrieval."""

    policy: str
    model: Model
    visitor: Visitor
    profile: Profile
    user_vector: Vectors  # in the model's feature set
    time: float
    size: int  # of the slate
    count: int  # the most candidates
    blocked: Rows  # of the catalogue. They may repeat
    item_filter: Filter | None = None
    max_item_age: float | None = None
    method: Literal["auto", "sample"] = "auto"
    explores: bool = False  # the uniform share may differ from one request to the next


class Retriever:
    """Finds the candidates for requests in one catalogue, for any number of models."""

    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog

    def prepare(self, model: Model) -> None:
        """Brings the indexes up to date. Call it after loading, so that the first request need not."""

    def retrieve(self, search: Search, rng: np.random.Generator) -> Rows:
        """`search.count` distinct rows that may be shown, or all of them where there are fewer."""
        catalog, age = self._catalog, search.max_item_age
        pool = catalog.pool(None if age is None else search.time - age)
        if search.item_filter:
            pool = pool[bitmaps.has_each(catalog.eligible(search.item_filter), pool)]
        return sample(pool, search.count, np.unique(search.blocked), rng)
