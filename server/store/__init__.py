"""Stored responses, in SQLite or PostgreSQL. It keeps JSON for an owner, and knows nothing of its meaning."""
