"""Alembic's entry point. `infra.store.migrate` hands it an open transaction."""

from alembic import context

context.configure(connection=context.config.attributes["connection"], version_table="slateloop_version")
context.run_migrations()
