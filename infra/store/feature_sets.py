"""Feature sets by name and version. A row's meaning never changes, and none is deleted."""

import time
from typing import Literal, NamedTuple

import sqlalchemy as sa
from sqlalchemy import BigInteger, Connection, Double, LargeBinary, Table, Text

from infra.store.tables import key, metadata, required
from policy.features.base import FeatureSet
from policy.features.stored import digest, from_bytes, to_bytes
from schemas.errors import UserError

# Items that change get a vector in every set that is not idle. In a filled one, all live items have one.
SetState = Literal["idle", "filling", "filled"]

feature_sets = Table(
    "feature_sets",
    metadata,
    key("key", Text),
    required("name", Text),
    required("version", BigInteger),
    required("digest", Text),
    required("state", Text),
    required("created_at", Double),
    required("data", LargeBinary),  # safetensors
)
_sets = feature_sets.c
_LIST = sa.select(_sets.key, _sets.name, _sets.version, _sets.digest, _sets.state, _sets.created_at)
_ACTIVE = sa.select(_sets.key).where(_sets.state != "idle").order_by(_sets.key)


class StoredSet(NamedTuple):
    """What the database says of a feature set, without its weights."""

    key: str
    name: str
    version: int
    digest: str
    state: SetState
    created_at: float


def stored_sets(connection: Connection) -> dict[str, StoredSet]:
    """By key, with each name's oldest version first."""
    return {row.key: StoredSet(*row) for row in connection.execute(_LIST.order_by(_sets.name, _sets.version))}


def active_keys(connection: Connection) -> list[str]:
    return list(connection.scalars(_ACTIVE))


def load_set(connection: Connection, set_key: str) -> FeatureSet:
    data = connection.scalar(sa.select(_sets.data).where(_sets.key == set_key))
    if data is None:
        raise UserError(f"the database has no feature set {set_key}; add it with `slateloop features import`")
    try:
        return from_bytes(set_key, data)
    except ValueError as error:
        raise UserError(f"{set_key}: {error}; upgrade Slateloop") from None


def save_set(connection: Connection, name: str, features: FeatureSet) -> str:
    """The key of this name's next version, or of the one that means the same. Needs the commit lock."""
    meaning = digest(features)
    versions = [each for each in stored_sets(connection).values() if each.name == name]
    for each in versions:
        if each.digest == meaning:
            return each.key
    version = len(versions) + 1
    row = StoredSet(f"{name}@{version}", name, version, meaning, "idle", time.time())
    connection.execute(sa.insert(feature_sets), row._asdict() | {"data": to_bytes(features)})
    return row.key


def set_state(connection: Connection, set_key: str, state: SetState) -> None:
    """Needs the commit lock, so that no item is being written by the old state."""
    connection.execute(sa.update(feature_sets).where(_sets.key == set_key), {"state": state})
