"""Vowpal Wabbit's contextual bandit on the shared workload."""

import numpy as np
from vowpalwabbit import Example, Workspace

from benchmarks.workload import SLATE, Visit, Workload
from policy.arrays import Rows, Vectors
from schemas.log import Observation


class VowpalWabbit:
    """`--cb_explore_adf`, with `-q ui` if `interactions`. Each user's and item's text is written beforehand."""

    def __init__(self, workload: Workload, interactions: bool = False) -> None:
        self._workload = workload
        self._vw = Workspace("--cb_explore_adf --quiet" + (" -q ui" if interactions else ""))
        self._users = [f"shared |u {_features(vector)}" for vector in workload.users]
        self._items = [f"|i {_features(vector)}" for vector in workload.items]
        self._user_rows = {user_id: row for row, user_id in enumerate(workload.user_ids)}

    def parse(self, visit: Visit) -> list[Example]:
        return self._vw.parse(
            [self._users[visit.user], *(self._items[item] for item in visit.candidates.tolist())]
        )

    def predict(self, parsed: list[Example]) -> list[float]:
        """Each candidate's probability. Taking a slate from them is left out, in Vowpal Wabbit's favour."""
        return self._vw.predict(parsed)

    def release(self, parsed: list[Example]) -> None:
        self._vw.finish_example(parsed)

    def decide_and_learn(self, visit: Visit) -> Rows:
        """A whole round from text: parses once, predicts, and learns from the first position alone."""
        parsed = self.parse(visit)
        chances = np.array(self.predict(parsed))
        slate = np.argsort(-chances)[:SLATE]
        (reward,) = self._workload.clicks(visit.user, visit.candidates[slate[:1]])
        parsed[1 + slate[0]].set_label_string(f"0:{-reward}:{chances[slate[0]]}")
        self._vw.learn(parsed)
        self.release(parsed)
        return visit.candidates[slate]

    def learn(self, seen: Observation) -> None:
        """An example takes one label, so each impression is an example of its own."""
        user, rows = self._users[self._user_rows[str(seen.user_id)]], self._workload.catalogue.index.rows
        for item_id, reward in zip(seen.item_ids, seen.rewards, strict=True):
            self._vw.learn([user, f"0:{-reward}:1 {self._items[rows[item_id]]}"])


def _features(vector: Vectors) -> str:
    return " ".join(f"{index}:{value:.4f}" for index, value in enumerate(vector.tolist()))
