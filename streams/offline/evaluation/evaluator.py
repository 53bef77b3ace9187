"""Has policies learn from a history as shadows would have, and weighs what they would have shown."""

from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from policy.arrays import Floats, Rows
from policy.bandits.registry import epsilon_of
from policy.base import Query
from policy.estimators.off_policy import Impressions, OffPolicy
from policy.estimators.reward_model import RewardModel
from policy.features.base import FeatureSet
from policy.model import Model, ModelSpec
from policy.retrieval.catalog import Catalog
from policy.selection import position_probabilities
from schemas.config import Config
from schemas.log import DecisionRecord, Entry, Item, Observation, Trace, User
from streams.stages.decide import seeded


class Logged(NamedTuple):
    """A decision whose window has closed."""

    trace: Trace  # with no candidates where they were the whole pool
    probabilities: list[float]
    rewards: dict[str, float]  # final, of the impressions that count


class _Target:
    def __init__(self, config: Config, name: str, features: FeatureSet, clip: float | None) -> None:
        # Its own traffic is what is to be estimated, so it learns from all.
        spec = ModelSpec.from_config(config, name, features).model_copy(update={"only_policy": None})
        self.model, self.features, self.epsilon = Model(spec), features, epsilon_of(config.policies[name])
        self.rewards, self.estimator = RewardModel(features.sizes), OffPolicy(clip)


class Evaluator:
    """Give it entries and decisions in order of time. Each policy of `config` is evaluated."""

    def __init__(
        self, config: Config, feature_sets: Mapping[str, FeatureSet], clip: float | None = None
    ) -> None:
        self.targets = {name: _Target(config, name, feature_sets[name], clip) for name in config.policies}
        self.decisions = self.impressions = 0
        self.reward = 0.0
        self.left_out: Counter[str] = Counter()
        self._sets = {features.key: features for features in feature_sets.values()}
        self._catalog = Catalog(self._sets.values())
        self._rows = np.full(64, -1, np.intp)  # the catalogue's, by item number
        self._rng = np.random.default_rng(0)
        self._users: dict[str | None, User] = {}

    def describe(self, item: Item) -> Item:
        """Puts an item in the catalogue, with no word to the models."""
        lacking = {
            key: each.item(item).tobytes() for key, each in self._sets.items() if key not in item.vectors
        }
        item = replace(item, vectors=item.vectors | lacking)
        self._catalog.put(item)
        if item.number >= len(self._rows):
            self._rows = np.r_[self._rows, np.full(item.number + 1, -1)]
        self._rows[item.number] = self._catalog.index.rows[item.item_id]
        return item

    def learn(self, entry: Entry) -> None:
        if isinstance(entry, Item):
            entry = self.describe(entry)
        elif isinstance(entry, User):
            self._users[entry.user_id] = entry
        elif isinstance(entry, Observation):
            self._complete(entry, entry.decided_at)
        for target in self.targets.values():
            target.model.apply(entry)

    def judge(self, logged: Logged) -> dict[str, Floats]:
        """Each policy's chances, of shape (impressions, candidates). Nothing where the decision is left out."""
        shown = logged.trace.shown
        ids, rows = self._candidates(logged.trace)
        counted = [place for place, item_id in enumerate(shown.item_ids) if item_id in logged.rewards]
        among = {item_id: place for place, item_id in enumerate(ids)}
        if not all(item_id in among for item_id in shown.item_ids) or max(shown.positions) > len(ids):
            self.left_out["their candidates are not known"] += 1
            return {}
        chosen = np.array([among[shown.item_ids[place]] for place in counted])
        positions = np.array(shown.positions)[counted] - 1
        rewards = np.array([logged.rewards[shown.item_ids[place]] for place in counted])
        probabilities, impressions = np.array(logged.probabilities)[counted], np.arange(len(counted))
        self._complete(shown, shown.time)
        chances = {}
        for name, target in self.targets.items():
            user = np.frombuffer(shown.vectors[target.features.key][0], np.float32)
            candidates = self._catalog.candidates(target.features.key, rows, ids)
            # Apart from the draws of the policy that served, so that the two don't agree by sharing them.
            query = Query(shown.user_id, user, candidates, seeded(self._rng, f"evaluate {shown.request_id}"))
            scores = np.nan_to_num(target.model.policy.score(query))
            chances[name] = each = position_probabilities(scores, positions.max() + 1, target.epsilon)[
                positions
            ]
            predicted = target.rewards.predict(user, candidates, positions)
            expected = np.einsum("pc,pc->p", each, predicted)
            target.estimator.add(
                Impressions(
                    rewards,
                    probabilities,
                    each[impressions, chosen],
                    predicted[impressions, chosen],
                    expected,
                )
            )
            target.rewards.learn(user, candidates.take(chosen), positions, rewards)
        self.decisions += 1
        self.impressions += len(counted)
        self.reward += float(rewards.sum())
        return chances

    def _candidates(self, trace: Trace) -> tuple[list[str], Rows]:
        ids = trace.candidate_ids
        if not ids:
            numbers = np.frombuffer(trace.candidate_numbers, np.uint32)
            rows = self._rows[numbers[numbers < len(self._rows)]] if len(numbers) else self._catalog.pool()
            rows = rows[rows >= 0]
            return [self._catalog.index.ids[row] for row in rows.tolist()], rows
        return ids, self._catalog.rows_or_new(ids)

    def _complete(self, seen: Observation | DecisionRecord, time: float) -> None:
        """Adds the vectors of sets that the decision did not have, from the metadata as it stands."""
        for key, features in self._sets.items():
            if key not in seen.vectors:
                user = self._users.get(seen.user_id)
                user_vector = features.user(user.features if user else {}, seen.context, time)
                items = self._catalog.vectors(key, self._catalog.rows_or_new(seen.item_ids))
                seen.vectors[key] = user_vector.tobytes(), items.tobytes()
