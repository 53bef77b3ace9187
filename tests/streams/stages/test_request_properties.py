"""Random catalogues and requests, against a naive reading of the filters and of the rules."""

import operator
import random
from collections import Counter

import pytest

from policy.retrieval import picks, retriever
from schemas.events import Click, ItemEvent, Request
from streams.loop import Loop
from streams.settings import check_config

VALUES = [0, 1, 2, 2.5, -3, True, False, "a", "b", "2", ""]
FIELDS = ["x", "y", "z", "tags", "author_id", "published"]
ORDERS = {"$gt": operator.gt, "$gte": operator.ge, "$lt": operator.lt, "$lte": operator.le}
IDS = [str(number) for number in range(70)]  # the last ten are never sent


def some_value(rng, field):
    if field == "published":
        return rng.randrange(1, 6)
    return rng.choice(["a", "b", "c"] if field in ("tags", "author_id") else VALUES)


def some_operators(rng, field, depth):
    name = rng.choice(["$eq", "$ne", "$in", "$nin", "$exists", *ORDERS, *["$not"] * bool(depth)])
    if name == "$not":
        return {name: some_operators(rng, field, depth - 1)}
    if name in ("$in", "$nin"):
        return {name: [rng.choice([some_value(rng, field)] * 5 + [None]) for _ in range(rng.randrange(4))]}
    return {name: rng.random() < 0.5 if name == "$exists" else some_value(rng, field)}


def some_filter(rng, depth=2):
    name = rng.choice([*FIELDS, *["$and", "$or", "$or", "$not"] * bool(depth)])
    if name in FIELDS:
        operators = some_operators(rng, name, 1) | (
            some_operators(rng, name, 0) if rng.random() < 0.2 else {}
        )
        return {name: rng.choice([some_value(rng, name), operators, operators])}
    parts = [some_filter(rng, depth - 1) for _ in range(rng.randint(1, 3))]
    return {name: parts[0] if name == "$not" else parts}


def members(fields, name):
    value = fields.get(name)
    return [] if value is None else value if isinstance(value, list) else [value]


def kind(value):
    return float if type(value) is int else type(value)


def holds(fields, name, op, given):
    if op in ("$not", "$ne", "$nin"):
        opposite = given if op == "$not" else {{"$ne": "$eq", "$nin": "$in"}[op]: given}
        return not passes(fields, {name: opposite})
    if op == "$in":
        return any(holds(fields, name, "$eq", each) for each in given)
    if op == "$exists" or given is None:
        return (fields.get(name) is not None) == bool(given)
    compare = ORDERS.get(op, operator.eq)
    return any(kind(each) is kind(given) and compare(each, given) for each in members(fields, name))


def passes(fields, query):
    def one(name, given):
        if name == "$not":
            return not passes(fields, given)
        if name in ("$and", "$or"):
            return (all if name == "$and" else any)(passes(fields, each) for each in given)
        operators = given if isinstance(given, dict) else {"$eq": given}
        return all(holds(fields, name, *each) for each in operators.items())

    return all(one(*each) for each in query.items())


class Shop:
    """A loop, and what its items are by the events that it was sent."""

    def __init__(self, rng, **tables):
        self.rng, self.live, self.removed = rng, {}, set()
        self.loop = Loop(check_config({"features": {"filter_only": ["z"]}} | tables))
        for item_id in IDS[:60]:
            self.change(item_id)

    def change(self, item_id):
        rng = self.rng
        features = {
            name: rng.choice([None, rng.choice(VALUES), rng.choice(VALUES), rng.sample(VALUES, 2)])
            for name in "xyz"
        }
        own = {name: rng.choice([None, some_value(rng, name)]) for name in FIELDS[4:]}
        own["tags"] = rng.sample("abc", rng.randrange(3)) or None
        removed = rng.random() < 0.15
        self.loop.handle(ItemEvent(item_id=item_id, time=10, features=features, removed=removed, **own))
        self.live[item_id] = features | own
        self.removed.discard(item_id)
        if removed:
            self.removed.add(item_id)
            del self.live[item_id]

    def slate(self, number, **fields):
        self.change(self.rng.choice(IDS[:60]))
        return self.loop.handle(Request(request_id=number, time=10, **fields)).answer.event["items"]


@pytest.mark.parametrize("seed", range(3))
def test_a_filter_passes_what_a_naive_evaluator_passes(seed):
    rng = random.Random(seed)
    shop = Shop(rng, slate={"size": 60, "explanation_tags": 0}, policies={"main": {"kind": "uniform"}})
    filters = [some_filter(rng) for _ in range(120)]
    for number, query in enumerate(filters * 2):
        shown = {each["item_id"] for each in shop.slate(number, item_filter=query)}
        assert shown == {item_id for item_id, fields in shop.live.items() if passes(fields, query)}, query


@pytest.mark.parametrize("large", [0, 1000])
@pytest.mark.parametrize("seed", range(8))
def test_nothing_barred_is_served_and_a_slate_is_short_only_when_too_few_pass(seed, large, monkeypatch):
    rng = random.Random(seed)
    monkeypatch.setattr(retriever, "LARGE", large)
    monkeypatch.setattr(picks, "_EXACT", [0, 1000][seed // 4])
    own, cap = {"$or": [some_filter(rng), {"x": {"$exists": True}}]}, {"max_per_author": 2}
    shop = Shop(
        rng,
        slate={"candidates": 10, "cooldown": 0, "retrieval": "sample" if seed == 3 else "auto"},
        placements={"filtered": {"item_filter": own}, "capped": cap, "tagged": {"max_per": {"tags": 2}}},
        policies={"main": {"kind": ["o3ers", "linucb"][seed % 2], "epsilon": [0, 0.5, 1][seed % 3]}},
    )
    for number in range(120):
        size, who = rng.randint(1, 12), {rng.choice(["user_id", "session_id"]): f"v{rng.randrange(3)}"}
        shop.loop.handle(Click(item_id=rng.choice(IDS[:60]), time=10, reward=rng.choice([1, 1, -1]), **who))
        places = zip(rng.sample(IDS, 3), rng.sample(range(1, 13), 3), strict=True)
        options = {
            "item_filter": some_filter(rng),
            "exclude": rng.sample(IDS, 20),
            "candidates": rng.sample(IDS, 25),
            "similar_to": rng.sample(IDS, 2),
            "recent_items": rng.sample(IDS, 2),
            "pinned": [{"item_id": item_id, "position": at} for item_id, at in places],
            "placement": rng.choice(["filtered", "capped", "tagged"]),
        }
        asked = {name: value for name, value in options.items() if rng.random() < 0.5}
        slate = shop.slate(number, size=size, **who, **asked)

        placement = asked.get("placement")
        filters = [each for each in (asked.get("item_filter"), placement == "filtered" and own) if each]
        allowed = {each for each, fields in shop.live.items() if passes(fields, {"$and": filters})}
        allowed |= set() if filters else set(IDS[60:])
        allowed -= {*asked.get("exclude", ()), *asked.get("similar_to", ())}
        pins = {pin["item_id"]: pin["position"] for pin in asked.get("pinned", ()) if pin["position"] <= size}
        pins = {item_id: at for item_id, at in pins.items() if item_id in allowed}
        pool = allowed & set(asked.get("candidates", shop.live)) | set(pins)
        shown = [each["item_id"] for each in slate]
        assert len(set(shown)) == len(shown) and set(shown) <= pool
        assert {each["item_id"] for each in slate if each["pinned"]} == set(pins)
        assert len(shown) < size or all(shown[at - 1] == item_id for item_id, at in pins.items())
        assert all(0 < each["probability"] <= 1 + 1e-9 for each in slate)

        field = {"capped": "author_id", "tagged": "tags"}.get(placement)
        values = {each: members(shop.live.get(each, {}), field) for each in pool}
        used = Counter(value for each in shown for value in values[each])
        assert all(used[value] <= 2 for each in set(shown) - set(pins) for value in values[each])
        if len(shown) < size and placement != "tagged":
            assert all(any(used[value] >= 2 for value in values[each]) for each in pool - set(shown))
