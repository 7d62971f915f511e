"""SQL functions that the two databases spell differently."""

from datetime import datetime
from typing import Any

from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.compiler import SQLCompiler
from sqlalchemy.sql.functions import FunctionElement

from wince_api.database.tables.base import UtcDateTime


class subtract_day(FunctionElement[datetime]):
    """The timestamp 24 hours before its argument."""

    type = UtcDateTime()
    inherit_cache = True


@compiles(subtract_day, "postgresql")
def _compile_for_postgresql(element: subtract_day, compiler: SQLCompiler, **options: Any) -> str:
    return f"({compiler.process(element.clauses, **options)} - interval '1 day')"


@compiles(subtract_day, "sqlite")
def _compile_for_sqlite(element: subtract_day, compiler: SQLCompiler, **options: Any) -> str:
    timestamp = compiler.process(element.clauses, **options)
    return f"(date(substr({timestamp}, 1, 10), '-1 day') || substr({timestamp}, 11))"  # Keeps the microseconds.
