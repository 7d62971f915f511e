"""Reading of CSV and xlsx tables, as spreadsheet programs and herd software save them."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from wince.errors import WinceError
from wince.tabular.annotation_rows import is_annotation_row
from wince.tabular.cells import unescape_cell
from wince.tabular.dates import DateOrder
from wince.tabular.delimited import DELIMITERS, Record, decode_text, iter_records
from wince.tabular.header import (
    MAX_HEADING_LENGTH,
    Header,
    TableSchema,
    UnclearHeaderError,
    find_header,
    validate_header,
)
from wince.tabular.limits import MAX_COLUMN_COUNT, MAX_TABLE_BYTES, check_table_limit

MAX_HEADER_LINE, MAX_HEADER_OFFSET = 30, 50_000  # The header is within this many rows, and characters.
ZIP_SIGNATURE, XLS_SIGNATURE = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"


@dataclass(frozen=True)
class ReadOptions:
    """What a user can specify about a file. Whatever is omitted is detected."""

    column_map: Mapping[str, str] = field(default_factory=dict)  # column -> heading, or "" if the file has none
    encoding: str | None = None
    sheet: str | None = None
    date_order: DateOrder | None = None


class Row(NamedTuple):
    """Empty cells are omitted."""

    line_number: int
    cells: dict[str, str]  # by the schema's column name
    other_cells: dict[str, str]  # by heading


class SkippedRow(NamedTuple):
    line_number: int
    text: str


@dataclass(frozen=True)
class Table:
    rows: list[Row]
    headings: dict[str, str]  # the file's heading of each schema column that it has
    other_headings: list[str]  # A column without a heading is named by its number, as is a repeated heading.
    skipped_rows: list[SkippedRow]  # units, totals, footnotes and repeated headers

    def get_column(self, column: str) -> dict[int, str]:
        """Return the non-empty cells of `column`, by line number."""
        return {row.line_number: row.cells[column] for row in self.rows if column in row.cells}

    def require_columns(self, schema: TableSchema, *columns: str) -> None:
        """Raise `UnclearHeaderError` unless the table, which was read with `schema`, has all of `columns`."""
        for column in columns:
            if column not in self.headings:
                headings = [*self.headings.values(), *self.other_headings]
                raise UnclearHeaderError(f"The table has no `{column}` column.", headings, schema, column)


DEFAULT_OPTIONS = ReadOptions()


def parse_column_map(assignments: Iterable[str]) -> dict[str, str]:
    """Parse `assignments` of the form `COLUMN=HEADING`."""
    column_map = {}
    for assignment in assignments:
        column, separator, heading = assignment.partition("=")
        if not separator:
            raise WinceError("bad_table", f"column={assignment!r} must have the form COLUMN=HEADING.")
        column_map[column.strip()] = heading.strip()
    return column_map


def read_table_file(path: Path, schema: TableSchema, options: ReadOptions = DEFAULT_OPTIONS) -> Table:
    with path.open("rb") as file:
        return read_table(file.read(MAX_TABLE_BYTES + 1), schema, options)


def read_table(content: bytes, schema: TableSchema, options: ReadOptions = DEFAULT_OPTIONS) -> Table:
    """Parse `content`, detecting its format, delimiter or sheet, and header row.

    Raises `WinceError` with the code `bad_table`: an `UnclearHeaderError` if the columns need to be mapped.
    """
    check_table_limit(len(content), MAX_TABLE_BYTES, "bytes")
    if content.startswith(XLS_SIGNATURE):
        raise WinceError("bad_table", "This workbook is xls or has a password. Save it as plain xlsx or CSV UTF-8.")
    read_records = _read_workbook if content.startswith(ZIP_SIGNATURE) else _read_delimited
    header, records = read_records(content, schema, options)
    return _build_table(header, records, schema)


def _read_delimited(content: bytes, schema: TableSchema, options: ReadOptions) -> tuple[Header, list[Record]]:
    text = decode_text(content, options.encoding)
    headers = {}
    for delimiter in DELIMITERS:
        first_records = list(islice(iter_records(text[:MAX_HEADER_OFFSET], delimiter, strict=False), MAX_HEADER_LINE))
        headers[delimiter] = find_header(first_records, schema, options.column_map)
    delimiter, header = max(headers.items(), key=lambda item: (item[1].rank, len(item[1].headings)))
    validate_header(header, schema, options.column_map)
    key_indices, records = _get_key_indices(header, schema), []
    for line_number, cells in iter_records(text, delimiter, strict=True):
        if line_number <= header.line_number or not any(cells):
            continue
        if any(cells[len(header.headings) :]) and not is_annotation_row(cells, key_indices, False, False):
            raise WinceError(
                "bad_table", f"Line {line_number} has more cells than the heading. Put quotes around any {delimiter!r}."
            )
        records.append((line_number, cells))
    return header, records


def _read_workbook(content: bytes, schema: TableSchema, options: ReadOptions) -> tuple[Header, list[Record]]:
    from wince.tabular.workbook import read_sheets  # openpyxl is slow to import.

    sheets = read_sheets(content)
    titles = [title for title in sheets if options.sheet in (None, title)]
    if not titles:
        raise WinceError("bad_table", f"sheet={options.sheet!r} is not one of the visible sheets: {', '.join(sheets)}.")
    headers = {title: find_header(sheets[title][:MAX_HEADER_LINE], schema, options.column_map) for title in titles}
    if len(valid_titles := [title for title, header in headers.items() if header.is_valid]) > 1:
        message = f"Several sheets hold such a table: {', '.join(valid_titles)}. Select one with the option `sheet`."
        raise WinceError("bad_table", message)
    title, header = max(headers.items(), key=lambda item: item[1].rank)
    validate_header(header, schema, options.column_map)
    return header, [(line_number, cells) for line_number, cells in sheets[title] if line_number > header.line_number]


def _build_table(header: Header, records: list[Record], schema: TableSchema) -> Table:
    """`records` are the non-empty rows below `header`."""
    key_indices, data_records, skipped_rows = _get_key_indices(header, schema), [], []
    for position, (line_number, cells) in enumerate(records, 1):
        if cells == header.headings or is_annotation_row(cells, key_indices, position == 1, position == len(records)):
            skipped_rows.append(SkippedRow(line_number, ", ".join(filter(None, cells))[:MAX_HEADING_LENGTH]))
        else:
            data_records.append((line_number, {index: unescape_cell(cell) for index, cell in enumerate(cells) if cell}))
    columns = {index: column for column, index in sorted(header.column_indices.items(), key=lambda item: item[1])}
    other_headings = _name_other_columns(header, {index for _, cells in data_records for index in cells})

    def select_cells(cells: dict[int, str], names: dict[int, str]) -> dict[str, str]:
        return {names[index]: cell for index, cell in cells.items() if cell and index in names}

    return Table(
        [Row(line, select_cells(cells, columns), select_cells(cells, other_headings)) for line, cells in data_records],
        {column: header.headings[index] for index, column in columns.items()},
        list(other_headings.values()),
        skipped_rows,
    )


def _name_other_columns(header: Header, used_indices: set[int]) -> dict[int, str]:
    """Return a unique name, by index, for each unmatched column that has a heading or is in `used_indices`."""
    headings = {index: heading for index, heading in enumerate(header.headings) if heading}
    indices = sorted(used_indices | headings.keys())
    check_table_limit(indices[-1] + 1, MAX_COLUMN_COUNT, "columns")
    counts = Counter(headings.values())
    return {
        index: heading if counts[heading := headings.get(index, "")] == 1 else f"{heading or 'column'} ({index + 1})"
        for index in indices
        if index not in header.column_indices.values()
    }


def _get_key_indices(header: Header, schema: TableSchema) -> set[int]:
    return {index for column, index in header.column_indices.items() if column in schema.key_columns}
