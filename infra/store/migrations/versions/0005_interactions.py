"""What release 0.2.0 adds to the database."""

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    pass
