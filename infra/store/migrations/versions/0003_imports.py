"""The ids of past interactions that were sent from files."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.create_table("imported", sa.Column("request_id", sa.Text(), primary_key=True))
