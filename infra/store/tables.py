"""The tables of the loop. Times are epoch seconds, and `data` is MessagePack unless it says otherwise."""

from typing import Any

import sqlalchemy as sa
from sqlalchemy import BigInteger, Boolean, Double, Index, LargeBinary, Table, Text

metadata = sa.MetaData()


def key(name: str, kind: Any) -> sa.Column[Any]:
    return sa.Column(name, kind, primary_key=True, autoincrement=False)


def required(name: str, kind: Any, *, index: bool = False) -> sa.Column[Any]:
    return sa.Column(name, kind, nullable=False, index=index)


def partial_index(table: Table, column: str, condition: str, *then: str) -> Index:
    where, columns = sa.text(condition), (table.c[each] for each in (column, *then))
    return Index(f"ix_{table.name}_{column}", *columns, postgresql_where=where, sqlite_where=where)


# One row. A writer of the log locks it for its last round trip, so sequences become visible in order.
last_commit = Table(
    "ledger", metadata, key("id", BigInteger), required("sequence", BigInteger), required("data", LargeBinary)
)
# One row. Its lock's holder publishes. No record before `log_offset` is newer than the last commit.
publisher = Table("publisher", metadata, key("id", BigInteger), required("log_offset", BigInteger))
outbox = Table(
    "outbox",
    metadata,
    key("sequence", BigInteger),
    required("record", LargeBinary),
    required("letters", LargeBinary),
)
# What the latest transactions of the join touched, under their last sequence.
footprints = Table("footprints", metadata, key("sequence", BigInteger), required("data", LargeBinary))
# Kafka's own id of each topic, which tells a topic from a new one of the same name.
topics = Table("topics", metadata, key("name", Text), required("topic_id", Text))
offsets = Table(
    "offsets",
    metadata,
    key("reader", Text),
    key("topic", Text),
    key("partition", BigInteger),
    required("next_offset", BigInteger),
    sa.Column("event_time", Double),
    required("skipped", BigInteger),
)
dead_letters = Table(
    "dead_letters",
    metadata,
    key("id", Text),
    required("stored_at", Double, index=True),
    required("reason", Text),
    required("data", LargeBinary),
)

# One row: the key of erased users' digests.
erasure_key = Table("erasure_key", metadata, key("id", BigInteger), required("secret", LargeBinary))

# In these four, `version` rises with each change. For erasures and cooldowns it is the change's sequence in the log.
items = Table(
    "items",
    metadata,
    key("item_id", Text),
    required("version", BigInteger, index=True),
    required("data", LargeBinary),
)
users = Table(
    "users",
    metadata,
    key("user_id", Text),
    required("version", BigInteger, index=True),
    required("data", LargeBinary),
)
erased_users = Table(
    "erased_users",
    metadata,
    key("digest", Text),
    required("version", BigInteger, index=True),
    required("time", Double),
    sa.Column("pending_since", Double),  # a wall time. Null once no topic that Slateloop writes has the user
)
partial_index(erased_users, "pending_since", "pending_since IS NOT NULL")
cooldowns = Table(
    "rests",
    metadata,
    key("version", BigInteger),
    key("number", BigInteger),
    required("user_id", Text, index=True),
    required("until", Double, index=True),
    required("item_ids", LargeBinary),
    sa.Column("since", Double),
    sa.Column("shown", Boolean),
)

slates = Table(
    "slates",
    metadata,
    key("request_id", Text),
    sa.Column("user_id", Text),
    required("expires_at", Double, index=True),
    required("stored_at", Double),
    required("item_ids", LargeBinary),  # so that a user's impressions are found without their vectors
    required("data", LargeBinary),
    # These three are null in rows that 0.1.0 stored.
    sa.Column("session_id", Text),
    sa.Column("shown_at", Double),
    sa.Column("number", BigInteger),
)
partial_index(slates, "user_id", "user_id IS NOT NULL", "expires_at")
partial_index(slates, "session_id", "session_id IS NOT NULL", "expires_at")
windows = Table(
    "windows",
    metadata,
    key("request_id", Text),
    required("shard", BigInteger),
    sa.Column("closes_at", Double),  # null once it is closed
    sa.Column("data", LargeBinary),  # null while the slate's own row, of an earlier format, has it all
)
partial_index(windows, "closes_at", "closes_at IS NOT NULL")
item_vectors = Table(
    "item_vectors",
    metadata,
    key("reference", LargeBinary),
    required("used_at", Double, index=True),  # wall time: at most `VECTOR_USE_NOTED` before its last use
    required("data", LargeBinary),  # the vector's own bytes
)
waiting_clicks = Table(
    "waiting_clicks",
    metadata,
    key("number", BigInteger),
    sa.Column("request_id", Text, index=True),
    sa.Column("user_id", Text, index=True),
    sa.Column("unresolved_at", Double),
    required("expires_at", Double, index=True),
    required("data", LargeBinary),
    sa.Column("shard", BigInteger, nullable=False, server_default="0"),  # whose it is to settle
    sa.Column("handed_at", Double),  # when it is due, where that shard has its slate
)
partial_index(waiting_clicks, "unresolved_at", "unresolved_at IS NOT NULL")
partial_index(waiting_clicks, "number", "handed_at IS NOT NULL")
organic_clicks = Table(
    "organic_clicks",
    metadata,
    key("number", BigInteger),
    required("visitor", Text),
    required("time", Double),
    required("expires_at", Double, index=True),
    required("stored_at", Double),
    required("data", LargeBinary),
    Index("ix_organic_clicks_visitor", "visitor", "time"),
)
sessions = Table(
    "sessions",
    metadata,
    key("session_id", Text),
    sa.Column("user_id", Text, index=True),
    required("expires_at", Double, index=True),
    required("stored_at", Double),
    required("data", LargeBinary),
)
event_ids = Table(
    "event_ids",
    metadata,
    key("event_id", Text),
    required("expires_at", Double, index=True),
    required("stored_at", Double),
)
# Keyed by digests, since three ids together can be too long for an index.
taggings = Table(
    "taggings",
    metadata,
    key("digest", Text),
    required("user_tag_digest", Text, index=True),
    required("user_id", Text, index=True),
    required("tag_key", Text),
    required("item_id", Text),
    required("spelling", Text),
    required("stored_at", Double),
)

# A policy's live model as of its last flush, and the snapshots kept of it.
models = Table(
    "models",
    metadata,
    sa.Column("id", BigInteger().with_variant(sa.Integer(), "sqlite"), primary_key=True),
    required("name", Text),
    required("live", Boolean),
    required("generation", BigInteger),
    required("spec", Text),  # JSON
    required("sequence", BigInteger),  # of the last log record in it
    required("next_offset", BigInteger),
    required("impressions", BigInteger),
    required("reward", Double),
    required("checksum", Text),
    required("paused", Boolean),
    required("saved_at", Double),
    required("event_time", Double),
    required("pruned", BigInteger),  # drops up to this version are no longer on record
    required("note", Text),
    required("user_tables", Text),  # JSON, so that erasure needs none of the kind's code
    required("pinned", Boolean),  # taken by hand, and never pruned
    required("scrubbed", Boolean),  # a snapshot that has lost rows to an erasure
    sqlite_autoincrement=True,
)
Index(
    "ix_models_live",
    models.c.name,
    unique=True,
    postgresql_where=sa.text("live"),
    sqlite_where=sa.text("live"),
)
model_rows = Table(
    "model_rows",
    metadata,
    key("model_id", BigInteger),
    key("table_name", Text),
    key("key", Text),
    required("version", BigInteger),
    required("data", LargeBinary),  # the row's own bytes
    Index("ix_model_rows_version", "model_id", "version"),
)
# These three are unlogged: Postgres writes no WAL for them, and empties them when it crashes. See `flushes`.
recent_checkpoints = Table(
    "recent_checkpoints",
    metadata,
    key("model_id", BigInteger),
    # These stand in for their namesakes in `models`.
    required("sequence", BigInteger),
    required("next_offset", BigInteger),
    required("impressions", BigInteger),
    required("reward", Double),
    required("checksum", Text),
    required("saved_at", Double),
    required("event_time", Double),
    required("pruned", BigInteger),
    required("user_tables", Text),
)
recent_rows = Table(
    "recent_rows",
    metadata,
    key("model_id", BigInteger),
    key("table_name", Text),
    key("key", Text),
    required("version", BigInteger),
    required("data", LargeBinary),  # empty once the row is dropped
    Index("ix_recent_rows_version", "model_id", "version"),
)
dropped_rows = Table(
    "dropped_rows",
    metadata,
    key("model_id", BigInteger),
    key("version", BigInteger),
    key("table_name", Text),
    key("key", Text),  # a user's is a digest
)
