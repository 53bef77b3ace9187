"""The checks. Each takes a `Subject`, and raises `Nonconforming` with the reason if it fails."""

from collections.abc import Callable

import numpy as np

from policy.arrays import Floats
from policy.bandits.registry import epsilon_of, policy_class
from policy.bandits.uniform import Uniform
from policy.base import Query, Sizes
from policy.candidates import Candidates
from policy.conformance.batch import BATCH_SOLVES
from policy.conformance.market import PACE, Market
from policy.conformance.site import Site
from policy.conformance.subject import History, Subject, outcome, scores_of, unit
from policy.model import Model
from policy.selection import Selection, position_probabilities, select
from policy.state import Row
from schemas import limits
from schemas.config.loop import PolicyConfig

_VISITS = 120
_EVICT_AFTER = 20 * PACE  # short enough that rows come and go
_LIFT = 1.25  # over random choice, whose own luck is about 0.02 here


class Nonconforming(AssertionError):
    """A policy failed a check. The message says how."""


def _require(condition: object, failure: str) -> None:
    if not condition:
        raise Nonconforming(failure)


def _same_scores(market: Market, one: Model, other: Model) -> bool:
    users = range(len(market.users))
    return all(np.array_equal(market.scores(one, user), market.scores(other, user)) for user in users)


def _trained(subject: Subject, market: Market) -> Model:
    model = subject.model(market.sizes, _EVICT_AFTER)
    for entry in market.log(_VISITS):
        model.apply(entry)
    return model


def _is_baseline(subject: Subject) -> bool:
    return policy_class(subject.kind) is Uniform


def beats_random(subject: Subject) -> None:
    """In the second half of 800 slates, with features and without."""
    if _is_baseline(subject):
        return
    epsilon = epsilon_of(PolicyConfig.model_validate({**subject.parameters, "kind": subject.kind}))
    for features in (True, False):
        market = Market(features)
        model, lifts = subject.model(market.sizes), []
        for item in market.catalogue():
            model.apply(item)
        for visit in range(800):
            user = int(market.rng.integers(len(market.users)))
            shown = select(market.scores(model, user, seed=visit), 3, epsilon, market.rng).chosen
            model.apply(market.outcome(visit, user, shown, market.clicks(user, shown)))
            lifts.append(market.chances[user, shown].mean() / market.chances[user].mean())
        lift, given = np.mean(lifts[400:]), "with" if features else "without"
        _require(lift >= _LIFT, f"{given} features it earns {lift:.2f} times what random does, under {_LIFT}")


def restarts_change_nothing(subject: Subject) -> None:
    """Saving, loading in another order and going on equals never stopping."""
    market = Market()
    steady, restarted = (subject.model(market.sizes, _EVICT_AFTER) for _ in range(2))
    stored: dict[tuple[str, str], Row] = {}
    for position, entry in enumerate(market.log(_VISITS)):
        steady.apply(entry)
        restarted.apply(entry)
        if position % 23 == 0:
            stored |= {(row.table, row.key): row for row in restarted.state.checkpoint()}
            restarted = subject.model(market.sizes, _EVICT_AFTER)
            for key in sorted(stored, reverse=True):
                restarted.state.restore(stored[key])
    advice = (
        "keep all that is learned in tables, touch a row before writing it, and don't rely on rows' order"
    )
    _require(
        list(steady.state.rows()) == list(restarted.state.rows()), f"a restart changed the state; {advice}"
    )
    _require(_same_scores(market, steady, restarted), f"a restart changed the scores; {advice}")


def batch_size_changes_nothing(subject: Subject) -> None:
    """However many entries of the log pass between checkpoints and requests."""
    undisturbed = _trained(subject, Market())
    undisturbed.state.checkpoint()
    for batch in (1, 17):
        market = Market()
        model = subject.model(market.sizes, _EVICT_AFTER)
        for position, entry in enumerate(market.log(_VISITS)):
            model.apply(entry)
            if position % batch == 0:
                model.state.checkpoint()
                market.scores(model, position % len(market.users), seed=position)
        model.state.checkpoint()
        _require(
            model.checksum == undisturbed.checksum and _same_scores(market, model, undisturbed),
            f"scoring and checkpointing after every {batch} entries changed the model; `score` must not "
            "write, and what it caches must follow `Table.revision`",
        )


def followers_score_the_same(subject: Subject) -> None:
    """A decider has only the checkpointed rows of the served tables."""
    market = Market()
    learner, follower = (subject.model(market.sizes, _EVICT_AFTER) for _ in range(2))
    for position, entry in enumerate(market.log(_VISITS)):
        learner.apply(entry)
        if position % 19 == 0:
            for row in learner.state.checkpoint():
                if (table := follower.state.tables[row.table]).served:
                    table.load(row.key, row.data)
            _require(
                _same_scores(market, learner, follower),
                "a follower's scores differ; `score` may use only served tables, the query and `query.rng`",
            )


def scores_are_finite(subject: Subject) -> None:
    """For unseen and anonymous users and unseen items, before learning and after the largest rewards."""
    market = Market()
    vectors = np.vstack([market.items[:2], 0 * market.items[:1]])
    mixed = Candidates.of([market.item_ids[0], "new", "featureless"], vectors)
    fresh, trained, strained = (
        subject.model(market.sizes),
        _trained(subject, market),
        _trained(subject, Market()),
    )
    for visit in range(_VISITS, _VISITS + 40):
        rewards = market.rng.choice([-limits.REWARD, limits.REWARD, 0.5, 0.0], 3)
        strained.apply(market.outcome(visit, 0, np.arange(3), rewards, late=visit % 4 == 0))
    for when, model in {
        "before learning": fresh,
        "once trained": trained,
        "after huge rewards": strained,
    }.items():
        for user_id in (market.user_ids[0], "stranger", None):
            for user in (market.users[0], 0 * market.users[0]):
                for candidates in (mixed, mixed.take(np.array([2]))):
                    scores = scores_of(model, user_id, user, candidates)
                    _require(
                        scores.shape == (len(candidates),) and np.isfinite(scores).all(),
                        f"{when}, {user_id} gets {scores} for {candidates.ids()}, not a finite score each",
                    )


def probabilities_match_frequencies(subject: Subject) -> None:
    """Each item fills each position as often as its logged probability says.

    Also among retrieved candidates, with a filter, a pin, a cap, a session's dislike, and recent or similar items.
    """
    market, epsilon = Market(), 0.3
    model, candidates = _trained(subject, market), market.candidates.take(np.arange(5))

    def plain() -> tuple[Selection, Floats]:
        scores = model.policy.score(Query(market.user_ids[0], market.users[0], candidates, market.rng))
        return select(scores, 3, epsilon, market.rng), position_probabilities(scores, 3, epsilon)

    _match_frequencies([plain() for _ in range(1_000)])
    site = Site(market, model)
    for visitor in site.visitors:
        _match_frequencies(list(site.slates(visitor, epsilon, 200)))


def _match_frequencies(draws: list[tuple[Selection, Floats]]) -> None:
    """Each draw is a slate, with every candidate's chance at every position."""
    chances = np.array([each for _, each in draws])
    counts, positions = np.zeros(chances.shape[1:]), np.arange(chances.shape[1])
    for slate, each in draws:
        logged = each[positions, slate.chosen]
        _require(np.allclose(slate.probabilities, logged), "a logged probability is not the item's chance")
        counts[positions, slate.chosen] += 1
    deviations = np.sqrt((chances * (1 - chances)).sum(axis=0) + 1e-9)
    worst = (np.abs(counts - chances.sum(axis=0)) / deviations).max()
    _require(worst < 4.5, f"an item's frequency is {worst:.1f} standard deviations from its probability")


def collinear_updates_match_a_batch_solve(subject: Subject) -> None:
    """`subject.updates` impressions whose features differ by a thousandth.

    Without a batch solve of its own, a kind has to end up preferring what least squares prefers.
    """
    rng, count = np.random.default_rng(0), subject.updates
    ids, vectors = ["worst", "middling", "best"], unit(np.array([[1, -1, 1e-3], [1, 0, 0], [1, 1, -1e-3]]))
    users, items = unit(1 + 1e-3 * rng.normal(size=(count, 3))), rng.integers(3, size=count)
    history = History(vectors, users, items, (rng.random(count) < 0.1 + 0.4 * items).astype(float))
    model = subject.model(Sizes(3, 3))
    for n, item in enumerate(items.tolist()):
        model.apply(outcome(str(n), 0.0, "user", users[n], [ids[item]], vectors[item], [history.rewards[n]]))
    solve = subject.batch_solve or BATCH_SOLVES.get(subject.kind)
    candidates = Candidates.of(ids, vectors)
    for user in (unit([1, -1, 0]), users[-1]):  # across the data, and along it
        scores = scores_of(model, "user", user, candidates)
        _require(np.isfinite(scores).all(), f"after {count:,} updates the scores are {scores}")
        if solve:
            solved = solve(model.policy.parameters, history, user)
            _require(np.abs(scores - solved).max() < 1e-4, f"it scores {scores}, and a batch solve {solved}")
    if not _is_baseline(subject):
        _require(scores[0] < scores[1] < scores[2], f"it scores {scores} for rewards of 0.1, 0.5 and 0.9")


CHECKS: tuple[Callable[[Subject], None], ...] = (
    beats_random,
    restarts_change_nothing,
    batch_size_changes_nothing,
    followers_score_the_same,
    scores_are_finite,
    probabilities_match_frequencies,
    collinear_updates_match_a_batch_solve,
)
