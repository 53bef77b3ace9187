"""Makes a feature set from a history."""

import logging
import random
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from infra.images.cache import EmbeddingCache
from infra.images.embedder import Embedder
from infra.images.failure import ImageError
from infra.images.weights import configured_network
from policy.base import Sizes
from policy.features.fields import REQUEST_TIME, Fields
from policy.features.fitted import FittedFeatures, fit_projections
from policy.features.inference import Finding, infer_fields
from policy.features.network import NetworkSpec
from schemas.config.features import FeaturesConfig, ImageConfig
from schemas.errors import UserError
from schemas.log import Item
from streams.features.local_images import wants_embedding
from streams.history.feature_history import History

logger = logging.getLogger(__name__)
T = TypeVar("T")
Track = Callable[[Sequence[T], str], Iterable[T]]  # shows progress through a sequence, under a title

# Enough to find the main axes of a catalogue's embeddings.
_SAMPLE = 2000


@dataclass(frozen=True)
class Fit:
    """A fitted feature set, and what it left out."""

    features: FittedFeatures
    ignored: dict[str, list[Finding]]  # of the "user" and the "item"
    embeddings: int  # that its projection was fitted on


def fit(
    history: History,
    config: FeaturesConfig,
    cache: EmbeddingCache,
    track: Track[list[Item]],
    shown: Iterable[Item] = (),
) -> Fit:
    """The `shown` items, and a sample of the others, are given the embeddings that they lack."""
    items = history.live_items()
    if not items:
        raise UserError("there are no items to fit on; name files that hold item events, or send some first")
    network = configured_network(config.image) if config.image else None
    pictured = [item for item in items if item.embedding or (network and item.image)]
    sample = random.Random(0).sample(pictured, min(_SAMPLE, len(pictured)))
    if network and config.image:
        _embed([*sample, *shown], network, config.image, cache, track)
    found = (item.embedding or item.image_embeddings.get(network.name if network else "") for item in sample)
    embeddings = [np.frombuffer(data, np.float32) for data in found if data]
    users = infer_fields(history.user_examples(), {REQUEST_TIME: "time", **config.user_fields})
    described = infer_fields(history.item_examples(), config.item_fields)
    features = fit_projections(
        Fields(fields=tuple(each.field for each in users if each.field), constant=True),
        Fields(fields=tuple(each.field for each in described if each.field)),
        embeddings,
        network,
        Sizes(config.user_size, config.item_size),
    )
    ignored = {
        side: [each for each in findings if not each.field]
        for side, findings in (("user", users), ("item", described))
    }
    return Fit(features, ignored, len(embeddings))


def _embed(
    items: list[Item],
    network: NetworkSpec,
    config: ImageConfig,
    cache: EmbeddingCache,
    track: Track[list[Item]],
) -> None:
    """In place, since impressions share these objects."""
    embedder = Embedder(network, config, cache)
    distinct = {id(item): item for item in items}.values()
    lacking = [
        item for item in distinct if wants_embedding(item) and network.name not in item.image_embeddings
    ]
    batches = [
        lacking[start : start + config.batch_size] for start in range(0, len(lacking), config.batch_size)
    ]
    failures: dict[str, str] = {}
    for batch in track(batches, "Embedding images"):
        for item, result in zip(batch, embedder.embed([item.image or "" for item in batch]), strict=True):
            if isinstance(result, ImageError):
                failures[item.item_id] = result.reason
            else:
                item.image_embeddings = {**item.image_embeddings, network.name: result}
    if failures:
        logger.warning(
            "%d images were not embedded, such as that of item %r: %s", len(failures), *failures.popitem()
        )
