"""One row for each response."""

import sqlalchemy as sa
from alembic import op

revision, down_revision = "1", None


def upgrade() -> None:
    op.create_table(
        "strictcall_responses",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("owner", sa.Text, nullable=False),
        sa.Column("previous_id", sa.Text),
        sa.Column("stored_at", sa.BigInteger, nullable=False, index=True),
        sa.Column("output", sa.Text, nullable=False),
        sa.Column("input", sa.Text, nullable=False),
        sa.Column("envelope", sa.Text, nullable=False),
    )
