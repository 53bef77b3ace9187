"""Feature sets, image jobs and image embeddings."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.create_table(
        "feature_sets",
        sa.Column("key", sa.Text(), primary_key=True),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("version", sa.BigInteger(), nullable=False),
        sa.Column("digest", sa.Text(), nullable=False),
        sa.Column("state", sa.Text(), nullable=False),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.Column("data", sa.LargeBinary(), nullable=False),
    )
    op.create_table(
        "image_jobs",
        sa.Column("item_id", sa.Text(), primary_key=True),
        sa.Column("network", sa.Text(), primary_key=True),
        sa.Column("image", sa.Text(), nullable=False),
        sa.Column("queued_at", sa.Double(), nullable=False),
        sa.Column("attempts", sa.BigInteger(), nullable=False),
        sa.Column("due_at", sa.Double()),
        sa.Column("reason", sa.Text()),
    )
    waiting = sa.text("due_at IS NOT NULL")
    op.create_index(
        "ix_image_jobs_due_at", "image_jobs", ["due_at"], postgresql_where=waiting, sqlite_where=waiting
    )
    op.create_table(
        "image_embeddings",
        sa.Column("network", sa.Text(), primary_key=True),
        sa.Column("digest", sa.Text(), primary_key=True),
        sa.Column("embedding", sa.LargeBinary(), nullable=False),
    )
