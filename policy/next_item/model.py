"""The next-item model's face: it learns interactions, and scores and finds items for a visitor."""

import numpy as np

from policy.arrays import Floats, Rows, Vectors
from policy.candidates import Candidates, KeyIndex
from policy.next_item import history, learning, scoring, signals, training
from policy.next_item.layout import DIMENSION, EMBEDDED_FROM, EMBEDDING_ROW, LENGTH, WIDENED_FROM
from policy.next_item.profile import Profile
from policy.next_item.signals import REACH
from policy.next_item.tables import Tables
from policy.state import State
from policy.visitor import Visitor
from schemas.log import Interaction, SessionLink

DISLIKED = -20.0  # the prior of an item that the visitor has disliked
_HEAVIEST = 4.0  # an interaction weighs its reward over the mean reward, within this factor of one
_REASONS = 3
_LEAST_REASON = 0.05  # a reason must raise the item's log probability by this much
_NEIGHBOURS_OF = 16  # this many of the latest items
_TRENDING_FOR = 32  # interactions, after which the list is made again


class NextItem:
    """Predicts the item that a visitor takes next. All that it learns lives in tables of `state`."""

    vector_size = DIMENSION + 1

    def __init__(self, state: State, feature_size: int) -> None:
        self._histories = history.Histories(state)
        self._tables = Tables(state, feature_size)
        self._steps = training.no_steps()
        self._trending: tuple[KeyIndex | None, int, Rows] = None, 0, np.empty(0, np.intp)

    @property
    def has_learned(self) -> bool:
        """False until the first interaction."""
        return bool(len(self._tables.items))

    def describe(self, item_id: str, vector: Vectors) -> None:
        """Takes an item's features, from which the blend learns how much likeness is worth."""
        features = self._tables.features
        if not np.array_equal(features["vector"][features.find(item_id)], vector):
            row = features.touch(item_id)
            features["vector"][row] = vector

    def learn(self, interaction: Interaction) -> None:
        """A positive reward is a like of that weight, a negative one a dislike, and zero says nothing."""
        if not interaction.reward:
            return
        tables, item_id = self._tables, interaction.item_id
        items, totals, row = tables.items, tables.totals.touch(), tables.items.touch(item_id)
        if not items["serial"][row]:
            tables.totals["serials"][totals] += 1
            items["serial"][row] = tables.totals["serials"][totals]
        visitor = self._histories.touch(interaction.user_id, interaction.session_id)
        if interaction.reward < 0:
            items["dislikes"][row] += history.dislike(visitor, int(items["serial"][row]))
            return
        self._grow(item_id, row)
        tables.weights.touch()
        arrays, steps = tables.arrays(), self._steps
        count, preceding = learning.predict_and_teach(arrays, visitor, row, tables.features["vector"], steps)
        tables.embeddings.touch_rows(steps.rows[:count])
        items.touch_rows(preceding)
        training.apply_steps(arrays, steps, count)
        time = int(min(max(interaction.time, 0), 2**32 - 1))
        learning.count_interaction(arrays, visitor, row, time, self._weigh(interaction.reward, totals))

    def link(self, link: SessionLink) -> None:
        self._histories.link(link.session_id, link.user_id)

    def profile(self, visitor: Visitor, time: float, catalog: Candidates) -> Profile:
        """Reads the visitor's history. `catalog` gives the catalogue's index and vectors, and its rows are ignored."""
        nothing = np.empty(0, np.intp)
        if not (self.has_learned or visitor.similar_to or visitor.recent_items):
            return Profile(catalog, nothing, nothing, np.zeros(self.vector_size, np.float32))
        items, arrays, places = self._tables.items, self._tables.arrays(), catalog.index.rows
        stored = self._histories.read(visitor.user_id, visitor.session_id)
        disliked = self._ids(scoring.rows_of(arrays, stored["dislikes"][0]))
        if visitor.similar_to:
            weights, pause, taken = dict.fromkeys(visitor.similar_to, 1.0), 0.0, 0
        else:
            rows, strengths, pause = learning.recall(arrays, stored)
            recent = [each for each in reversed(visitor.recent_items) if each not in disliked]
            weights = dict.fromkeys(recent, 1.0) | dict(zip(self._ids(rows), strengths.tolist(), strict=True))
            taken = int(stored["taken"][0]) + len(weights) - len(rows)
        ids = [each for each in weights if each in places][:LENGTH]
        known = np.array([places[each] for each in ids], np.intp)
        taste = signals.taste(
            arrays,
            np.array([items.find(each) for each in ids], np.intp),
            np.array([weights[each] for each in ids], np.float32),
            catalog.all_vectors[known[:REACH]],
            max(taken, len(ids)),
            pause,
        )
        query = np.append(taste.query, np.float32(0.5 if visitor.similar_to else 1))
        return Profile(catalog, known, _rows(catalog.index, disliked), query, taste, bool(visitor.similar_to))

    def score(self, profile: Profile, candidates: Candidates) -> Floats:
        """The priors: log(items × P(the visitor takes this one next)), so 0 is an average item.

        An item's does not depend on the other candidates.
        """
        if profile.taste is None:
            return np.zeros(len(candidates))
        priors = scoring.priors(self._tables.arrays(), profile.taste, *self._of(profile, candidates))
        if len(profile.disliked):
            disliked = _rows(candidates.index, [profile.catalog.index.ids[row] for row in profile.disliked])
            priors[np.isin(candidates.rows, disliked)] = DISLIKED
        return priors

    def because(self, profile: Profile, slate: Candidates) -> list[list[str]]:
        """For each item, up to three of the visitor's own without which its score would fall most."""
        if profile.taste is None or not len(profile.history):
            return [[] for _ in slate.rows]
        catalog, own = profile.catalog, profile.history[:REACH]
        falls = scoring.contributions(
            self._tables.arrays(), profile.taste, catalog.all_vectors[own], *self._of(profile, slate)
        )
        ids, order = (
            Candidates(catalog.index, own, catalog.all_vectors).ids(),
            np.argsort(-falls, kind="stable"),
        )
        return [
            [ids[k] for k in best if fall[k] >= _LEAST_REASON and ids[k] != item_id][:_REASONS]
            for item_id, fall, best in zip(
                slate.ids(), falls.tolist(), order[:, : _REASONS + 1].tolist(), strict=True
            )
        ]

    def neighbours(self, profile: Profile, most: int) -> Rows:
        """Distinct rows of the catalogue that people take around the visitor's items, best first."""
        if profile.taste is None or not len(profile.history):
            return np.empty(0, np.intp)
        rows, strengths = scoring.neighbours(self._tables.arrays(), profile.taste, _NEIGHBOURS_OF)
        best = np.argpartition(-strengths, most)[:most] if most < len(rows) else np.arange(len(rows))
        return _rows(profile.catalog.index, self._ids(rows[best[np.argsort(-strengths[best])]]))

    def popular(self, index: KeyIndex, most: int) -> Rows:
        """Distinct rows of the catalogue that are trending or popular, best first."""
        if not self.has_learned:
            return np.empty(0, np.intp)
        arrays = self._tables.arrays()
        count = int(arrays.totals["interactions"][0])
        period = count if count < _TRENDING_FOR**2 else count - count % _TRENDING_FOR
        if self._trending[:2] != (index, period):
            rows, shares = scoring.trending(arrays)
            first = np.sort(np.unique(rows, return_index=True)[1])
            best = rows[first[np.argsort(-shares[first], kind="stable")]]
            self._trending = index, period, _rows(index, self._ids(best))
        return self._trending[2][:most]

    def item_vectors(self, items: Candidates) -> Vectors:
        """(n, vector_size), for a search by inner product with `Profile.query`. The last column is a bias."""
        tables = self._tables
        rows = tables.items.lookup(items)
        targets = tables.embeddings["target"][tables.arrays().links[rows, EMBEDDING_ROW]]
        return np.column_stack([targets, 0.5 * np.log1p(tables.items["count"][rows])])

    def watch(self) -> set[str]:
        """A set that gains the id of each item whose vector learning changes. Its owner empties it."""
        return self._tables.embeddings.watch()

    def _weigh(self, reward: float, totals: int) -> float:
        means = self._tables.totals["reward"]
        usual = float(means[totals]) or reward
        weight = min(max(reward / usual, 1 / _HEAVIEST), _HEAVIEST)
        if weight != 1 or not means[totals]:
            rate = max(1 / (self._tables.totals["interactions"][totals] + 2), 1e-4)
            means[totals] = usual * (1 + rate * (weight - 1))
        return weight

    def _grow(self, item_id: str, row: int) -> None:
        """Gives an item the rows that its count has earned, and touches the wide one."""
        tables = self._tables
        count = float(tables.items["count"][row]) + 1
        if count >= EMBEDDED_FROM and not tables.embeddings.find(item_id):
            tables.embeddings.touch(item_id)
            learning.start_embedding(tables.arrays(), row)
        if count >= WIDENED_FROM:
            is_new = not tables.wide.find(item_id)
            tables.wide.touch(item_id)
            if is_new:
                learning.widen(tables.arrays(), row)

    def _of(self, profile: Profile, items: Candidates) -> tuple[Rows, Vectors, Rows, bool]:
        return self._tables.items.lookup(items), items.all_vectors, items.rows, profile.wants_similar

    def _ids(self, rows: Rows) -> list[str]:
        keys = self._tables.items.keys
        return [key for row in rows.tolist() if (key := keys[row]) is not None]


def _rows(index: KeyIndex, item_ids: list[str]) -> Rows:
    return np.array([row for row in map(index.rows.get, item_ids) if row is not None], np.intp)
