"""A few named users and items to try a policy on, in examples and tests."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from policy.base import Sizes
from policy.candidates import Candidates
from policy.conformance.subject import Subject, outcome, scores_of, unit

Features = Mapping[str, Sequence[float]]


class Sandbox:
    """`items` are names, or features by name. A user who is not among `users` has no features.

    Other keywords are the kind's parameters. Set `time` to move the log's clock.
    """

    def __init__(
        self, kind: str, items: Features | Iterable[str], users: Features | None = None, **parameters: Any
    ) -> None:
        features = items if isinstance(items, Mapping) else dict.fromkeys(items, (0.0,))
        self._items = Candidates.of(list(features), unit(list(features.values())))
        self._users = {name: unit(vector) for name, vector in (users or {}).items()}
        self._stranger = 0 * next(iter(self._users.values()), unit([0.0]))
        self._requests = 0
        self.time = 0.0
        self.model = Subject(kind, parameters).model(
            Sizes(len(self._stranger), self._items.all_vectors.shape[1])
        )

    def show(self, user: str, rewards: Mapping[str, float], times: int = 1) -> None:
        """Learns that a slate of these items earned these rewards."""
        for _ in range(times):
            self._requests += 1
            self._learn(user, rewards, correction=False)

    def correct(self, user: str, differences: Mapping[str, float]) -> None:
        """Learns of late clicks on the last slate."""
        self._learn(user, differences, correction=True)

    def scores(self, user: str) -> dict[str, float]:
        scores = scores_of(self.model, user, self._users.get(user, self._stranger), self._items)
        return dict(zip(self._items.ids(), scores.tolist(), strict=True))

    def ranking(self, user: str) -> list[str]:
        scores = self.scores(user)
        return sorted(scores, key=lambda item: -scores[item])

    def _learn(self, user: str, rewards: Mapping[str, float], correction: bool) -> None:
        vector = self._users.get(user, self._stranger)
        items = self._items.all_vectors[[self._items.index.rows[item] for item in rewards]]
        request, values = str(self._requests), list(rewards.values())
        self.model.apply(outcome(request, self.time, user, vector, list(rewards), items, values, correction))
