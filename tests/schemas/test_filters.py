import pytest
from pydantic import BaseModel, ValidationError

from schemas import limits
from schemas.errors import describe
from schemas.filters import Filter, ItemFilter, both


class Holder(BaseModel):
    item_filter: ItemFilter | None = None


def nested(depth):
    return {"$not": nested(depth - 1)} if depth > 1 else {"year": 1}


@pytest.mark.parametrize(
    ("query", "fault"),
    [
        ("genre=folk", "must be an object"),
        ([{"genre": "folk"}], "must be an object"),
        ({"year": {"$gtee": 1}}, "year.$gtee: is no operator; did you mean '$gte'?"),
        ({"maker": {"name": "x"}}, "maker.name: is no operator"),
        ({"$where": "1"}, "$where: is no operator; use one of $and, $not, $or"),
        ({"$gt": 1}, "$gt: belongs under a field"),
        ({"year": {}}, "year: must hold an operator"),
        ({"year": {"$not": 3}}, "year.$not: must hold an operator"),
        ({"genre": {"$in": "folk"}}, "genre.$in: must be a list"),
        ({"genre": {"$in": [{"a": 1}]}}, "genre.$in: must be text, a number or a boolean"),
        ({"$or": []}, "$or: must be a list of one filter or more"),
        ({"$or": [{"a": 1}, {"b": {"$gt": None}}]}, "$or.1.b.$gt: must be text, a number or a boolean"),
        ({"$and": [1]}, "$and.0: must be an object"),
        ({"price": float("nan")}, "price: must be a finite number"),
        ({"price": {"$exists": "no"}}, "price.$exists: must be true or false"),
        ({"published": {"$gt": "last week"}}, "published.$gt: 'last week' is not a time"),
        ({"author_id": True}, "author_id: must be text or an exact number"),
        ({"name": {"$lt": "x" * 65}}, "name.$lt: is longer than 64 characters"),
        ({"name": "\ud800"}, "name: holds a lone surrogate"),
        (nested(limits.FILTER_DEPTH + 1), "is nested more than 16 deep"),
        ({str(n): n for n in range(limits.FILTER_CONDITIONS + 1)}, "has more than 100 conditions"),
        ({"$or": [{}] * (limits.FILTER_CONDITIONS + 1)}, "has more than 100 conditions"),
        ({"shop": {"$in": [1] * (limits.FILTER_VALUES + 1)}}, "has more than 10,000 values"),
    ],
)
def test_a_filter_that_cannot_be_read_is_refused_with_the_part_at_fault(query, fault):
    with pytest.raises(ValidationError) as caught:
        Holder(item_filter=query)
    assert describe(caught.value).startswith(f"item_filter: {fault}")


def test_a_filter_at_the_limits_is_read():
    assert Filter.parse(nested(limits.FILTER_DEPTH))
    assert Filter.parse({str(n): n for n in range(limits.FILTER_CONDITIONS)})
    assert Filter.parse({"shop": {"$in": [1] * limits.FILTER_VALUES}})


def test_a_filter_is_written_as_it_was_given():
    query = {"published": {"$gte": "2025-03-01"}, "tags": "Sci-Fi"}
    holder = Holder(item_filter=query)
    assert holder.model_dump() == {"item_filter": query}
    assert Holder.model_validate_json(holder.model_dump_json()) == holder


def test_an_empty_filter_is_no_filter():
    folk, empty = Filter.parse({"genre": "folk"}), Filter.parse({})
    assert both(empty, None) is None
    assert both(empty, folk) is both(folk, None) is folk
    assert both(folk, folk) == Filter.parse({"$and": [folk.query, folk.query]})
