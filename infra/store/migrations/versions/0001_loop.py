"""The tables of the loop."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "dead_letters",
        sa.Column("id", sa.Text(), autoincrement=False, nullable=False),
        sa.Column("stored_at", sa.Double(), nullable=False),
        sa.Column("reason", sa.Text(), nullable=False),
        sa.Column("data", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("ix_dead_letters_stored_at", "dead_letters", ["stored_at"])
    op.create_table(
        "dropped_rows",
        sa.Column("model_id", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("version", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("table_name", sa.Text(), autoincrement=False, nullable=False),
        sa.Column("key", sa.Text(), autoincrement=False, nullable=False),
        sa.PrimaryKeyConstraint("model_id", "version", "table_name", "key"),
    )
    op.create_table(
        "erased_users",
        sa.Column("digest", sa.Text(), autoincrement=False, nullable=False),
        sa.Column("version", sa.BigInteger(), nullable=False),
        sa.Column("time", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("digest"),
    )
    op.create_index("ix_erased_users_version", "erased_users", ["version"])
    op.create_table(
        "event_ids",
        sa.Column("event_id", sa.Text(), autoincrement=False, nullable=False),
        sa.Column("expires_at", sa.Double(), nullable=False),
        sa.Column("stored_at", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("event_id"),
    )
    op.create_index("ix_event_ids_expires_at", "event_ids", ["expires_at"])
    op.create_table(
        "items",
        sa.Column("item_id", sa.Text(), autoincrement=False, nullable=False),
        sa.Column("version", sa.BigInteger(), nullable=False),
        sa.Column("data", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("item_id"),
    )
    op.create_index("ix_items_version", "items", ["version"])
    op.create_table(
        "ledger",
        sa.Column("id", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("sequence", sa.BigInteger(), nullable=False),
        sa.Column("data", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_table(
        "model_rows",
        sa.Column("model_id", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("table_name", sa.Text(), autoincrement=False, nullable=False),
        sa.Column("key", sa.Text(), autoincrement=False, nullable=False),
        sa.Column("version", sa.BigInteger(), nullable=False),
        sa.Column("data", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("model_id", "table_name", "key"),
    )
    op.create_index("ix_model_rows_version", "model_rows", ["model_id", "version"])
    op.create_table(
        "models",
        sa.Column("id", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("live", sa.Boolean(), nullable=False),
        sa.Column("generation", sa.BigInteger(), nullable=False),
        sa.Column("spec", sa.Text(), nullable=False),
        sa.Column("sequence", sa.BigInteger(), nullable=False),
        sa.Column("next_offset", sa.BigInteger(), nullable=False),
        sa.Column("impressions", sa.BigInteger(), nullable=False),
        sa.Column("reward", sa.Double(), nullable=False),
        sa.Column("checksum", sa.Text(), nullable=False),
        sa.Column("paused", sa.Boolean(), nullable=False),
        sa.Column("saved_at", sa.Double(), nullable=False),
        sa.Column("event_time", sa.Double(), nullable=False),
        sa.Column("pruned", sa.BigInteger(), nullable=False),
        sa.Column("note", sa.Text(), nullable=False),
        sa.Column("user_tables", sa.Text(), nullable=False),
        sa.Column("pinned", sa.Boolean(), nullable=False),
        sa.Column("scrubbed", sa.Boolean(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
        sqlite_autoincrement=True,
    )
    op.create_index(
        "ix_models_live",
        "models",
        ["name"],
        unique=True,
        postgresql_where=sa.text("live"),
        sqlite_where=sa.text("live"),
    )
    op.create_table(
        "offsets",
        sa.Column("reader", sa.Text(), autoincrement=False, nullable=False),
        sa.Column("topic", sa.Text(), autoincrement=False, nullable=False),
        sa.Column("partition", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("next_offset", sa.BigInteger(), nullable=False),
        sa.Column("event_time", sa.Double()),
        sa.Column("skipped", sa.BigInteger(), nullable=False),
        sa.PrimaryKeyConstraint("reader", "topic", "partition"),
    )
    op.create_table(
        "outbox",
        sa.Column("sequence", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("record", sa.LargeBinary(), nullable=False),
        sa.Column("letters", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("sequence"),
    )
    op.create_table(
        "publisher",
        sa.Column("id", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("log_offset", sa.BigInteger(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_table(
        "rests",
        sa.Column("version", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("number", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("user_id", sa.Text(), nullable=False),
        sa.Column("until", sa.Double(), nullable=False),
        sa.Column("item_ids", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("version", "number"),
    )
    op.create_index("ix_rests_until", "rests", ["until"])
    op.create_index("ix_rests_user_id", "rests", ["user_id"])
    op.create_table(
        "slates",
        sa.Column("request_id", sa.Text(), autoincrement=False, nullable=False),
        sa.Column("user_id", sa.Text()),
        sa.Column("closes_at", sa.Double()),
        sa.Column("expires_at", sa.Double(), nullable=False),
        sa.Column("stored_at", sa.Double(), nullable=False),
        sa.Column("item_ids", sa.LargeBinary(), nullable=False),
        sa.Column("data", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("request_id"),
    )
    op.create_index(
        "ix_slates_closes_at",
        "slates",
        ["closes_at"],
        postgresql_where=sa.text("closes_at IS NOT NULL"),
        sqlite_where=sa.text("closes_at IS NOT NULL"),
    )
    op.create_index("ix_slates_expires_at", "slates", ["expires_at"])
    op.create_index("ix_slates_user_id", "slates", ["user_id"])
    op.create_table(
        "taggings",
        sa.Column("digest", sa.Text(), autoincrement=False, nullable=False),
        sa.Column("user_tag_digest", sa.Text(), nullable=False),
        sa.Column("user_id", sa.Text(), nullable=False),
        sa.Column("tag_key", sa.Text(), nullable=False),
        sa.Column("item_id", sa.Text(), nullable=False),
        sa.Column("spelling", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("digest"),
    )
    op.create_index("ix_taggings_user_id", "taggings", ["user_id"])
    op.create_index("ix_taggings_user_tag_digest", "taggings", ["user_tag_digest"])
    op.create_table(
        "topics",
        sa.Column("name", sa.Text(), autoincrement=False, nullable=False),
        sa.Column("topic_id", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("name"),
    )
    op.create_table(
        "users",
        sa.Column("user_id", sa.Text(), autoincrement=False, nullable=False),
        sa.Column("version", sa.BigInteger(), nullable=False),
        sa.Column("data", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("user_id"),
    )
    op.create_index("ix_users_version", "users", ["version"])
    op.create_table(
        "waiting_clicks",
        sa.Column("number", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("request_id", sa.Text()),
        sa.Column("user_id", sa.Text()),
        sa.Column("unresolved_at", sa.Double()),
        sa.Column("expires_at", sa.Double(), nullable=False),
        sa.Column("data", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("number"),
    )
    op.create_index("ix_waiting_clicks_expires_at", "waiting_clicks", ["expires_at"])
    op.create_index("ix_waiting_clicks_request_id", "waiting_clicks", ["request_id"])
    op.create_index(
        "ix_waiting_clicks_unresolved_at",
        "waiting_clicks",
        ["unresolved_at"],
        postgresql_where=sa.text("unresolved_at IS NOT NULL"),
        sqlite_where=sa.text("unresolved_at IS NOT NULL"),
    )
    op.create_index("ix_waiting_clicks_user_id", "waiting_clicks", ["user_id"])
    op.execute("INSERT INTO publisher VALUES (1, 0)")
    # An empty MessagePack array: every field has its default.
    op.get_bind().execute(sa.text("INSERT INTO ledger VALUES (1, 0, :data)"), {"data": b"\x90"})
    if op.get_bind().dialect.name == "postgresql":
        # Floats don't compress, and these rows are rewritten too often to be worth trying or moving out of line.
        for table in ("slates", "model_rows", "items", "outbox"):
            op.execute(f"ALTER TABLE {table} SET (toast_tuple_target = 8160)")
        op.execute("ALTER TABLE outbox ALTER record SET STORAGE EXTERNAL")
        for table in ("slates", "model_rows", "items"):
            op.execute(f"ALTER TABLE {table} ALTER data SET STORAGE EXTERNAL")
