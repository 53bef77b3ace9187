"""Images for commands without servers, which embed each one before they go on."""

import logging
from collections.abc import Iterable

from msgspec.structs import replace

from infra.images.cache import LocalCache
from infra.images.failure import ImageError
from policy.features.base import FeatureSet
from policy.features.network import NetworkSpec
from schemas.config.features import ImageConfig
from schemas.log import Item

log = logging.getLogger(__name__)


def networks_of(feature_sets: Iterable[FeatureSet]) -> dict[str, NetworkSpec]:
    return {each.network.name: each.network for each in feature_sets if each.network}


def wants_embedding(item: Item) -> bool:
    """A ready embedding is used instead of the image's."""
    return bool(item.image) and not item.embedding and not item.removed


class LocalImages:
    """Embeds items' images as they come, with a cache on disk."""

    def __init__(self, config: ImageConfig | None, feature_sets: Iterable[FeatureSet]) -> None:
        self._embedders = []
        if config and (networks := networks_of(feature_sets)):
            # Its HTTP client is slow to import, and most runs have no images.
            from infra.images.embedder import Embedder

            cache = LocalCache(config.cache)
            self._embedders = [Embedder(spec, config, cache) for spec in networks.values()]

    def embed(self, item: Item, *, announced: bool) -> Item:
        """`announced`: its event named the image, whose content may have changed under the same name."""
        for embedder in self._embedders if item.image and wants_embedding(item) else ():
            if announced or embedder.name not in item.image_embeddings:
                [result] = embedder.embed([item.image or ""])
                if isinstance(result, ImageError):
                    log.warning("the image of item %r was not embedded: %s", item.item_id, result.reason)
                else:
                    item = replace(item, image_embeddings={**item.image_embeddings, embedder.name: result})
        return item
