"""What a feature set is."""

from abc import ABC, abstractmethod
from collections.abc import Mapping

import numpy as np

from policy.arrays import Vectors
from policy.base import Sizes
from policy.features.network import NetworkSpec
from schemas.fields import FeatureValue
from schemas.log import Item

Metadata = Mapping[str, FeatureValue]


class FeatureSet(ABC):
    """A frozen way from metadata to vectors. One `key` always has one meaning."""

    key: str
    sizes: Sizes
    network: NetworkSpec | None  # which of `Item.image_embeddings` it reads

    @abstractmethod
    def user(self, features: Metadata, context: Metadata, time: float) -> Vectors:
        """The unit vector of a request: the user's features, the request's context and its time."""

    @abstractmethod
    def item(self, item: Item) -> Vectors:
        """The unit vector of an item, or zeros where nothing is known of it."""

    def embedding(self, item: Item) -> Vectors | None:
        """The item's ready embedding, or else its image's."""
        data = item.embedding or (self.network and item.image_embeddings.get(self.network.name))
        return np.frombuffer(data, np.float32) if data else None
