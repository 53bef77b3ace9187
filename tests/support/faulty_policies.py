"""Policies with one mistake each, of the sorts that the conformance checks are there to find."""

import numpy as np

from policy.bandits.epsilon_greedy import EpsilonGreedy


class Contrary(EpsilonGreedy):
    def score(self, query):
        return -super().score(query)


class KeepsStateInAnAttribute(EpsilonGreedy):
    outcomes = 0

    def learn(self, feedback):
        self.outcomes += 1
        feedback.rewards = feedback.rewards / self.outcomes
        super().learn(feedback)


class WritesWhileScoring(EpsilonGreedy):
    def score(self, query):
        self.state.tables["counts"].touch(query.candidates.ids()[0])
        return super().score(query)


class NeverRefreshesItsCache(EpsilonGreedy):
    cached = None

    def score(self, query):
        if self.cached is None:
            self.cached = super().score(query)
        return self.cached


class ScoresByTheLearnersClock(EpsilonGreedy):
    def score(self, query):
        return super().score(query) + self.state.now


class InfiniteForNewItems(EpsilonGreedy):
    def score(self, query):
        return np.where(self.state.tables["counts"].lookup(query.candidates), super().score(query), np.inf)


class Drifts(EpsilonGreedy):
    def learn(self, feedback):
        feedback.rewards = feedback.rewards * 1.001
        super().learn(feedback)
