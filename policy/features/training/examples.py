"""Logged impressions, as the joint network reads them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from policy.arrays import Rows, Vectors
from policy.features.base import Metadata
from policy.features.fitted import FittedFeatures
from schemas.errors import UserError
from schemas.log import Item

# So that validation and test each hold a few of either class.
LEAST_PER_CLASS = 30


@dataclass(slots=True)
class Impression:
    """With the user and the item as they were then. Impressions share these objects where they can."""

    user: Metadata  # from `user_metadata`
    item: Item
    reward: float


class Split(NamedTuple):
    """Which examples are trained on, which choose the epoch, and which are held out."""

    training: Rows
    validation: Rows
    test: Rows


@dataclass(frozen=True)
class Examples:
    """Impressions as rows into tables of distinct users and items."""

    users: Vectors  # (distinct requests, width)
    items: Vectors  # (distinct states of items, width)
    images: Vectors  # (distinct states of items, width)
    user_rows: Rows  # (n,)
    item_rows: Rows  # (n,)
    clicked: Vectors  # (n,), 0 or 1

    @classmethod
    def of(cls, impressions: Sequence[Impression], features: FittedFeatures) -> "Examples":
        clicked = np.array([impression.reward > 0 for impression in impressions], np.float32)
        clicks = int(clicked.sum())
        if min(clicks, len(clicked) - clicks) < LEAST_PER_CLASS:
            raise UserError(
                f"there are {clicks} impressions with a reward and {len(clicked) - clicks} without, and "
                f"training needs {LEAST_PER_CLASS} of each; log more, or use `slateloop features fit`"
            )
        _, first_users, user_rows = np.unique([id(each.user) for each in impressions], True, True)
        _, first_items, item_rows = np.unique([id(each.item) for each in impressions], True, True)
        items, images = zip(
            *(features.item_inputs(impressions[first].item) for first in first_items), strict=True
        )
        users = [features.user_fields.vector(impressions[first].user) for first in first_users]
        return cls(np.array(users), np.array(items), np.array(images), user_rows, item_rows, clicked)

    def split(self, rng: np.random.Generator) -> Split:
        """80%, 10% and 10% at random, of each class."""
        parts = []
        for label in (0, 1):
            rows = rng.permutation(np.flatnonzero(self.clicked == label))
            parts.append(np.split(rows, [round(0.8 * len(rows)), round(0.9 * len(rows))]))
        return Split(*map(np.concatenate, zip(*parts, strict=True)))
