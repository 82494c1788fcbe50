"""Run by Alembic, inside the transaction and the lock that `database.migrate` holds."""

from alembic import context

context.configure(context.config.attributes["connection"], version_table="strictcall_version")
context.run_migrations()
