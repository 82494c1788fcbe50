"""Alembic's scripts. Each change of format is a new file in `versions`, and an old one is never edited."""
