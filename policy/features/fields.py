"""Declared fields, each of which writes a value into coordinates of its own (survey §3.1.1.1).

A missing value, or one that its field cannot read, leaves zeros.
Stored models were learned on these vectors, so no constant here may change.
"""

import math
import re
from bisect import bisect_left
from functools import cached_property
from typing import Annotated, Literal

import numpy as np
from pydantic import BaseModel, ConfigDict, Discriminator, Field

from policy.arrays import Vectors
from policy.features.base import Metadata
from policy.features.geometry import circles, unit
from policy.features.hashed import category_key
from schemas.fields import FeatureValue
from schemas.log import Item
from schemas.tags import tag_key
from schemas.times import parse_time

REQUEST_TIME, TAGS, AUTHOR, PUBLISHED = "@time", "@tags", "@author", "@published"
_PRESENT = 0.5


def user_metadata(features: Metadata, context: Metadata, time: float) -> Metadata:
    return {**features, **context, REQUEST_TIME: time}


def item_metadata(item: Item) -> Metadata:
    own: dict[str, FeatureValue | None] = {
        TAGS: [*item.tags] or None,
        AUTHOR: item.author_id,
        PUBLISHED: item.published,
    }
    return item.features | {name: value for name, value in own.items() if value is not None}


def category_keys(value: FeatureValue) -> set[str]:
    return set(map(category_key, value if isinstance(value, list) else [value])) - {""}


def tag_keys(value: FeatureValue) -> set[str]:
    """A table's cell often holds a whole list, as in "Action|Sci-Fi"."""
    entries = value if isinstance(value, list) else re.split(r"[|,;]", category_key(value))
    return {tag_key(category_key(entry)) for entry in entries} - {""}


def as_number(value: FeatureValue) -> float | None:
    try:
        number = math.nan if isinstance(value, list) else float(value)
    except ValueError:
        return None
    return number if abs(number) < 1e100 else None


def as_time(value: FeatureValue) -> float | None:
    try:
        return parse_time(value)
    except ValueError:
        return None


class _Field(BaseModel):
    """One named feature, and the way that it is encoded."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    name: str


class _Vocabulary(_Field):
    """A field with a coordinate for each of its known values."""

    values: tuple[str, ...]  # commonest first

    @cached_property
    def places(self) -> dict[str, int]:
        return {value: place for place, value in enumerate(self.values)}


class CategoryField(_Vocabulary):
    """One-hot, with a last coordinate for all rare and unseen values."""

    kind: Literal["category"] = "category"

    @property
    def width(self) -> int:
        return len(self.values) + 1

    def write(self, value: FeatureValue, out: Vectors) -> None:
        _mark({self.places.get(key, -1) for key in category_keys(value)}, out)


class TagsField(_Vocabulary):
    """Dummy variables for the commonest tags, with their spellings pooled."""

    kind: Literal["tags"] = "tags"

    @property
    def width(self) -> int:
        return len(self.values)

    def write(self, value: FeatureValue, out: Vectors) -> None:
        _mark({self.places[key] for key in tag_keys(value) if key in self.places}, out)


def _mark(places: set[int], out: Vectors) -> None:
    """At length 1, so that a long list does not drown the other fields."""
    for place in places:
        out[place] = len(places) ** -0.5


class NumberField(_Field):
    """Standardised, then tamed by a bijection that is linear in the middle and bounded in the tails."""

    kind: Literal["number"] = "number"
    centre: float
    scale: Annotated[float, Field(gt=0)]

    @property
    def width(self) -> int:
        return 2

    def write(self, value: FeatureValue, out: Vectors) -> None:
        if (number := as_number(value)) is not None:
            out[0] = 2 * math.tanh(math.asinh((number - self.centre) / self.scale) / 2)
            out[1] = _PRESENT  # tells a missing value from a middling one


class BinnedField(_Field):
    """One-hot by range. A bin includes its upper edge."""

    kind: Literal["binned"] = "binned"
    edges: tuple[float, ...]

    @property
    def width(self) -> int:
        return len(self.edges) + 1

    def write(self, value: FeatureValue, out: Vectors) -> None:
        if (number := as_number(value)) is not None:
            out[bisect_left(self.edges, number)] = 1


class TimeField(_Field):
    """Three circles, at half the length of a category between them: every request has a time."""

    kind: Literal["time"] = "time"

    @property
    def width(self) -> int:
        return 6

    def write(self, value: FeatureValue, out: Vectors) -> None:
        if (time := as_time(value)) is not None:
            out[:] = circles(time)
            out *= 0.5 / math.sqrt(3)


DeclaredField = Annotated[
    CategoryField | TagsField | NumberField | BinnedField | TimeField, Discriminator("kind")
]


class Fields(BaseModel):
    """The fields of users or of items, one after another."""

    model_config = ConfigDict(frozen=True)

    fields: tuple[DeclaredField, ...]
    constant: bool = False  # a first coordinate that all share, on which a model learns what everyone likes

    @cached_property
    def width(self) -> int:
        return self.constant + sum(field.width for field in self.fields)

    def vector(self, metadata: Metadata) -> Vectors:
        """(width,), of unit length or zeros."""
        vector = np.zeros(self.width, np.float32)
        start = int(self.constant)
        vector[:start] = _PRESENT
        for field in self.fields:
            end = start + field.width
            if (value := metadata.get(field.name)) is not None:
                field.write(value, vector[start:end])
            start = end
        return unit(vector)
