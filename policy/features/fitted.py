"""A feature set of declared fields, brought to the policy's size by projections or trained encoders."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from policy.arrays import Vectors
from policy.base import Sizes
from policy.features.base import FeatureSet, Metadata
from policy.features.fields import Fields, item_metadata, user_metadata
from policy.features.geometry import directions, project, scaled, unit
from policy.features.layers import ClickModel, Layer
from policy.features.network import NetworkSpec
from schemas.log import Item

_LEAST_SIZE = 8


@dataclass
class FittedFeatures(FeatureSet):
    """Makes vectors from fields whose kinds and vocabularies were fitted on a history."""

    key: str
    network: NetworkSpec | None
    user_fields: Fields
    item_fields: Fields
    image_centre: Vectors  # the mean unit embedding; empty where too few were known, and any length will do
    user_encoder: Layer
    item_encoder: Layer
    image_encoder: Layer
    click_model: ClickModel | None = None

    def __post_init__(self) -> None:
        self.sizes = Sizes(self.user_encoder.size, self.item_encoder.size + self.image_encoder.size)

    def user(self, features: Metadata, context: Metadata, time: float) -> Vectors:
        return unit(self.user_encoder(self.user_fields.vector(user_metadata(features, context, time))))

    def item(self, item: Item) -> Vectors:
        structured, unstructured = self.item_inputs(item)
        if not (structured.any() or unstructured.any()):
            return np.zeros(self.sizes.item, np.float32)
        return unit(
            np.concatenate([self.item_encoder(structured), self.image_encoder(unstructured)])
        )  # (3.2)

    def item_inputs(self, item: Item) -> tuple[Vectors, Vectors]:
        """What the item's two encoders read. An embedding of another length than was fitted is left out."""
        structured = self.item_fields.vector(item_metadata(item))
        embedding = self.embedding(item)
        width = len(self.image_encoder.weight)
        if embedding is not None and len(embedding) == len(self.image_centre):
            return structured, unit(unit(scaled(embedding)) - self.image_centre)
        if embedding is not None and width and not len(self.image_centre):
            return structured, project(embedding, width, "embedding\0")
        return structured, np.zeros(width, np.float32)


def fit_projections(
    user_fields: Fields,
    item_fields: Fields,
    embeddings: Sequence[Vectors],
    network: NetworkSpec | None,
    most: Sizes,
) -> FittedFeatures:
    """A set without training. Fields that fit in `most` keep their own coordinates."""
    has_images = bool(network or embeddings)
    item_size = min(item_fields.width, most.item // 2 if has_images else most.item)
    if has_images:
        centre, image_encoder = _principal_axes(embeddings, most.item - item_size)
    else:
        centre, image_encoder = np.zeros(0, np.float32), Layer(np.zeros((0, 0), np.float32))
    return FittedFeatures(
        "",
        network,
        user_fields,
        item_fields,
        centre,
        _projection(user_fields.width, max(_LEAST_SIZE, min(user_fields.width, most.user))),
        _projection(item_fields.width, max(_LEAST_SIZE - image_encoder.size, item_size)),
        image_encoder,
    )


def _projection(width: int, size: int) -> Layer:
    return Layer(
        np.eye(width, size, dtype=np.float32) if width <= size else directions("fields\0", width, size)
    )


def _principal_axes(embeddings: Sequence[Vectors], size: int) -> tuple[Vectors, Layer]:
    """Of the embeddings with the commonest length. A few would span too little of what is to come."""
    length, count = Counter(map(len, embeddings)).most_common(1)[0] if embeddings else (0, 0)
    if length <= size or count < 2 * size:
        return np.zeros(0, np.float32), _projection(size, size)
    rows = np.array([unit(scaled(embedding)) for embedding in embeddings if len(embedding) == length])
    centre = rows.mean(axis=0)
    axes = np.linalg.svd(rows - centre, full_matrices=False).Vh[:size]
    return centre, Layer(np.ascontiguousarray(axes.T))
