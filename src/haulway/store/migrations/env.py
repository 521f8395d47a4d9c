"""Alembic runs this. The caller owns the transaction, so a migration that fails leaves no trace."""

from alembic import context

context.configure(connection=context.config.attributes["connection"], transactional_ddl=True)
context.run_migrations()
