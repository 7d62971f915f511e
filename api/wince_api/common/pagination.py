"""List responses and keyset pagination."""

import base64
import heapq
from collections.abc import Callable, Iterable
from datetime import datetime
from typing import Any, Generic, TypeVar

from pydantic import BaseModel, Field
from sqlalchemy import Select, String, select, tuple_
from sqlalchemy.orm import InstrumentedAttribute, Session
from sqlalchemy.sql.base import ExecutableOption

from wince_api.common.errors import ApiError
from wince_api.common.fields import FarmParams, convert_to_utc

ItemT = TypeVar("ItemT")
RowT = TypeVar("RowT")

MAX_PAGE_SIZE = 200


class Items(BaseModel, Generic[ItemT]):
    items: list[ItemT]


class Page(Items[ItemT], Generic[ItemT]):
    next_cursor: str | None


class PageParams(FarmParams):
    limit: int = Field(50, ge=1, le=MAX_PAGE_SIZE)
    cursor: str | None = Field(None, max_length=1000, description="The `next_cursor` of the previous page.")


def paginate(
    session: Session,
    statements: Iterable[Select[RowT]],
    sort_column: InstrumentedAttribute[Any],
    params: PageParams,
    build_item: Callable[[RowT], ItemT],
    descending: bool = True,
    load_options: Iterable[ExecutableOption] = (),
) -> Page[ItemT]:
    """Return the page after `params.cursor` of the rows of `statements`, ordered by `(sort_column, id)`.

    `statements` select disjoint rows of `sort_column`'s table. Each is read in order from an index, and the keys are
    merged here, because a single statement over several index ranges would sort all matching rows. Only the page's
    rows are loaded, with `load_options`, and passed to `build_item`.
    """
    table: Any = sort_column.class_
    key_columns = sort_column, table.id
    ordering = [column.desc() if descending else column.asc() for column in key_columns]
    conditions = []
    if params.cursor:
        last_key = _decode_cursor(params.cursor, is_text=isinstance(sort_column.type, String))
        conditions.append(tuple_(*key_columns) < last_key if descending else tuple_(*key_columns) > last_key)
    key_lists = [
        session.execute(
            statement.where(*conditions).with_only_columns(*key_columns).order_by(*ordering).limit(params.limit + 1)
        ).all()
        for statement in statements
    ]
    keys = list(heapq.merge(*key_lists, reverse=descending))
    page_ids = [row_id for _, row_id in keys[: params.limit]]
    rows = session.scalars(select(table).where(table.id.in_(page_ids)).order_by(*ordering).options(*load_options))
    next_cursor = _encode_cursor(*keys[params.limit - 1]) if len(keys) > params.limit else None
    return Page(items=[build_item(row) for row in rows], next_cursor=next_cursor)


def _encode_cursor(sort_value: str | datetime, row_id: str) -> str:
    return base64.urlsafe_b64encode(f"{sort_value} {row_id}".encode()).decode()


def _decode_cursor(cursor: str, is_text: bool) -> tuple[str | datetime, str]:
    """Return the sort value, which is a timestamp unless `is_text`, and the id of the previous page's last row."""
    try:
        sort_value, row_id = base64.urlsafe_b64decode(cursor).decode().rsplit(" ", 1)
        return sort_value if is_text else convert_to_utc(datetime.fromisoformat(sort_value)), row_id
    except ValueError as error:
        raise ApiError("invalid_request", f"cursor: {cursor!r} is not a `next_cursor` of this list.") from error
