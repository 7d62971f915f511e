from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from wince_api.database.tables import Base


def test_migrations_create_the_declared_schema(server):
    options = {"include_name": lambda name, object_type, _: object_type != "table" or name in Base.metadata.tables}
    with server.engine.connect() as connection:
        assert compare_metadata(MigrationContext.configure(connection, opts=options), Base.metadata) == []
