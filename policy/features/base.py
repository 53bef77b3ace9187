"""What a feature set is."""

from abc import ABC, abstractmethod
from collections.abc import Mapping

from policy.arrays import Vectors
from policy.base import Sizes
from schemas.fields import FeatureValue
from schemas.log import Item

Metadata = Mapping[str, FeatureValue]


class FeatureSet(ABC):
    """A frozen way from metadata to vectors. One `key` always has one meaning."""

    key: str
    sizes: Sizes

    @abstractmethod
    def user(self, features: Metadata, context: Metadata, time: float) -> Vectors:
        """The unit vector of a request: the user's features, the request's context and its time."""

    @abstractmethod
    def item(self, item: Item) -> Vectors:
        """The unit vector of an item, or zeros where nothing is known of it."""
