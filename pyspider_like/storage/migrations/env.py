"""Alembic runs this file for each upgrade."""

from alembic import context

part = context.config.attributes["part"]
context.configure(connection=context.config.attributes["connection"], version_table=part.version_table)
with context.begin_transaction():
    context.run_migrations(part=part.value)
