"""The declarative base, and the column types that the tables share."""

import uuid
from datetime import UTC, datetime
from typing import Annotated, Any, ClassVar

from sqlalchemy import (
    JSON,
    BigInteger,
    DateTime,
    Dialect,
    Index,
    MetaData,
    TypeDecorator,
    false,
    text,
)
from sqlalchemy.orm import DeclarativeBase, mapped_column


def generate_id() -> str:
    return uuid.uuid4().hex


def get_current_time() -> datetime:
    return datetime.now(UTC)


class UtcDateTime(TypeDecorator[datetime]):
    """A timestamp stored as naive UTC, because SQLite has no time zones."""

    impl = DateTime
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and value.astimezone(UTC).replace(tzinfo=None)

    def process_result_value(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and value.replace(tzinfo=UTC)


def build_partial_index(name: str, columns: str, where: str, unique: bool = False) -> Index:
    return Index(name, *columns.split(), unique=unique, sqlite_where=text(where), postgresql_where=text(where))


PrimaryKey = Annotated[str, mapped_column(primary_key=True, default=generate_id)]
ByteCount = Annotated[int, mapped_column(BigInteger, default=0, server_default="0")]
Flag = Annotated[bool, mapped_column(default=False, server_default=false())]
CreatedAt = Annotated[datetime, mapped_column(default=get_current_time)]


class Base(DeclarativeBase):
    type_annotation_map: ClassVar[dict[Any, Any]] = {datetime: UtcDateTime, dict[str, Any]: JSON(none_as_null=True)}
    metadata = MetaData(
        naming_convention={
            "ix": "ix_%(table_name)s_%(column_0_name)s",
            "pk": "pk_%(table_name)s",
            "fk": "fk_%(table_name)s_%(column_0_name)s",
            "uq": "uq_%(table_name)s_%(column_0_N_name)s",
        }
    )
