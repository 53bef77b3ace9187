"""The monitor's history, A/B totals and heartbeats."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def _key(name: str, kind: Any = sa.BigInteger) -> sa.Column[Any]:
    return sa.Column(name, kind, primary_key=True, autoincrement=False)


def _data() -> sa.Column[bytes]:
    return sa.Column("data", sa.LargeBinary(), nullable=False)


def upgrade() -> None:
    monitor = op.create_table("monitor", _key("id"), _data())
    op.bulk_insert(monitor, [{"id": 1, "data": b"\x90"}])  # an empty array: every field has its default
    op.create_table(
        "early_outcomes",
        sa.Column("decided_at", sa.Double(), nullable=False, index=True),
        sa.Column("user_id", sa.Text(), index=True),
        _data(),
    )
    op.create_table("reward_buckets", _key("width"), _key("start"), _data())
    op.create_table(
        "period_units",
        _key("digest", sa.Text),
        _key("period"),
        sa.Column("impressions", sa.BigInteger(), nullable=False),
        sa.Column("reward", sa.Double(), nullable=False),
        sa.Column("expires_at", sa.Double()),
    )
    expiring = sa.text("expires_at IS NOT NULL")
    op.create_index(
        "ix_period_units_expires_at",
        "period_units",
        ["expires_at"],
        postgresql_where=expiring,
        sqlite_where=expiring,
    )
    op.create_table("periods", _key("number"), _data())
    op.create_table("period_groups", _key("period"), _data())
    op.create_table("samples", _key("width"), _key("start"), _data())
    op.create_table(
        "heartbeats", _key("name", sa.Text), sa.Column("at", sa.Double(), nullable=False), _data()
    )
    op.create_table("latencies", _key("bin"), sa.Column("count", sa.BigInteger(), nullable=False))
