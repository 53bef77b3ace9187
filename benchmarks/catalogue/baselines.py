"""Recommenders to compare with. Each is given the visitor's whole history at the time of the request."""

from abc import ABC, abstractmethod
from collections import defaultdict

import numpy as np
from implicit.cpu.als import AlternatingLeastSquares
from scipy import sparse

from policy.arrays import Floats, Rows
from policy.candidates import KeyIndex
from schemas.events import ItemEvent
from streams.offline.simulation.catalogue.protocols import Question
from streams.offline.simulation.catalogue.recommenders import SIZE
from streams.offline.simulation.catalogue.stream import Event, Taken


class Baseline(ABC):
    """Keeps each visitor's items, and shows the best-scored others. Popularity breaks ties."""

    def __init__(self) -> None:
        self.items, self.histories = KeyIndex(), defaultdict[str, list[int]](list)
        self.counts = np.zeros(0)
        self.described: list[ItemEvent] = []

    def learn(self, event: Event) -> None:
        if isinstance(event, ItemEvent):
            self.items.add(event.item_id)
            self.described.append(event)
        elif isinstance(event, Taken):
            if not len(self.counts):
                self.counts = np.zeros(len(self.items.ids))
            self.counts[row := self.items.rows[event.item_id]] += 1
            self.histories[event.visitor].append(row)

    def recommend(self, question: Question) -> list[str]:
        history = np.array([self.items.rows[each] for each in question.earlier], np.intp)
        scores = 1e-12 * self.counts + (self.scores(history) if len(history) else 0)
        scores[history] = -np.inf
        best = np.argpartition(-scores, SIZE)[:SIZE]
        return [self.items.ids[row] for row in best[np.argsort(-scores[best])]]

    @abstractmethod
    def scores(self, history: Rows) -> Floats:
        """Of every item, for a history whose oldest item is first."""

    def matrix(self, histories: list[list[int]]) -> sparse.csr_matrix:
        """(visitors, items), of ones."""
        starts = np.cumsum([0, *map(len, histories)])
        parts = np.ones(starts[-1], np.float32), np.concatenate(histories), starts
        return sparse.csr_matrix(parts, (len(histories), len(self.items.ids)))


class Batch(Baseline):
    """Is fitted again, on all that has happened, once in `every` requests."""

    def __init__(self, every: int) -> None:
        super().__init__()
        self._every, self._asked = every, 0

    def recommend(self, question: Question) -> list[str]:
        if self._asked % self._every == 0:
            self.fit(self.matrix(list(self.histories.values())))
        self._asked += 1
        return super().recommend(question)

    @abstractmethod
    def fit(self, taken: sparse.csr_matrix) -> None: ...


class Als(Batch):
    """Hu, Koren and Volinsky (2008), from `implicit`, with 64 factors and its other defaults."""

    def fit(self, taken: sparse.csr_matrix) -> None:
        self._model = AlternatingLeastSquares(factors=64, num_threads=1, random_state=0)
        self._model.fit(taken, show_progress=False)

    def scores(self, history: Rows) -> Floats:
        user = self._model.recalculate_user(0, self.matrix([history.tolist()]))
        return np.asarray(self._model.item_factors @ user, float)


class Ease(Batch):
    """Steck (2019), with λ = 300, on the 4,000 commonest items."""

    def fit(self, taken: sparse.csr_matrix) -> None:
        self._kept = np.argsort(-self.counts)[:4000]
        part = taken[:, self._kept]
        inverse = np.linalg.inv((part.T @ part).toarray() + 300 * np.eye(len(self._kept), dtype=np.float32))
        self._weights = -inverse / np.diag(inverse)
        np.fill_diagonal(self._weights, 0)

    def scores(self, history: Rows) -> Floats:
        scores = np.zeros(len(self.counts))
        scores[self._kept] = self._weights[np.isin(self._kept, history)].sum(axis=0)
        return scores


class Neighbours(Baseline):
    """Online and unbounded counts of items that were taken close together, weighted by order and recency."""

    _BY_DISTANCE = np.arange(1, 31) ** -0.7
    _BY_RECENCY = 0.8 ** np.arange(30)

    def __init__(self) -> None:
        super().__init__()
        self._follows = np.zeros((0, 0), np.float32)

    def learn(self, event: Event) -> None:
        super().learn(event)
        if isinstance(event, Taken):
            if not len(self._follows):
                self._follows = np.zeros((len(self.counts),) * 2, np.float32)
            taken, *earlier = self.histories[event.visitor][: -len(self._BY_DISTANCE) - 2 : -1]
            self._follows[earlier, taken] += self._BY_DISTANCE[: len(earlier)]
            self._follows[taken, earlier] += self._BY_DISTANCE[: len(earlier)] / 2

    def scores(self, history: Rows) -> Floats:
        latest, roots = history[::-1][: len(self._BY_RECENCY)], np.sqrt(self.counts + 2)
        return np.asarray(self._BY_RECENCY[: len(latest)] / roots[latest] @ self._follows[latest] / roots)


class LikeFeatures(Baseline):
    """The cosine between an item's genres or attributes and the sum of the history's."""

    def __init__(self) -> None:
        super().__init__()
        self._vectors: sparse.csr_matrix | None = None

    def scores(self, history: Rows) -> Floats:
        if self._vectors is None:
            names, vectors = KeyIndex(), sparse.dok_matrix((len(self.counts), 10_000))
            for row, item in enumerate(self.described):
                own = [each for values in (item.features or {}).values() for each in values]  # type: ignore[union-attr]
                for name in own:
                    vectors[row, names.add(str(name))] = len(own) ** -0.5
            self._vectors = vectors.tocsr()
        return np.asarray(self._vectors @ self._vectors[history].sum(axis=0).T).ravel()
