from importlib import import_module
from pkgutil import walk_packages

from alembic.autogenerate import compare_metadata
from alembic.runtime.migration import MigrationContext

import infra.store
from infra.store.database import Database
from infra.store.migrate import migrate
from infra.store.tables import metadata
from streams.settings import check_config


def test_the_migrations_make_the_tables_that_the_code_declares(any_tables):
    for module in walk_packages(infra.store.__path__, "infra.store."):
        import_module(module.name)
    database = Database(check_config(any_tables).database)
    migrate(database)
    with database.read() as connection:
        context = MigrationContext.configure(connection, opts={"version_table": "slateloop_version"})
        assert compare_metadata(context, metadata) == []
    database.close()
