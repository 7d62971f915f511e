"""Helpers for migrations. Released migrations import them, so their names and their DDL must never change."""

from collections.abc import Sequence
from typing import Any

import sqlalchemy as sa
from alembic import op
from sqlalchemy.schema import SchemaItem
from sqlalchemy.types import TypeEngine

TEXT, TIME = sa.String(), sa.DateTime()


def columns(column_type: TypeEngine[Any], names: str) -> list[SchemaItem]:
    """Build a column of `column_type` for each of the space-separated `names`. A `?` suffix makes it nullable."""
    return [sa.Column(name.rstrip("?"), column_type, nullable=name.endswith("?")) for name in names.split()]


def table(
    name: str, *columns: SchemaItem, key: str = "id", links: dict[str, str] | None = None, unique: Sequence[str] = ()
) -> None:
    """Create table `name`. `links` maps a foreign key column to "target_table" or "target_table ON_DELETE_ACTION"."""
    constraints: list[SchemaItem] = [sa.PrimaryKeyConstraint(*key.split(), name=f"pk_{name}")]
    for column, link in (links or {}).items():
        target, _, action = link.partition(" ")
        constraints.append(
            sa.ForeignKeyConstraint([column], [f"{target}.id"], f"fk_{name}_{column}", ondelete=action or None)
        )
    for column_names in map(str.split, unique):
        constraints.append(sa.UniqueConstraint(*column_names, name="_".join(["uq", name, *column_names])))
    op.create_table(name, *columns, *constraints)


def partial_index(name: str, table: str, columns: str, where: str, unique: bool = False) -> None:
    """Create index `name` on the space-separated `columns`, for the rows that match the SQL condition `where`."""
    op.create_index(
        name, table, columns.split(), unique=unique, sqlite_where=sa.text(where), postgresql_where=sa.text(where)
    )
