"""Writing of tables that spreadsheet programs open safely."""

import csv
import io
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Self

from wince.schemas.result import SCALAR_COLUMNS, STANDARD_REGIONS, TEXT_COLUMNS, Failure, Result

RESULT_COLUMNS = [*SCALAR_COLUMNS, *STANDARD_REGIONS, *TEXT_COLUMNS]
_FORMULA_START = re.compile(r"(^|[;\t\r\n])(?=[\s\"]*[=+@-])")
_NEGATIVE_NUMBER = re.compile(r"-\d+(\.\d+)?")


def list_result_columns(region_names: Iterable[str]) -> list[str]:
    """Return `RESULT_COLUMNS`, followed by those of `region_names` that it lacks."""
    return list(dict.fromkeys([*RESULT_COLUMNS, *region_names]))


def build_result_row(outcome: Result | Failure) -> dict[str, object]:
    """Return the cells of `outcome` by column name. Only deciding regions have a cell."""
    if isinstance(outcome, Failure):
        return {"error": f"{outcome.code}: {outcome.message}"}
    return {
        **outcome.model_dump(include=set(SCALAR_COLUMNS)),
        **{name: evidence.score for name, evidence in outcome.regions.items() if evidence.deciding},
        "reasons": " ".join(reason.code for reason in outcome.reasons),
        "advice": outcome.advice,
        "model": f"{outcome.model.name} {outcome.model.version}",
    }


def format_csv(columns: Sequence[str], rows: Iterable[Mapping[str, object]], with_header: bool = False) -> str:
    """Return the cells of `rows` that are in `columns` as CSV lines, with formulas escaped."""
    writer = csv.writer(buffer := io.StringIO())
    writer.writerows([map(_escape_cell, columns)] if with_header else [])
    writer.writerows([_escape_cell(row.get(column)) for column in columns] for row in rows)
    return buffer.getvalue()


def write_table(path: Path, columns: list[str], rows: Iterable[Mapping[str, object]]) -> None:
    """Write `rows` as `TableWriter` does. CSV gets the byte-order mark that Excel needs to decode UTF-8."""
    with TableWriter(path, columns, with_bom=True) as writer:
        for row in rows:
            writer.write_row(row)


class TableWriter:
    """Writes xlsx if `path` has that suffix, and otherwise CSV. Keys that are not in `columns` become last columns.

    A CSV row is flushed at once, so that a killed process leaves its rows. On exit the file is rewritten in order.
    """

    def __init__(self, path: Path, columns: Iterable[str], with_bom: bool = False) -> None:
        self._file, self._is_workbook = path.open("wb"), path.suffix.lower() == ".xlsx"
        self._columns, self._prefix = list(dict.fromkeys(columns)), "\ufeff" if with_bom else ""
        self._rows: list[tuple[int, Mapping[str, object]]] = []
        if not self._is_workbook:
            self._write_text(self._prefix + format_csv(self._columns, [], with_header=True))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with self._file:
            sorted_rows = sorted(self._rows, key=lambda item: item[0])
            if self._is_workbook:
                from wince.tabular.workbook import write_workbook  # openpyxl is slow to import.

                write_workbook(self._file, [self._columns, *(map(row.get, self._columns) for _, row in sorted_rows)])
            elif sorted_rows != self._rows and self._file.seekable():
                self._rewrite_csv(row for _, row in sorted_rows)

    def write_row(self, row: Mapping[str, object], sort_key: int = 0) -> None:
        """Add `row`. Rows with the same `sort_key` keep the order in which they were added."""
        self._rows.append((sort_key, row))
        self._columns += (new_columns := [name for name in row if name not in self._columns])
        if self._is_workbook:
            return
        if new_columns:
            self._rewrite_csv(row for _, row in self._rows)
        else:
            self._write_text(format_csv(self._columns, [row]))

    def _rewrite_csv(self, rows: Iterable[Mapping[str, object]]) -> None:
        """Overwrite the file. The new content is never shorter."""
        self._file.seek(0)
        self._write_text(self._prefix + format_csv(self._columns, rows, with_header=True))

    def _write_text(self, text: str) -> None:
        self._file.write(text.encode(errors="replace"))
        self._file.flush()


def _escape_cell(cell: object) -> object:
    """Prefix an apostrophe to text that would run as a formula, also after a semicolon, tab or line break."""
    return _FORMULA_START.sub(r"\1'", cell) if isinstance(cell, str) and not _NEGATIVE_NUMBER.fullmatch(cell) else cell
