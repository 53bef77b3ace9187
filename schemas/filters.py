"""Filters on items, in MongoDB's query form: read and checked once, into a small tree of tests."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated, Any

from pydantic import PlainSerializer, PlainValidator, WithJsonSchema

from schemas import limits
from schemas.errors import suggest
from schemas.fields import Scalar, check_id, check_scalar
from schemas.tags import tag_key
from schemas.times import parse_time

TAGS, AUTHOR, PUBLISHED = "tags", "author_id", "published"
FEATURE = "features."  # before a feature's name, so that none can be taken for one of the three above

_COMPARISONS = ("$gt", "$gte", "$lt", "$lte")
_OPERATORS = ("$eq", "$ne", "$in", "$nin", *_COMPARISONS, "$exists", "$not")

Value = Scalar | tuple[Scalar, ...]


@dataclass(frozen=True, slots=True)
class OneOf:
    """The field, or a member of it, equals one of the values."""

    field: str
    values: tuple[tuple[object, Value], ...]  # each behind its kind, since Python takes True for 1


@dataclass(frozen=True, slots=True)
class Compare:
    """The field, or a member of it, is of the bound's type and stands so to it."""

    field: str
    operator: str
    kind: type  # str, bool, or float for any number
    bound: Scalar


@dataclass(frozen=True, slots=True)
class Exists:
    """The item has the field."""

    field: str


@dataclass(frozen=True, slots=True)
class Not:
    """The test fails."""

    test: "Test"


@dataclass(frozen=True, slots=True)
class AllOf:
    """Every test passes."""

    tests: tuple["Test", ...]


@dataclass(frozen=True, slots=True)
class AnyOf:
    """At least one test passes."""

    tests: tuple["Test", ...]


Condition = OneOf | Compare | Exists
Test = Condition | Not | AllOf | AnyOf


@dataclass(frozen=True, slots=True)
class Filter:
    """A checked filter, with the query that it was read from.

    >>> Filter.parse({"year": {"$gte": 2019}}).test
    Compare(field='features.year', operator='$gte', kind=<class 'float'>, bound=2019)
    """

    query: dict[str, Any]
    test: Test

    def __hash__(self) -> int:
        return hash(self.test)

    def __bool__(self) -> bool:
        """False for `{}`, which is no filter at all."""
        return bool(self.query)

    @classmethod
    def parse(cls, query: object) -> "Filter":
        """Raises a `ValueError` that names the part at fault."""
        if isinstance(query, Filter):
            return query
        test = _Parser().query(query, "", 1)
        assert isinstance(query, dict)
        return cls(query, test)


def both(first: Filter | None, second: Filter | None) -> Filter | None:
    """The filter that passes what both pass. None where neither says anything."""
    if first and second:
        return Filter({"$and": [first.query, second.query]}, AllOf((first.test, second.test)))
    return first or second or None


def field_of(name: str) -> str:
    """The field that a user means by `name`. A dot is part of a name, since features are not nested."""
    return name if name in (TAGS, AUTHOR, PUBLISHED) or name.startswith(FEATURE) else FEATURE + name


def kind_of(value: Scalar) -> type:
    """Values of different kinds are never equal, and have no order."""
    return str if isinstance(value, str) else bool if isinstance(value, bool) else float


class _Parser:
    """Reads one filter, and stops as soon as it is past a limit."""

    def __init__(self) -> None:
        self._conditions = self._values = 0

    def query(self, query: object, path: str, depth: int) -> Test:
        if not isinstance(query, dict):
            raise _fault(path, 'must be an object, such as {"genre": "folk"}')
        self._check_depth(depth)
        if not query:
            self._count_condition()
        return _all([self._entry(name, value, path, depth) for name, value in query.items()])

    def _entry(self, name: object, value: object, parent: str, depth: int) -> Test:
        if not isinstance(name, str) or len(name) > limits.TEXT_LENGTH:
            raise _fault(parent, f"a field's name must be text of at most {limits.TEXT_LENGTH:,} characters")
        path = f"{parent}.{name[:80]}" if parent else name[:80]
        if name == "$not":
            return Not(self.query(value, path, depth + 1))
        if name in ("$and", "$or"):
            if not isinstance(value, list | tuple) or not value:
                raise _fault(path, "must be a list of one filter or more")
            tests = [self.query(each, f"{path}.{at}", depth + 1) for at, each in enumerate(value)]
            return _all(tests) if name == "$and" else AnyOf(tuple(tests))
        if name in _OPERATORS:
            raise _fault(path, f'belongs under a field, as in {{"year": {{"{name}": ...}}}}')
        if name.startswith("$"):
            raise _fault(path, f"is no operator; {suggest(name[:80], ('$and', '$or', '$not'))}")
        if isinstance(value, dict):
            return self._operators(field_of(name), value, path, depth)
        return self._one_of(field_of(name), [value], path)

    def _operators(self, field: str, operators: object, path: str, depth: int) -> Test:
        if not isinstance(operators, dict) or not operators:
            raise _fault(path, 'must hold an operator, such as {"$eq": ...}')
        self._check_depth(depth)
        return _all(
            [
                self._operator(field, str(name)[:80], value, f"{path}.{str(name)[:80]}", depth)
                for name, value in operators.items()
            ]
        )

    def _operator(self, field: str, name: str, value: object, path: str, depth: int) -> Test:
        if name == "$not":
            return Not(self._operators(field, value, path, depth + 1))
        if name in ("$eq", "$ne", "$in", "$nin"):
            values = [value] if name in ("$eq", "$ne") else value
            if not isinstance(values, list | tuple):
                raise _fault(path, "must be a list")
            test = self._one_of(field, list(values), path)
            return test if name in ("$eq", "$in") else Not(test)
        self._count_condition()
        if name == "$exists":
            if not isinstance(value, int) or value not in (0, 1):
                raise _fault(path, "must be true or false")
            return Exists(field) if value else Not(Exists(field))
        if name not in _COMPARISONS:
            raise _fault(path, f"is no operator; {suggest(name, _OPERATORS)}")
        bound = self._scalar(field, value, path)
        if isinstance(bound, str) and len(bound) > limits.FILTER_BOUND:
            raise _fault(path, f"is longer than {limits.FILTER_BOUND} characters")
        return Compare(field, name, kind_of(bound), bound)

    def _one_of(self, field: str, values: list[object], path: str) -> Test:
        self._count_condition()
        test = OneOf(field, tuple(self._typed(field, values, path)))
        return AnyOf((test, Not(Exists(field)))) if any(value is None for value in values) else test

    def _typed(self, field: str, values: list[object], path: str) -> Iterator[tuple[object, Value]]:
        for value in values:
            if isinstance(value, list | tuple):
                members = tuple(self._scalar(field, each, path) for each in value)
                self._count_value()
                yield tuple(map(kind_of, members)), members
            elif value is None:
                self._count_value()
            else:
                scalar = self._scalar(field, value, path)
                yield kind_of(scalar), scalar

    def _scalar(self, field: str, value: object, path: str) -> Scalar:
        """As the same value would be read in an item's event."""
        self._count_value()
        try:
            if field == PUBLISHED:
                return parse_time(value)
            if field == AUTHOR:
                return check_id(value)
            if field == TAGS:
                return tag_key(check_id(value))
            if not isinstance(value, str | int | float):
                raise ValueError("must be text, a number or a boolean")
            return check_scalar(value)
        except ValueError as error:
            raise _fault(path, str(error)) from None

    def _check_depth(self, depth: int) -> None:
        if depth > limits.FILTER_DEPTH:
            raise ValueError(f"is nested more than {limits.FILTER_DEPTH} deep")

    def _count_condition(self) -> None:
        self._conditions += 1
        if self._conditions > limits.FILTER_CONDITIONS:
            raise ValueError(f"has more than {limits.FILTER_CONDITIONS} conditions")

    def _count_value(self) -> None:
        self._values += 1
        if self._values > limits.FILTER_VALUES:
            raise ValueError(f"has more than {limits.FILTER_VALUES:,} values")


def _all(tests: list[Test]) -> Test:
    return tests[0] if len(tests) == 1 else AllOf(tuple(tests))


def _fault(path: str, message: str) -> ValueError:
    return ValueError(f"{path}: {message}" if path else message)


ItemFilter = Annotated[
    Filter,
    PlainValidator(Filter.parse),
    PlainSerializer(lambda checked: checked.query),
    WithJsonSchema(
        {
            "type": "object",
            "description": "MongoDB's query form over an item's features, tags, author_id and published",
        }
    ),
]
