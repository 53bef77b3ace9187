"""Binds policies to the database's feature sets."""

import logging
import re
from contextlib import suppress
from importlib.util import find_spec

from sqlalchemy import Connection

from infra.images.cache import LocalCache
from infra.store import feature_sets as store
from infra.store.commits import read_last_commit
from infra.store.database import Database
from infra.store.models import live_models
from policy.features.base import FeatureSet
from policy.features.hashed import DEFAULT_NAME
from policy.features.stored import digest
from schemas.config import Config
from schemas.config.features import SET_NAME, SET_SUFFIX
from schemas.errors import UserError, suggest
from streams.features.references import described_set, name_of

logger = logging.getLogger(__name__)


def bind_stored(config: Config, database: Database) -> dict[str, FeatureSet]:
    with database.read() as connection:
        held = {name: model.model_spec.features for name, model in live_models(connection).items()}
    keys = {
        name: _stay(name, held[name], config, database)
        if name in held
        else resolve(policy.features or DEFAULT_NAME, config, database)
        for name, policy in config.policies.items()
    }
    with database.write() as connection:
        sets = {key: store.load_set(connection, key) for key in set(keys.values())}
        for key in sets:
            if not start_filling(connection, key):
                logger.warning(
                    "Known items lack vectors in the set %s; run `slateloop features backfill %s`.",
                    key,
                    key,
                )
    return {name: sets[key] for name, key in keys.items()}


def start_filling(connection: Connection, key: str) -> bool:
    """From this commit on, featurize keeps the set's vectors. Says whether all known items have one."""
    if store.stored_sets(connection)[key].state == "filled":
        return True
    complete = read_last_commit(connection, lock=True).state.tally.items == 0
    # A backfill may have ended while the lock was awaited.
    complete |= store.stored_sets(connection)[key].state == "filled"
    store.set_state(connection, key, "filled" if complete else "filling")
    return complete


def resolve(reference: str, config: Config, database: Database) -> str:
    """The key that `reference` means now. What the configuration or a file describes is stored first."""
    if (features := described_set(reference, config.features)) is not None:
        return keep_set(name_of(reference), features, config, database)
    with database.read() as connection:
        stored = store.stored_sets(connection)
    if key := _latest(reference, stored):
        return key
    known = {*stored, *(each.name for each in stored.values())}
    way_out = suggest(reference, known) if known else "make it with `slateloop features fit`"
    raise UserError(f"the database has no feature set '{reference}'; {way_out}")


def keep_set(name: str, features: FeatureSet, config: Config, database: Database) -> str:
    """Stores it under `name`, unless a version of that name means the same. Returns the key."""
    check_name(name)
    with database.read() as connection:
        if key := _same(name, features, store.stored_sets(connection)):
            return key
    if features.network and config.features.image and find_spec("torchvision"):
        from infra.images.embedder import Embedder

        # A key is for ever, so none is given to a misspelt network or to damaged weights.
        Embedder(
            features.network,
            config.features.image.model_copy(update={"root": None, "device": "cpu"}),
            LocalCache(None),
        )
    with database.write() as connection:
        read_last_commit(connection, lock=True)
        return store.save_set(connection, name, features)


def check_name(name: str) -> None:
    if not re.fullmatch(SET_NAME, name) or name.endswith(SET_SUFFIX):
        raise UserError(f"{name!r} cannot name a feature set; use up to 64 letters, digits, dots and hyphens")


def _stay(policy: str, key: str, config: Config, database: Database) -> str:
    named = config.policies[policy].features
    if named and (
        name_of(named) != name_of(key) or ("@" in named and not named.endswith(SET_SUFFIX) and named != key)
    ):
        raise UserError(
            f"policies.{policy}.features: its model was made with {key} and cannot read '{named}'; "
            f'put back features = "{key}", and declare a policy of another name for the new set'
        )
    reference = named or DEFAULT_NAME
    with database.read() as connection:
        stored = store.stored_sets(connection)
    # A worker that only decides need not have the files that sets were made from.
    with suppress(UserError):
        features = described_set(reference, config.features)
        if key != (_same(name_of(reference), features, stored) if features else _latest(reference, stored)):
            logger.warning(
                "The policy %s stays on the feature set %s, which its model was made with. What '%s' means "
                "now, after a change to [features] or a new version, applies only to new policies.",
                policy,
                key,
                reference,
            )
    return key


def _latest(reference: str, stored: dict[str, store.StoredSet]) -> str | None:
    return next((key for key in reversed(stored) if reference in (key, stored[key].name)), None)


def _same(name: str, features: FeatureSet, stored: dict[str, store.StoredSet]) -> str | None:
    meaning = digest(features)
    return next((key for key, each in stored.items() if (each.name, each.digest) == (name, meaning)), None)
