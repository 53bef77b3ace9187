"""Readies the feature set of a model that is about to go live."""

import logging

from infra.store.feature_sets import stored_sets
from policy.features.base import FeatureSet
from streams.features.references import name_of
from streams.features.stored_binding import keep_set
from streams.log.reader import reconciled_snapshot
from streams.runtime.backfill import backfill
from streams.servers import Servers

logger = logging.getLogger(__name__)


def is_in_use(servers: Servers, features: FeatureSet) -> bool:
    with servers.database.read() as connection:
        stored = stored_sets(connection).get(features.key)
    return stored is not None and stored.state == "filled"


def put_in_use(servers: Servers, features: FeatureSet) -> FeatureSet:
    """Gives it its key in this database. Every outcome past the log's present end will have vectors in it."""
    features.key = keep_set(name_of(features.key), features, servers.config, servers.database)
    if not is_in_use(servers, features):
        if waiting := backfill(servers, features.key, lambda _done, _total: None).images_pending:
            logger.warning("%d images have yet to be embedded for %s.", waiting, features.key)
        with reconciled_snapshot(servers):
            logger.info("The feature set %s is now in use.", features.key)
    return features
