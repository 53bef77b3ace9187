"""Where each item of one of our decisions came from, and what its score is made of."""

from itertools import chain, repeat
from typing import Any

import numpy as np

from policy.base import Query
from policy.ranking import profile_of
from policy.retrieval.catalog import Catalog
from policy.score_parts import score_parts
from policy.visitor import Visitor
from schemas.log import Trace
from streams.stages.decide import Decider
from streams.stages.traces import candidate_numbers

SOURCES = {
    "pinned": "pinned by the request",
    "request": "one of the request's own candidates",
    "all": "every eligible item was a candidate",
    "neighbours": "people take it around the items of this history",
    "nearest": "near this history, by features and behaviour",
    "popular": "popular or trending",
    "new": "a new item",
    "policy": "has features that the policy favours for this visitor",
    "sample": "the uniform sample",
}
PARTS = {
    "item": "The item, for anyone",
    "popularity": "Popularity and trends",
    "history": "This visitor's history",
    "prior": "History and popularity",
    "context": "Their features and the context",
    "taste": "What their slates taught",
    "exploration": "Exploring, and the slate's order",
    "since": "Exploring, and learning since",
}


def origins(decider: Decider, decision: dict[str, Any], trace: Trace) -> list[dict[str, Any]]:
    """Each item's `source` and `parts`, or None where they are not known. Load the decision's user first."""
    candidates = _candidates(decider.catalog, trace)
    pinned = {trace.shown.item_ids[position - 1] for position in trace.pinned}
    free = [item_id for item_id in candidates if item_id not in pinned]
    names = chain.from_iterable(repeat(name, count) for name, count in trace.sources)
    is_given = trace.candidate_ids and not trace.sources
    sources = dict(zip(free, repeat("request") if is_given else names, strict=False))
    sources |= dict.fromkeys(pinned, "pinned")
    parts = _parts(decider, decision, trace, candidates)
    return [{"source": sources.get(each), "parts": parts.get(each)} for each in trace.shown.item_ids]


def _candidates(catalog: Catalog, trace: Trace) -> list[str]:
    """Source by source. One that the catalogue no longer has keeps its place, as an empty id."""
    if trace.candidate_ids:
        return trace.candidate_ids
    known, ids = catalog.by_number, catalog.index.ids
    rows = (known[number] - 1 if number < len(known) else -1 for number in candidate_numbers(trace).tolist())
    return [ids[row] if row >= 0 else "" for row in rows]


def _parts(
    decider: Decider, decision: dict[str, Any], trace: Trace, candidates: list[str]
) -> dict[str, dict[str, float]]:
    """By today's model on the priors that were served. The last part is what they lack of the served score."""
    shown, catalog = trace.shown, decider.catalog
    served = decider.served.get(shown.policy)
    if not (served and shown.priors) or trace.similar_to:
        return {}
    model, features = served.model, decider.feature_set(shown.policy)
    ids = list(dict.fromkeys([*shown.item_ids, *candidates]))
    items = catalog.candidates(model.spec.features, catalog.rows_or_new(ids), ids)
    priors = np.zeros(len(ids))
    priors[: len(shown.priors)] = shown.priors
    user = features.user(decider.user_cache.features(shown.user_id), shown.context, shown.time)
    size = max((trace.size or len(shown.item_ids)) - len(trace.pinned), 1)
    query = Query(shown.user_id, user, items, np.random.default_rng(0), priors, shown.placement, size)
    query.earned = model.attribution.earned
    # Today's popularity can be told from the history's part only in priors of today's model.
    is_current = served.version == decision["model_version"]
    trends = (
        model.next_item.score(profile_of(model, catalog, Visitor(), shown.time), items)
        if is_current
        else None
    )
    columns = score_parts(model.policy, query, features.user({}, {}, shown.time), trends)
    found = {}
    for place, item in enumerate(decision["items"]):
        parts = {name: float(column[place]) for name, column in columns.items()}
        rest = item["score"] - sum(parts.values())
        found[item["item_id"]] = parts | {"exploration" if is_current else "since": rest}
    return found
